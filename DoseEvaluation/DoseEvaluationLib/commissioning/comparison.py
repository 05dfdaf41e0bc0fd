"""Measurements beside what the photon engine calculates for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from DoseEvaluationLib.commissioning.scans import OutputFactor, Scan, SetUp
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseEvaluationLib.engines.photon.water import relative_dose
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray

DOSE_PERCENT, DISTANCE_MM = 2.0, 2.0
SPACING_MM = 2.0
REFERENCE_FIELD_MM = 100.0
_SEARCH_MM = DISTANCE_MM * np.linspace(-3, 3, 241)
_ACROSS_DETECTOR = np.cos(np.pi * np.arange(1, 6) / 6)
_DETECTOR_WEIGHTS = (1 - _ACROSS_DETECTOR**2) / 3
"""Gauss–Chebyshev points and weights, which average over a disc."""


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """Both curves are 1 on the axis, or for a depth dose at 100 mm; percentages are of the measured maximum."""

    scan: Scan
    measured: FloatArray
    calculated: FloatArray
    gamma: FloatArray
    """At every measured point, with no cutoff."""

    @property
    def differences_percent(self) -> FloatArray:
        return 100 * (self.calculated - self.measured) / self.measured.max()

    @property
    def pass_percent(self) -> float:
        return float(100 * (self.gamma <= 1).mean())

    def summary(self) -> dict[str, Any]:
        return {
            "scan": self.scan.label,
            "field_mm": self.scan.set_up.field_mm,
            "ssd_mm": self.scan.set_up.ssd_mm,
            "points": len(self.gamma),
            "pass_percent": self.pass_percent,
            "largest_gamma": float(self.gamma.max()),
            "median_difference_percent": float(np.median(np.abs(self.differences_percent))),
        }


@dataclass(frozen=True)
class OutputComparison:
    """Both are relative to the field nearest 100 mm."""

    factor: OutputFactor
    measured: float
    calculated: float

    @property
    def difference_percent(self) -> float:
        return 100 * (self.calculated / self.measured - 1)

    def summary(self) -> dict[str, Any]:
        return {
            "field_mm": self.factor.set_up.field_mm,
            "ssd_mm": self.factor.set_up.ssd_mm,
            "depth_mm": self.factor.depth_mm,
            "measured": self.measured,
            "calculated": self.calculated,
            "difference_percent": self.difference_percent,
        }


def by_set_up(scans: Sequence[Scan]) -> dict[SetUp, list[Scan]]:
    """From the smallest field to the largest."""
    set_ups = sorted({scan.set_up for scan in scans}, key=lambda one: (np.prod(one.field_mm), one.field_mm, one.ssd_mm))
    return {set_up: [scan for scan in scans if scan.set_up == set_up] for set_up in set_ups}


def calculated_curves(
    model: BeamModel, scans: Sequence[Scan], positions_mm: Sequence[FloatArray], spacing_mm: float = SPACING_MM
) -> list[FloatArray]:
    """What the detector would read along scans of one set-up, normalised as the scans are."""
    points_mm = []
    for scan, places_mm in zip(scans, positions_mm, strict=True):
        # A depth dose is taken to be at the effective point of measurement already.
        across_mm = _ACROSS_DETECTOR * (0 if scan.is_depth_dose else scan.detector_radius_mm)
        places_mm = np.append(places_mm, scan.normalising_position_mm)
        points_mm.append(scan.points_mm(np.add.outer(places_mm, across_mm).ravel()))
    set_up = scans[0].set_up
    dose = relative_dose(model, set_up.field_mm, set_up.ssd_mm, np.concatenate(points_mm), spacing_mm)
    parts = np.split(dose, np.cumsum([len(points) for points in points_mm])[:-1])
    readings = [part.reshape(-1, len(_DETECTOR_WEIGHTS)) @ _DETECTOR_WEIGHTS for part in parts]
    return [reading[:-1] / reading[-1] for reading in readings]


def measured_curve(scan: Scan) -> FloatArray:
    """Normalised by a line through the points round the normalising position, so that one point's noise counts less."""
    offsets_mm = scan.positions_mm - scan.normalising_position_mm
    near = np.abs(offsets_mm) <= (10 if scan.is_depth_dose else min(5, min(scan.set_up.field_mm) / 20))
    if near.sum() < 3:
        return scan.values / np.interp(0, offsets_mm, scan.values)
    return scan.values / np.polyfit(offsets_mm[near], scan.values[near], 1)[1]


def compare_scans(model: BeamModel, scans: Sequence[Scan]) -> list[ScanComparison]:
    comparisons: list[ScanComparison] = []
    for group in progress.each(by_set_up(scans).values()):
        comparisons += map(compared, group, calculated_curves(model, group, [line_mm(scan) for scan in group]))
    return comparisons


def line_mm(scan: Scan) -> FloatArray:
    """Close positions along the scan, and as far beyond its ends as gamma looks, but not above the water."""
    first_mm = 0.0 if scan.is_depth_dose else scan.positions_mm[0] + _SEARCH_MM[0]
    return np.arange(first_mm, scan.positions_mm[-1] + _SEARCH_MM[-1], 0.5)


def compared(scan: Scan, curve: FloatArray) -> ScanComparison:
    """`curve` is the calculated dose at `line_mm`, on any scale."""
    measured, places_mm = measured_curve(scan), line_mm(scan)
    curve = curve / np.interp(scan.normalising_position_mm, places_mm, curve)
    nearby = np.interp(np.add.outer(scan.positions_mm, _SEARCH_MM), places_mm, curve)
    differences = (nearby - measured[:, None]) / (DOSE_PERCENT / 100 * measured.max())
    gamma = np.hypot(differences, _SEARCH_MM / DISTANCE_MM).min(axis=1)
    return ScanComparison(scan, measured, np.interp(scan.positions_mm, places_mm, curve), gamma)


def compare_outputs(
    model: BeamModel, factors: Sequence[OutputFactor], spacing_mm: float = SPACING_MM
) -> list[OutputComparison]:
    doses = {}
    for one in progress.each(factors):
        point_mm = np.array([[0, 0, one.depth_mm]])
        doses[one] = float(relative_dose(model, one.set_up.field_mm, one.set_up.ssd_mm, point_mm, spacing_mm)[0])
    references = {one: reference_for(one, factors) for one in factors}
    return [
        OutputComparison(one, one.value / other.value, doses[one] / doses[other]) for one, other in references.items()
    ]


def reference_for(factor: OutputFactor, factors: Sequence[OutputFactor]) -> OutputFactor:
    """The field nearest 100 mm among those at the same SSD and depth."""
    alike = (one for one in factors if (one.set_up.ssd_mm, one.depth_mm) == (factor.set_up.ssd_mm, factor.depth_mm))
    return min(alike, key=lambda one: np.abs(np.log(np.divide(one.set_up.field_mm, REFERENCE_FIELD_MM))).sum())
