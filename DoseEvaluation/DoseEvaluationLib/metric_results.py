"""Results of the DVH and of gamma. A figure that is undefined is None."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseEvaluationLib.metric_settings import GIVE_PRESCRIPTION, Criterion, DvhSettings
from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.errors import InputError

GAMMA_BINS_PER_UNIT = 10


def percent_text(covered_fraction: float) -> str:
    """Rounded down, so that nearly all never reads as 100%."""
    return f"{math.floor(1000 * covered_fraction) / 10:g}%"


@dataclass(frozen=True, eq=False)
class Dvh:
    """The dose in one structure. All but `volume_cc` describe the part of it that lies inside the dose grid."""

    volume_cc: float
    covered_fraction: float
    samples_gy: FloatArray
    """Doses in ascending order, each standing for the same volume."""
    min_gy: float | None
    max_gy: float | None
    mean_gy: float | None
    prescription_gy: float | None = None
    isodose_gy: float | None = None
    """The level at which conformity is measured."""
    isodose_cc: float | None = None
    """The volume that gets that dose, in any structure or none. None where it leaves the dose grid."""

    @property
    def covered_cc(self) -> float:
        return self.volume_cc * self.covered_fraction

    def dose_at_percent(self, volume_percent: float) -> float | None:
        """Dx%: the least dose in the hottest x percent."""
        count = len(self.samples_gy)
        if count == 0 or volume_percent <= 0:
            return self.max_gy
        if volume_percent >= 100:
            return self.min_gy
        rank = max(count * (1 - volume_percent / 100) - 0.5, 0.0)
        neighbours = self.samples_gy[int(rank) : int(rank) + 2]
        return float(neighbours[0] + rank % 1 * (neighbours[-1] - neighbours[0]))

    def dose_at_cc(self, volume_cc: float) -> float | None:
        """Dxcc: the least dose in the hottest x cc; None if the structure is smaller than that."""
        if self.covered_cc == 0 or volume_cc > self.covered_cc * (1 + 1e-9):
            return None
        return self.dose_at_percent(100 * volume_cc / self.covered_cc)

    def cumulative_percent(self, doses_gy: ArrayLike) -> FloatArray:
        """The cumulative curve: the percentage that gets at least each dose. NaN if nothing is covered."""
        doses = np.asarray(doses_gy, dtype=self.samples_gy.dtype)
        if len(self.samples_gy) == 0:
            return np.full(doses.shape, np.nan)
        return 100 * (1 - np.searchsorted(self.samples_gy, doses) / len(self.samples_gy))

    def percent_at_dose(self, dose_gy: float) -> float | None:
        """Vx in percent."""
        return float(self.cumulative_percent(dose_gy)) if len(self.samples_gy) else None

    def cc_at_dose(self, dose_gy: float) -> float | None:
        """Vx in cc."""
        percent = self.percent_at_dose(dose_gy)
        return None if percent is None else percent / 100 * self.covered_cc

    def differential_cc_per_gy(self, edges_gy: ArrayLike) -> FloatArray:
        """The differential curve: the volume in each bin over its width. A bin holds its lower edge."""
        return abs(np.diff(self.cumulative_percent(edges_gy))) / 100 * self.covered_cc / np.diff(edges_gy)

    def geud_gy(self, a: float) -> float | None:
        """Niemierko's generalised mean of the dose. An a of 0 gives its limit, the geometric mean."""
        if len(self.samples_gy) == 0:
            return None
        # Relative to the dose that weighs most, no power overflows.
        scale_gy = float(self.samples_gy[-1 if a > 0 else 0])
        if scale_gy <= 0:
            return 0.0
        relative = np.maximum(self.samples_gy, 0, dtype=float) / scale_gy
        return scale_gy * float(np.mean(relative**a) ** (1 / a) if abs(a) > 1e-6 else np.exp(np.log(relative).mean()))

    def indices(self) -> dict[str, float | None]:
        """Homogeneity after ICRU Report 83, and conformity after Paddick and after the RTOG."""
        d98, d50, d2 = (self.dose_at_percent(x) or 0.0 for x in (98, 50, 2))
        paddick = rtog = None
        if self.isodose_gy and self.isodose_cc is not None and self.covered_fraction == 1:
            treated_cc = self.cc_at_dose(self.isodose_gy) or 0.0
            isodose_cc = max(self.isodose_cc, treated_cc)
            paddick = treated_cc**2 / (self.volume_cc * isodose_cc) if isodose_cc else 0.0
            rtog = isodose_cc / self.volume_cc
        homogeneity = (d2 - d98) / d50 if d50 > 0 else None
        return {"homogeneity_index": homogeneity, "conformity_index": paddick, "rtog_conformity_index": rtog}

    def summary(self, extra: DvhSettings | None = None) -> dict[str, float | None]:
        extra = extra or DvhSettings()
        if extra.volume_at_percent and self.prescription_gy is None:
            raise InputError(f"A volume at a percentage of the prescription was asked for. {GIVE_PRESCRIPTION}")
        levels_gy = {x: x / 100 * (self.prescription_gy or 0) for x in extra.volume_at_percent}
        return (
            {key: getattr(self, key) for key in ("volume_cc", "covered_fraction", "mean_gy", "min_gy", "max_gy")}
            | {f"d{x:g}_gy": self.dose_at_percent(x) for x in (98, 95, 50, 2, *extra.dose_at_percent)}
            | {f"d{x:g}cc_gy": self.dose_at_cc(x) for x in extra.dose_at_cc}
            | {f"v{x:g}gy_percent": self.percent_at_dose(x) for x in extra.volume_at_gy}
            | {f"v{x:g}gy_cc": self.cc_at_dose(x) for x in extra.volume_at_gy}
            | {f"v{x:g}pct_percent": self.percent_at_dose(gy) for x, gy in levels_gy.items()}
            | {f"v{x:g}pct_cc": self.cc_at_dose(gy) for x, gy in levels_gy.items()}
            | {f"geud{a:g}_gy": self.geud_gy(a) for a in extra.geud_a}
        )


