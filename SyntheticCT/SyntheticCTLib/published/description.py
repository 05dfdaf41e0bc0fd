"""The text file that says how a published network wants its input, and what its output means."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from DoseReadyLib.contrasts import CONTRASTS
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import could_be_thousands, number_in, read_lines

FILE_NAME = "doseready.txt"
FORMAT_VERSION = 1
LARGEST_PATCH_VOXELS = 2**25
ONNX_SUFFIXES, TORCHSCRIPT_SUFFIXES = (".onnx",), (".pt", ".pth", ".ts", ".torchscript")
_DIRECTIONS = {"left": "L", "right": "R", "posterior": "P", "anterior": "A", "superior": "S", "inferior": "I"}
_NORMALISATIONS = {"none": 0, "z-score": 0, "body-z-score": 0, "min-max": 0, "percentiles": 2, "window": 2}
"""With how many numbers each takes."""
_REQUIRED = ("format", "network", "inputs", "axes", "spacing_mm", "patch", "normalisation", "output_range", "hu_range")
_OPTIONAL = ("input_range", "slices", "predicts", "tube_voltage_kv")


@dataclass(frozen=True)
class ModelDescription:
    """Sizes are in the order of the network's array axes, the slices' axis first."""

    network: str
    inputs: tuple[str, ...]
    """The name of each channel's contrast, "" for any MR."""
    axes: str
    """The patient's direction in which each axis runs, such as SPL."""
    spacing_mm: tuple[float, ...]
    """0 keeps the input's."""
    patch: tuple[int, ...]
    slices: int
    normalisation: str
    limits: tuple[float, ...]
    input_range: tuple[float, ...]
    output_range: tuple[float, ...]
    hu_range: tuple[float, ...]
    is_stopping_power: bool
    tube_voltage_kv: float

    @property
    def can_run_code(self) -> bool:
        return not self.network.lower().endswith(ONNX_SUFFIXES)


class _Entries:
    def __init__(self, path: Path) -> None:
        self._path, self.texts = path, dict[str, str]()
        for number, line in enumerate(read_lines(path, "Model description"), 1):
            if not (line := line.partition("#")[0].strip()):
                continue
            title, *value = re.split(r"[=:]", line, maxsplit=1)
            name = re.sub(r"[\s-]+", "_", title.strip().lower()).replace("ization", "isation")
            if not (value or self.texts or name.startswith(_REQUIRED + _OPTIONAL)):
                continue  # A title.
            if not value or name not in _REQUIRED + _OPTIONAL:
                names = ", ".join(_REQUIRED + _OPTIONAL)
                raise self.refusal(f"has no NAME = VALUE in line {number}, with one of the names {names}")
            if name in self.texts:
                raise self.refusal(f"gives {name} again in line {number}")
            self.texts[name] = value[0].strip().strip("\"'“”")

    def refusal(self, cause: str) -> InputError:
        return InputError(f'Model description "{self._path}" {cause}. The manual\'s "Published models" has an example.')

    def require(self, holds: object, name: str, wanted: str) -> None:
        if not holds:
            raise self.refusal(f'gives {name} as "{self.texts.get(name, "")[:60]}", but it takes {wanted}')

    def words(self, name: str, default: str = "") -> list[str]:
        """A comma between two digits is a decimal one."""
        return [word for word in re.split(r"[\s;×]+|,(?!\d)|(?<!\d),", self.texts.get(name, default).lower()) if word]

    def numbers(self, name: str, counts: tuple[int, ...], default: str = "", skip: int = 0) -> tuple[float, ...]:
        words = [word for word in self.words(name, default)[skip:] if word not in ("x", "to")]
        values = [value for word in words if (value := number_in(word)) is not None]
        is_ambiguous = any(map(could_be_thousands, words)) and "range" in name
        wanted = f"{' or '.join(map(str, counts))} plain number(s), with spaces between them"
        self.require(len(values) == len(words) and len(values) in counts and not is_ambiguous, name, wanted)
        return tuple(values)

    def span(self, name: str, default: str = "") -> tuple[float, ...]:
        low, high = self.numbers(name, (2,), default)
        self.require(low < high, name, "the lower number first")
        return low, high


