"""Cubic B-spline displacement fields. On a lattice they are a matrix for each axis, which `along_axes` applies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.registration.samples import Axes, lattice_points
from DoseReadyLib.separable import along_axes

Bases = Sequence[FloatArray]


@dataclass(frozen=True)
class SplineGrid:
    """Control points over a centred box. Coefficients have the shape (3, *shape) and are in mm."""

    extent_mm: FloatArray
    cells: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(count + 3 for count in self.cells)

    def bases(self, axes: Axes, derivatives: Iterable[int] = (0, 0, 0)) -> Bases:
        """For each axis, the value or derivative of every control point's spline at every lattice position."""
        matrices = []
        for positions, extent, cells, order in zip(axes, self.extent_mm, self.cells, derivatives, strict=True):
            knots = (np.arange(-3, cells + 4) / cells - 0.5) * extent
            matrices.append(BSpline(knots, np.eye(cells + 3), 3)(positions, order).astype(np.float32))
        return matrices

    def control_points_mm(self) -> FloatArray:
        """(3, n). As coefficients they give each point its own position, so any affine map can be applied to them."""
        axes = zip(self.cells, self.extent_mm, strict=True)
        return lattice_points(tuple((np.arange(-1, cells + 2) / cells - 0.5) * extent for cells, extent in axes))

    def dense_axes(self, per_cell: int) -> Axes:
        return tuple(
            ((np.arange(per_cell * cells) + 0.5) / (per_cell * cells) - 0.5) * extent
            for cells, extent in zip(self.cells, self.extent_mm, strict=True)
        )

    def doubled(self, coefficients: FloatArray) -> tuple["SplineGrid", FloatArray]:
        """The same field on twice as many cells."""
        finer = SplineGrid(self.extent_mm, tuple(2 * count for count in self.cells))
        axes = finer.dense_axes(4)
        pairs = zip(finer.bases(axes), self.bases(axes), strict=True)
        matrices = [np.linalg.pinv(fine.astype(float)) @ coarse for fine, coarse in pairs]
        return finer, along_axes(matrices, coefficients).astype(np.float32)