@dataclass(frozen=True, eq=False)
class GammaPart:
    """Gamma in one structure or plane. Its figures are None where it has no point above the cutoff."""

    pass_percent: float | None
    mean_gamma: float | None
    points: int
    map: sitk.Image | None = None
    """A plane's own."""

    @classmethod
    def of(cls, gammas: FloatArray) -> "GammaPart":
        found = gammas[~np.isnan(gammas)]
        if len(found) == 0:
            return cls(None, None, 0)
        return cls(100 * float(np.mean(found <= 1)), float(found.mean(dtype=float)), len(found))

    def summary(self) -> dict[str, Any]:
        return {"pass_percent": self.pass_percent, "mean_gamma": self.mean_gamma, "points": self.points}


@dataclass(frozen=True, eq=False)
class GammaResult:
    """Gamma for one criterion."""

    dose_percent: float
    distance_mm: float
    pass_percent: float
    mean_gamma: float
    """Points beyond the cap count as the cap, so this is a lower limit unless `capped_points` is 0."""
    points: int
    """Reference voxels evaluated: at or above the cutoff, in the mask, and inside the evaluated dose's grid."""
    points_outside: int
    """Reference voxels that were left out only because they lie outside the evaluated dose's grid."""
    capped_points: int
    normalisation_gy: float
    map: sitk.Image
    """Gamma on the reference's grid; NaN where it was not evaluated."""
    notes: tuple[str, ...] = ()
    cap: float = 2.0
    structures: dict[str, GammaPart] = field(default_factory=dict)
    planes: dict[str, GammaPart] = field(default_factory=dict)
    """2D gamma in the axial, coronal and sagittal plane through the isocentre."""

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.dose_percent, self.distance_mm)

    @property
    def covered_fraction(self) -> float:
        return self.points / (self.points + self.points_outside)

    def histogram(self) -> tuple[FloatArray, IntArray]:
        """Edges from 0 to the cap, and the points in each bin. A bin holds its upper edge, so that 1 passes."""
        edges = np.arange(math.ceil(round(self.cap * GAMMA_BINS_PER_UNIT, 6)) + 1) / GAMMA_BINS_PER_UNIT
        gammas = sitk.GetArrayViewFromImage(self.map)
        bins = np.searchsorted(edges[1:-1].astype(np.float32), gammas[~np.isnan(gammas)])
        return edges, np.bincount(bins, minlength=len(edges) - 1)

    def summary(self) -> dict[str, Any]:
        edges, points = self.histogram()
        parts = {
            "histogram": {"edges": edges.tolist(), "points": points.tolist()},
            "structures": {name: part.summary() for name, part in self.structures.items()},
            "planes": {name: part.summary() for name, part in self.planes.items()},
        }
        keys = ("dose_percent", "distance_mm", "pass_percent", "mean_gamma", "points", "points_outside")
        others = ("covered_fraction", "capped_points", "normalisation_gy")
        return {key: getattr(self, key) for key in (*keys, *others)} | parts