def read_description(path: Path) -> ModelDescription:
    """Nothing that a network's result depends on has a default, since a wrong guess would still give a CT."""
    entries = _Entries(path)
    if "format" in entries.texts and entries.numbers("format", (1,))[0] > FORMAT_VERSION:
        raise entries.refusal("is for a newer DoseReady than this one")
    if missing := [name for name in _REQUIRED if name not in entries.texts]:
        raise entries.refusal(f"does not give {', '.join(missing)}")
    network, suffixes = entries.texts["network"].replace("\\", "/"), ONNX_SUFFIXES + TORCHSCRIPT_SUFFIXES
    entries.require(network.lower().endswith(suffixes), "network", f"a file ending in {', '.join(suffixes)}")
    inputs = entries.words("inputs")
    are_mrs = inputs and set(inputs) <= {"mr", *CONTRASTS}
    entries.require(are_mrs or inputs == ["cbct"], "inputs", f"cbct, or one or more of mr, {', '.join(CONTRASTS)}")
    axes = "".join(_DIRECTIONS.get(word, word.upper()) for word in entries.words("axes"))
    is_basis = sorted(axes.translate(str.maketrans("RAI", "LPS"))) == ["L", "P", "S"]
    entries.require(is_basis, "axes", "three directions at right angles, such as superior posterior left")
    spacing_mm, patch = entries.numbers("spacing_mm", (3,)), entries.numbers("patch", (2, 3))
    entries.require(all(mm == 0 or 0.2 <= mm <= 20 for mm in spacing_mm), "spacing_mm", "0.2 to 20, or 0 to keep")
    is_whole = all(size.is_integer() and 4 <= size <= 2048 for size in patch)
    entries.require(is_whole and math.prod(patch) <= LARGEST_PATCH_VOXELS, "patch", "whole numbers from 4 to 2048")
    slices = entries.numbers("slices", (1,), "1")[0]
    entries.require(slices in (range(1, 16, 2) if len(patch) == 2 else [1]), "slices", "an odd number, with 2D patches")
    predicts = "-".join(entries.words("predicts", "hu"))
    entries.require(predicts in ("hu", "stopping-power"), "predicts", "hu or stopping-power")
    voltage_kv = entries.numbers("tube_voltage_kv", (1,), "0")[0]
    entries.require(voltage_kv == 0 or 40 <= voltage_kv <= 200, "tube_voltage_kv", "40 to 200")
    return ModelDescription(
        network,
        tuple("" if name == "mr" else name for name in inputs),
        axes,
        spacing_mm,
        tuple(map(int, patch)),
        int(slices),
        *_normalisation(entries),
        entries.span("output_range"),
        entries.span("hu_range"),
        predicts != "hu",
        voltage_kv,
    )


def _normalisation(entries: _Entries) -> tuple[str, tuple[float, ...], tuple[float, ...]]:
    kind = next(iter(entries.words("normalisation")), "")
    entries.require(kind in _NORMALISATIONS, "normalisation", f"one of {', '.join(_NORMALISATIONS)}")
    limits = entries.numbers("normalisation", (_NORMALISATIONS[kind],), skip=1)
    entries.require(not limits or limits[0] < limits[1], "normalisation", "the lower number first")
    entries.require(kind != "percentiles" or 0 <= limits[0] < limits[1] <= 100, "normalisation", "percentiles to 100")
    has_range = kind in ("min-max", "percentiles", "window")
    if has_range != ("input_range" in entries.texts):
        raise entries.refusal(f"{'needs' if has_range else 'cannot have'} an input_range with the normalisation {kind}")
    return kind, limits, entries.span("input_range", "0 1")
