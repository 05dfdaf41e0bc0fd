"""How far the protons' stopping positions differ between two CTs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from DoseEvaluationLib.spot_peaks import SpotPeaks
from DoseReadyLib.arrays import BoolArray, FloatArray

JUDGED_PERCENTILE = 75
FEWEST_RAYS = 20
MARGIN_PERCENT, MARGIN_MM = 3.5, 1.0
"""The usual margin. It covers all sources of range error, so it is a scale, never a limit."""


@dataclass(frozen=True, eq=False)
class BeamRange:
    """One beam's range, in geometric mm. Maps are beam's-eye views, indexed [y, x], NaN where no ray is compared."""

    name: str
    gantry_deg: float
    x_mm: FloatArray
    y_mm: FloatArray
    reference_r80_mm: FloatArray
    test_r80_mm: FloatArray
    """Both are measured from the reference CT's skin, so that their difference is one of position in the patient."""
    crosses_bone: BoolArray
    """Compared rays that cross bone in the reference CT before they stop."""
    unstopped_percent: float
    """Of the beam's rays, those left out because they leave the reference body or image before they stop."""
    reference_r90_mm: FloatArray | None = None
    test_r90_mm: FloatArray | None = None
    reference_water_mm: FloatArray | None = None
    test_water_mm: FloatArray | None = None
    """Water-equivalent thickness up to one place in both CTs: the reference's R80, or a target's far side."""
    spots: SpotPeaks | None = None
    """The bone probe has none of these five."""

    @property
    def r90_shift_mm(self) -> FloatArray | None:
        return _difference(self.test_r90_mm, self.reference_r90_mm)

    @property
    def water_difference_mm(self) -> FloatArray | None:
        """Test minus reference: positive where the test CT puts more in the protons' way."""
        return _difference(self.test_water_mm, self.reference_water_mm)

    @property
    def margin_mm(self) -> float:
        """The usual treatment margin at the median range."""
        return MARGIN_PERCENT / 100 * self.range_mm + MARGIN_MM

    @property
    def within_margin_percent(self) -> float:
        """Of the rays, those whose R80 moves by no more than the margin at their own range."""
        margins_mm = MARGIN_PERCENT / 100 * self.reference_r80_mm + MARGIN_MM
        return 100 * int((np.abs(self.shift_mm) <= margins_mm).sum()) / self.shifts_mm.size

    @property
    def shift_mm(self) -> FloatArray:
        """The map of test minus reference: positive where protons go further in the test CT."""
        return self.test_r80_mm - self.reference_r80_mm

    @property
    def shifts_mm(self) -> FloatArray:
        """The compared rays' shifts, as a flat array."""
        return self.shift_mm[np.isfinite(self.shift_mm)]

    @property
    def range_mm(self) -> float:
        """The median R80 in the reference CT: what a tolerance in percent refers to."""
        return float(np.nanmedian(self.reference_r80_mm))

    @property
    def median_shift_mm(self) -> float:
        return float(np.median(self.shifts_mm))

    @property
    def bone_percent(self) -> float:
        return 100 * int(self.crosses_bone.sum()) / self.shifts_mm.size

    @property
    def bone_deviation_mm(self) -> float | None:
        """The median size of the shift behind bone; None where too few rays cross bone to tell."""
        behind_bone = self.shift_mm[self.crosses_bone]
        return float(np.median(np.abs(behind_bone))) if behind_bone.size >= FEWEST_RAYS else None

    @property
    def deviation_mm(self) -> float:
        """The figure to hold against a tolerance: it covers 3 in 4 of all rays, and half of those behind bone.

        A mean lets errors of both signs cancel, a median of all rays misses a bone that shadows a third of the field,
        and a maximum is set by the few rays that graze a bone or the skin.
        """
        return max(float(np.percentile(np.abs(self.shifts_mm), JUDGED_PERCENTILE)), self.bone_deviation_mm or 0.0)

    def tolerance_mm(self, distance_mm: float, percent: float) -> float:
        """Whichever is larger of a distance and a percentage of the range."""
        return max(distance_mm, percent / 100 * self.range_mm)

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "gantry_deg": self.gantry_deg,
            "rays": self.shifts_mm.size,
            "r80_mm": self.range_mm,
            "deviation_mm": self.deviation_mm,
            "median_shift_mm": self.median_shift_mm,
            "mean_absolute_shift_mm": float(np.abs(self.shifts_mm).mean()),
            "p95_absolute_shift_mm": float(np.percentile(np.abs(self.shifts_mm), 95)),
            "bone_percent": self.bone_percent,
            "bone_deviation_mm": self.bone_deviation_mm,
            "unstopped_percent": self.unstopped_percent,
            "r90_mm": _median(self.reference_r90_mm),
            "r90_median_shift_mm": _median(self.r90_shift_mm),
            "water_thickness_mm": _median(self.reference_water_mm),
            "water_median_difference_mm": _median(self.water_difference_mm),
            "margin_mm": self.margin_mm,
            "within_margin_percent": self.within_margin_percent,
            "bragg_peaks": self.spots.summary() if self.spots else None,
        }


def _difference(test: FloatArray | None, reference: FloatArray | None) -> FloatArray | None:
    return None if test is None or reference is None else test - reference


def _median(values: FloatArray | None) -> float | None:
    return float(np.nanmedian(values)) if values is not None and np.isfinite(values).any() else None


@dataclass(frozen=True, eq=False)
class RangeComparison:
    beams: tuple[BeamRange, ...]
    """Each has at least `FEWEST_RAYS` compared rays."""
    unmeasured: tuple[str, ...] = ()
    """Names of the beams that do not stop in the reference body. Their range is unknown, so it cannot pass."""
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        return {"beams": [beam.summary() for beam in self.beams], "unmeasured": list(self.unmeasured)}
