"""Measurements of open photon fields in water. Points are (x, y, depth below the surface) in mm."""

from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.commissioning.conditions import Conditions
from DoseEvaluationLib.engines.photon.water import SOURCE_MM
from DoseReadyLib.arrays import FloatArray

NORMALISING_DEPTH_MM = 100.0
LARGEST_SHIFT_MM = 5.0
_FEWEST_POINTS = 8


class ScanError(ValueError):
    """What is wrong with a scan, and the way out. The reader adds the file's name."""


@dataclass(frozen=True)
class SetUp:
    energy_mv: float
    is_unflattened: bool
    field_mm: tuple[float, float]
    ssd_mm: float

    @classmethod
    def of(cls, conditions: Conditions) -> "SetUp":
        energy_mv, field_mm, ssd_mm = conditions.energy_mv, conditions.field_mm, conditions.ssd_mm
        if energy_mv is None or ssd_mm is None:
            raise ScanError(
                "does not state its SSD. Give --ssd" if energy_mv else "does not state its energy. Give --energy"
            )
        if field_mm is None:
            raise ScanError('does not state its field size. Put one such as "100x100 mm" in its name or first line')
        if not (4 <= energy_mv <= 25 and 600 <= ssd_mm <= 1500 and 5 <= min(field_mm) <= max(field_mm) <= 400):
            raise ScanError(
                f"is of {energy_mv:g} MV, a field of {field_mm[0]:g} by {field_mm[1]:g} mm and an SSD of {ssd_mm:g} "
                "mm. Give scans of 4 to 25 MV, 5 to 400 mm and 600 to 1500 mm"
            )
        return cls(energy_mv, bool(conditions.is_unflattened), field_mm, ssd_mm)


@dataclass(frozen=True, eq=False)
class Scan:
    """Relative dose along a straight line."""

    set_up: SetUp
    origin_mm: FloatArray
    direction: FloatArray
    positions_mm: FloatArray
    """Rising, from the origin."""
    values: FloatArray
    detector_radius_mm: float = 0.0

    @property
    def is_depth_dose(self) -> bool:
        return bool(abs(self.direction[2]) > 0.9)

    @property
    def kind(self) -> str:
        kinds = dict(zip(("crossline", "inline", "depth dose"), np.abs(self.direction) > 0.999, strict=True))
        return next((kind for kind, is_along in kinds.items() if is_along), "diagonal")

    @property
    def label(self) -> str:
        return self.kind if self.is_depth_dose else f"{self.kind} at {self.origin_mm[2]:g} mm"

    @property
    def normalising_position_mm(self) -> float:
        return NORMALISING_DEPTH_MM if self.is_depth_dose else 0.0

    def points_mm(self, positions_mm: FloatArray) -> FloatArray:
        return self.origin_mm + np.multiply.outer(positions_mm, self.direction)


@dataclass(frozen=True)
class OutputFactor:
    """The dose of one MU on the axis, on any scale that is the same for one beam, SSD and depth."""

    set_up: SetUp
    depth_mm: float
    value: float


