"""Targets and organs, as planar contours or as masks."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance


@dataclass(frozen=True)
class Override:
    """What a planning system puts in place of the CT's values in a structure. None means not stated."""

    mass_density: float | None = None
    """In g/cm³."""
    electron_density: float | None = None
    stopping_power: float | None = None
    """Like the electron density, relative to water."""
    mean_excitation_ev: float | None = None
    atomic_numbers: tuple[int, ...] = ()
    mass_fractions: tuple[float, ...] = ()
    material: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Override":
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}
        return cls(**values)


@dataclass(frozen=True, eq=False)
class Structure:
    """One solid, given by `contours_mm` or by `mask`, never both."""

    name: str
    contours_mm: tuple[FloatArray, ...] = ()
    """Closed planar polygons, each (n, 3) in patient coordinates. Polygons on one plane combine by even-odd."""
    slice_thickness_mm: float = 0.0
    """The distance between contour planes. A contour reaches half of it to either side."""
    mask: sitk.Image | None = None
    kind: str = ""
    """DICOM's RT ROI Interpreted Type, such as PTV, ORGAN, EXTERNAL or SUPPORT."""
    colour_rgb: tuple[int, int, int] | None = None
    number: int | None = None
    """DICOM's ROI Number, by which a plan refers to a bolus."""
    override: Override | None = None


@dataclass(frozen=True, eq=False)
class StructureSet:
    """Structures with unique names. The provenance's notes name what was passed over, such as points."""

    structures: tuple[Structure, ...]
    provenance: Provenance = field(default_factory=Provenance)

    def named(self, name: str) -> Structure:
        """The structure of that name; capitals matter only where two names differ by nothing else."""
        matches = [s for s in self.structures if s.name == name] or [
            s for s in self.structures if s.name.casefold() == name.strip().casefold()
        ]
        stem = Path(self.provenance.source).name
        if not matches and len(self.structures) == 1 and stem.startswith(f"{name}."):
            return self.structures[0]  # A mask's own name is only a part of its file's.
        if len(matches) != 1:
            names = ", ".join(f'"{structure.name}"' for structure in self.structures)
            raise InputError(f'Structure set "{self.provenance.source}" has no structure "{name}". It holds {names}.')
        return matches[0]


def unique_names(names: list[str]) -> list[str]:
    """The names, with a number after each that is already taken: Lung, Lung (2)."""
    unique: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in unique or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name} ({number})"
        unique.append(candidate)
    return unique
