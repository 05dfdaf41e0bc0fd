"""A structure's dose-volume histogram. A figure that is undefined is None."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from DoseEvaluationLib.metric_settings import GIVE_PRESCRIPTION, DvhSettings
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError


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
