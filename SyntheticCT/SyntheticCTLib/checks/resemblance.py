"""Whether an input is like those that a model learned from, or like those that a method without one is made for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from DoseReadyLib.contrasts import UTE1
from SyntheticCTLib.checks.traits import Traits

Ranges = Mapping[str, Sequence[float]]
"""For each trait: its least and greatest value in the training inputs, and how many of them had it."""

FEW_PATIENTS = 0.8
"""The range of n patients is narrower than that of all, so each margin grows by this share, divided by n."""
PILE_UP_CC, POCKET_MM = 0.5, 20.0
NO_BONE_SHARE, DIM_FAT, TWO_TISSUES = 0.002, 1.15, 1.6


@dataclass(frozen=True)
class Finding:
    kind: str
    """contrast, site or metal."""
    text: str
    is_unfit: bool = True
    """Otherwise it is only reported."""


@dataclass(frozen=True)
class _Rule:
    kind: str
    words: str
    factor: float
    offset: float = 0.0
    """The margin is `factor` on the value plus this, so that a value near zero gets some room too."""
    unit: str = ""
    refuses: bool = True

    def shown(self, value: float) -> str:
        return f"{100 * value:.2g}%" if self.unit == "%" else f"{float(f'{value:.3g}'):g} {self.unit}".strip()


_RULES = {
    "fat_ratio": _Rule("contrast", "the layer under the skin is brighter than deep tissue by a factor of", 1.4),
    "tissue_ratio": _Rule("contrast", "its two main tissues differ in signal by a factor of", 1.4),
    "fluid_cc": _Rule("contrast", "fluid brighter than fat, as in a T2 image, fills", 2.0, 6.0, "cc"),
    "echo_time_ms": _Rule("contrast", "its echo time is", 1.8, 1.0, "ms"),
    "repetition_time_ms": _Rule("contrast", "its repetition time is", 2.0, 0.0, "ms"),
    "inversion_time_ms": _Rule("contrast", "its inversion time (0 for none) is", 1.3, 50.0, "ms"),
    "field_strength_t": _Rule("contrast", "its field strength is", 1.2, 0.0, "T", refuses=False),
    "tube_voltage_kv": _Rule("contrast", "its tube voltage is", 1.05, 0.0, "kV", refuses=False),
    "section_cm2": _Rule("site", "the body's cross-section is", 1.6, 0.0, "cm²"),
    "shell_bone_share": _Rule("site", "bone or gas just under the skin, as of a skull, makes up", 1.8, 0.02, "%"),
    "deep_dark_share": _Rule("site", "lung, gas or other dark matter deep in the body makes up", 1.8, 0.06, "%"),
    "cortex_cm2": _Rule("site", "what could be the cortex of a limb's long bone has a section of", 2.5, 0.1, "cm²"),
    "void_mm": _Rule("metal", "the widest region without signal, which may be metal or gas, measures", 1.5, 5.0, "mm"),
    "pile_up_cc": _Rule("metal", "signal piled up beside a void, as metal causes, fills", 1.5, 1.0, "cc"),
    "metal_cc": _Rule("metal", "matter as dense as metal fills", 1.5, 2.0, "cc"),
}
_LESS_IN_A_CROP = ("section_cm2", "fluid_cc")
_TELLS_ONLY_CROPS_APART = ("cortex_cm2",)
"""A crop of a limb shows a long bone's shaft, and one of the trunk does not. Whole bodies differ in more than that."""


def ranges_of(patients: Iterable[Traits]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for traits in patients:
        for name, value in traits.items():
            found.setdefault(name, []).append(float(f"{value:.3g}"))
    return {name: [min(values), max(values), len(values)] for name, values in found.items()}


def against_training(traits: Traits, ranges: Ranges, is_cropped: bool) -> Iterator[Finding]:
    """Less metal than in training does no harm, and a cropped body is larger than it shows."""
    for name, value in traits.items():
        trait, _, number = name.partition(":")
        if name not in ranges or trait not in _RULES:
            continue
        rule, (low, high, count) = _RULES[trait], ranges[name]
        factor = rule.factor ** (1 + FEW_PATIENTS / count)
        has_floor = rule.kind != "metal" and trait not in (_LESS_IN_A_CROP if is_cropped else _TELLS_ONLY_CROPS_APART)
        least = (low + rule.offset) / factor - rule.offset if has_floor else -math.inf
        most = math.inf if trait in _TELLS_ONLY_CROPS_APART else (high + rule.offset) * factor - rule.offset
        if not least <= value <= most:
            seen = " to ".join(dict.fromkeys(map(rule.shown, (low, high))))
            where = f"in image {number}, " if number else ""
            yield Finding(rule.kind, f"{where}{rule.words} {rule.shown(value)} ({seen} in training)", rule.refuses)


def on_its_own(traits: Traits, names: Sequence[str], reads_signal: bool) -> Iterator[Finding]:
    """What can be told with no training inputs to compare with."""
    void_mm = traits.get("void_mm", 0)
    if traits.get("pile_up_cc", 0) > PILE_UP_CC:
        yield Finding("metal", f"{traits['pile_up_cc']:.1f} cc of signal is piled up beside a void, as metal causes")
    elif void_mm > POCKET_MM:
        yield Finding("metal", f"a region {void_mm:.0f} mm wide has no signal: gas, lung or metal", is_unfit=False)
    if traits.get("metal_cc", 0) > PILE_UP_CC:
        yield Finding("metal", f"{traits['metal_cc']:.1f} cc is as dense as metal", is_unfit=False)
    # Cortical bone gives signal only at an ultrashort echo.
    if (
        reads_signal
        and UTE1 not in names
        and traits.get("deep_dark_share", 1) < NO_BONE_SHARE
        and traits.get("fat_ratio", math.inf) < DIM_FAT
        and traits.get("tissue_ratio", 0) > TWO_TISSUES
        and len(names) == 1
    ):
        yield Finding("contrast", "it shows neither dark bone nor bright fat, like a CT or an inverted image")