@dataclass(frozen=True)
class Measurements:
    scans: tuple[Scan, ...] = ()
    output_factors: tuple[OutputFactor, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Measurements") -> "Measurements":
        return Measurements(
            self.scans + other.scans, self.output_factors + other.output_factors, self.notes + other.notes
        )


def scan_through(points_mm: FloatArray, values: FloatArray, conditions: Conditions) -> Scan:
    """Points in any order. A profile that shows both edges of the field is centred on them."""
    set_up = SetUp.of(conditions)
    if len(values) < _FEWEST_POINTS or not (np.isfinite(points_mm).all() and np.isfinite(values).all()):
        raise ScanError(f"has a scan with fewer than {_FEWEST_POINTS} points. Export it again")
    if np.abs(points_mm).max() > 600:
        raise ScanError("has a point over 600 mm away. Check its units")
    if not 0 <= (conditions.detector_radius_mm or 0) <= 50:
        raise ScanError(f"gives its detector a radius of {conditions.detector_radius_mm:g} mm. Correct it")
    along = int(np.ptp(points_mm, axis=0).argmax())
    direction = points_mm[points_mm[:, along].argmax()] - points_mm[points_mm[:, along].argmin()]
    # A tank's arm wanders by a few tenths of a millimetre.
    direction = np.where(np.abs(direction) > 0.02 * direction[along], direction, 0)
    if not direction.any() or (direction[2] and direction[:2].any()):
        raise ScanError("has a scan that is neither a depth dose nor a profile. Give one file or column for each")
    direction = direction / np.linalg.norm(direction)
    offsets_mm = points_mm - np.outer(points_mm @ direction, direction)
    if np.ptp(offsets_mm, axis=0).max() > 3:
        raise ScanError("has a scan whose points do not lie on one line. Give one file or column for each")
    positions_mm, which = np.unique((points_mm @ direction).round(3), return_inverse=True)
    means: FloatArray = np.bincount(which, values) / np.bincount(which)
    if np.abs(values - means[which]).max() > 0.05 * abs(means.max()):
        raise ScanError("has different doses at one place. Give one file or column for each curve")
    origin_mm = np.median(offsets_mm, axis=0).round(1) + 0.0
    if direction[2]:
        positions_mm, means = _depth_dose(positions_mm, means)
    else:
        positions_mm = positions_mm - _centre_mm(set_up, origin_mm, direction, positions_mm, means)
    return Scan(set_up, origin_mm, direction, positions_mm, means, conditions.detector_radius_mm or 0.0)


def _depth_dose(depths_mm: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    if depths_mm.mean() < 0:
        depths_mm, values = -depths_mm[::-1], values[::-1]
    if depths_mm[0] > 50 or depths_mm[-1] < 150:
        raise ScanError(
            f"has a depth dose from {depths_mm[0]:g} to {depths_mm[-1]:g} mm. Give one that covers 50 to 150 mm"
        )
    shallow, deep = np.interp([50, 150], depths_mm, values)
    if depths_mm[values.argmax()] > 55 or not 0.4 * shallow < deep < 0.8 * shallow:
        raise ScanError("has a depth dose that does not fall as a photon beam's does. Check its units and columns")
    return depths_mm[depths_mm >= 0], values[depths_mm >= 0]


def _centre_mm(
    set_up: SetUp, origin_mm: FloatArray, direction: FloatArray, positions_mm: FloatArray, values: FloatArray
) -> float:
    if origin_mm[2] <= 0:
        raise ScanError(f"has a profile at a depth of {origin_mm[2]:g} mm. Give profiles below the surface")
    if positions_mm[0] > 1 or positions_mm[-1] < -1 or not np.interp(0, positions_mm, values) > 0.7 * values.max() > 0:
        raise ScanError("has a profile that is not highest near position 0. Give profiles through the axis")
    if np.abs(direction).max() < 1:
        return 0.0
    half_mm = set_up.field_mm[int(direction.argmax())] / 2 * (set_up.ssd_mm + origin_mm[2]) / SOURCE_MM
    # Half the dose on the axis can lie well inside an unflattened field.
    level = max(np.interp([-0.75 * half_mm, 0.75 * half_mm], positions_mm, values).min() / 2, 0.15 * values.max())
    edges_mm = []
    for side in (-1, 1):
        places_mm, doses = side * positions_mm[::side], values[::side]
        outside = np.flatnonzero((places_mm > 0) & (doses < level))
        if len(outside) and outside[0]:
            edges_mm.append(side * np.interp(-level, -doses[outside[0] - 1 :][:2], places_mm[outside[0] - 1 :][:2]))
        elif places_mm[-1] > 1.1 * half_mm + 10:
            edges_mm.append(side * places_mm[-1])
    if any(abs(abs(edge_mm) - half_mm) > 0.03 * half_mm + LARGEST_SHIFT_MM for edge_mm in edges_mm):
        raise ScanError(
            f"has a profile whose edges are not at ±{half_mm:.0f} mm, where its field size, SSD and depth put them. "
            "Check those and the units; field sizes are at the isocentre"
        )
    return float(np.mean(edges_mm)) if len(edges_mm) == 2 else 0.0
