"""Where each spot's Bragg peak lies in two CTs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from DoseReadyLib.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class SpotPeaks:
    """One entry a spot, in the order of delivery. Depths are NaN where the peak lies outside the reference body."""

    energy_mev: FloatArray
    spots_mm: FloatArray
    """(n, 2) positions in the isocentre's plane."""
    proton_percent: FloatArray
    """Of the beam."""
    reference_mm: FloatArray
    test_mm: FloatArray
    """Geometric depths along the spot's axis, both from the reference CT's skin."""
    points_mm: FloatArray
    """(n, 3): the reference's peaks in patient coordinates."""

    @property
    def shift_mm(self) -> FloatArray:
        """Positive where the peak lies deeper in the test CT."""
        return self.test_mm - self.reference_mm

    @property
    def shifts_mm(self) -> FloatArray:
        """Those of the compared spots."""
        return self.shift_mm[np.isfinite(self.shift_mm)]

    def summary(self) -> dict[str, Any]:
        shifts_mm, sizes_mm = self.shifts_mm, np.abs(self.shifts_mm)
        figures = {
            "median_shift_mm": lambda: np.median(shifts_mm),
            "median_absolute_shift_mm": lambda: np.median(sizes_mm),
            "p95_absolute_shift_mm": lambda: np.percentile(sizes_mm, 95),
            "max_absolute_shift_mm": lambda: sizes_mm.max(),
        }
        found = {key: float(figure()) if shifts_mm.size else None for key, figure in figures.items()}
        return {"spots": len(self.energy_mev), "compared": shifts_mm.size, **found}
