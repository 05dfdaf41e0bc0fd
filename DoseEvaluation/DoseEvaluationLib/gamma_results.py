"""The results of gamma. A figure that is undefined is None."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.metric_settings import Criterion
from DoseReadyLib.arrays import FloatArray, IntArray

GAMMA_BINS_PER_UNIT = 10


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
