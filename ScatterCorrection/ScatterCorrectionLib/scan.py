"""A cone-beam scan, as every reader gives it and every correction returns it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.provenance import Provenance
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.placement import Placement

WATER_MU_PER_MM = 0.02
"""Water near 62 keV. Corrections and simulations give line integrals on this scale."""
FRAMES_PER_BLOCK = 16


@dataclass(frozen=True, eq=False)
class Scan:
    line_integrals: FloatArray
    """float32 [frame, row, column]: −ln(signal / signal without a patient), in the order of acquisition."""
    geometry: Geometry
    state: Literal["raw", "given", "corrected"] = "given"
    """Made from a detector's counts, scatter and all; read as line integrals; or corrected by us."""
    air: FloatArray | None = None
    """[row, column]: the air scan, bow-tie and all, with a maximum near 1. `air × exp(−line integral)` is what reached
    the detector, and only there is scatter smooth. None where the scale is a guess and the profile unknown."""
    water_mu_per_mm: float | None = None
    """Where known, as it is after a correction."""
    kvp: float | None = None
    times_s: FloatArray | None = None
    scanner: str = ""
    """The make: "elekta", "varian" or unknown."""
    isocentre_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    """In patient coordinates: those of the provenance's frame of reference, if it names one."""
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def placement(self) -> Placement:
        return Placement(self.isocentre_mm, self.provenance.patient_position or "HFS")

    @property
    def assumed_water_mu_per_mm(self) -> float:
        return self.water_mu_per_mm or WATER_MU_PER_MM

    def of_frames(self, frames: slice | IntArray) -> "Scan":
        return replace(
            self,
            line_integrals=self.line_integrals[frames],
            geometry=self.geometry.of_frames(frames),
            times_s=None if self.times_s is None else self.times_s[frames],
        )

    def binned(self, factor: int) -> "Scan":
        """With the mean line integral of each square of `factor` pixels a side."""
        if factor == 1:
            return self
        geometry = self.geometry.binned(factor)
        means = np.empty((len(geometry), *geometry.shape), np.float32)

        def fill(first: int) -> None:
            block = slice(first, first + FRAMES_PER_BLOCK)
            means[block] = square_means(self.line_integrals[block], factor)

        list(in_threads(fill, range(0, len(geometry), FRAMES_PER_BLOCK)))
        air = None if self.air is None else square_means(self.air, factor)
        return replace(self, line_integrals=means, geometry=geometry, air=air)

    def summary(self) -> dict[str, Any]:
        frames, rows, columns = self.line_integrals.shape
        known = {"scanner": self.scanner, "kvp": self.kvp, "isocentre_mm": tuple(map(float, self.isocentre_mm))}
        return {"frames": frames, "rows": rows, "columns": columns} | known

    def noted(self, *notes: str) -> "Scan":
        """With sentences that a reader of any result made from it must see."""
        return replace(self, provenance=replace(self.provenance, notes=(*self.provenance.notes, *notes)))


def square_means(frames: FloatArray, factor: int) -> FloatArray:
    """Bins the last two axes as `Geometry.binned` does."""
    rows, columns = (count // factor * factor for count in frames.shape[-2:])
    # Sums of strided views are several times as fast as a mean over a reshaped axis.
    by_row = np.add.reduce([frames[..., first:rows:factor, :columns] for first in range(factor)])
    return np.add.reduce([by_row[..., first::factor] for first in range(factor)]) / factor**2
