"""Cubic B-spline displacement fields. On a lattice they are three small matrix products, and so is their adjoint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.interpolate import BSpline

from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.registration.samples import Axes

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
        return finer, evaluate([np.linalg.pinv(fine.astype(float)) @ coarse for fine, coarse in pairs], coefficients)


def evaluate(bases: Bases, coefficients: FloatArray) -> FloatArray:
    return (_rows(bases, coefficients) @ bases[2].T).reshape(3, *(len(basis) for basis in bases))


def adjoint(bases: Bases, field: FloatArray) -> FloatArray:
    return _from_rows(bases, field.reshape(-1, len(bases[2])) @ bases[2])


class SampledSpline:
    """`evaluate` and `adjoint` for the `chosen` flat indices of a lattice. Along x, each needs four control points."""

    def __init__(self, bases: Bases, chosen: IntArray) -> None:
        self._bases, along_x = bases, bases[2]
        first = np.minimum((along_x > 0).argmax(axis=1), along_x.shape[1] - 4)
        rows, columns = np.divmod(chosen, len(along_x))
        self._weights = np.take_along_axis(along_x, first[:, None] + np.arange(4), axis=1)
        self._columns = columns.astype(np.uint32)
        self._starts = (rows * along_x.shape[1] + first[columns]).astype(np.uint32)

    def added_to(self, points: FloatArray, coefficients: FloatArray) -> FloatArray:
        rows = _rows(self._bases, coefficients).reshape(3, -1)
        return _gathered(points, rows, self._starts, self._columns, self._weights)

    def adjoint(self, values: FloatArray) -> FloatArray:
        along_z, along_y, along_x = self._bases
        rows = np.zeros((3, len(along_z) * len(along_y) * along_x.shape[1]), np.float32)
        _spread(values, rows, self._starts, self._columns, self._weights)
        return _from_rows(self._bases, rows)


def _rows(bases: Bases, coefficients: FloatArray) -> FloatArray:
    """Evaluated along z and y, which leaves a row of coefficients along x."""
    along_z, along_y, along_x = bases
    planes = along_z @ coefficients.reshape(3, along_z.shape[1], -1)
    return (along_y @ planes.reshape(-1, along_y.shape[1], along_x.shape[1])).reshape(-1, along_x.shape[1])


def _from_rows(bases: Bases, rows: FloatArray) -> FloatArray:
    along_z, along_y, along_x = bases
    planes = along_y.T @ rows.reshape(-1, len(along_y), along_x.shape[1])
    return (along_z.T @ planes.reshape(3, len(along_z), -1)).reshape(3, *(basis.shape[1] for basis in bases))


@njit(cache=True, fastmath=True, nogil=True)
def _gathered(
    points: FloatArray, rows: FloatArray, starts: IntArray, columns: IntArray, weights: FloatArray
) -> FloatArray:
    moved = np.empty_like(points)
    for n in range(len(starts)):
        z, y, x = points[0, n], points[1, n], points[2, n]
        for tap in range(4):
            at, weight = starts[n] + np.uint32(tap), weights[columns[n], tap]
            z, y, x = z + weight * rows[0, at], y + weight * rows[1, at], x + weight * rows[2, at]
        moved[0, n], moved[1, n], moved[2, n] = z, y, x
    return moved


@njit(cache=True, fastmath=True, nogil=True)
def _spread(values: FloatArray, rows: FloatArray, starts: IntArray, columns: IntArray, weights: FloatArray) -> None:
    for n in range(len(starts)):
        start, z, y, x = starts[n], values[0, n], values[1, n], values[2, n]
        for tap in range(4):
            at, weight = start + np.uint32(tap), weights[columns[n], tap]
            rows[0, at] += weight * z
            rows[1, at] += weight * y
            rows[2, at] += weight * x
