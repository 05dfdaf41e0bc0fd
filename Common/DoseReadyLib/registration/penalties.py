"""What keeps a deformation physical: it is smooth, keeps volume, never folds, and leaves bone rigid."""

import itertools

import numpy as np
from numba import njit

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.registration.sampled_spline import SampledSpline
from DoseReadyLib.registration.samples import Axes
from DoseReadyLib.registration.spline import SplineGrid
from DoseReadyLib.separable import along_axes

BENDING_MM2 = 80.0
VOLUME_WEIGHT = np.float32(0.3)
RIGIDITY_WEIGHT = 300.0
NEAR_FOLDING = np.float32(0.4)
FOLDING_WEIGHT = np.float32(100.0)

Vector = tuple[np.float32, np.float32, np.float32]


class Penalties:
    """Means over a lattice, in the units of the metric. `rigid_share` is how much of each lattice point is rigid."""

    def __init__(self, grid: SplineGrid, axes: Axes, rigid_share: FloatArray, stiffness: float) -> None:
        everywhere = np.ones([len(axis) for axis in axes], bool)
        self._slopes = [SampledSpline(grid.bases(axes, orders), everywhere) for orders in np.eye(3, dtype=int)]
        self._rigidity = (RIGIDITY_WEIGHT * rigid_share.ravel()).astype(np.float32)
        self._stiffness = stiffness
        dense = grid.dense_axes(4)
        self._bending = [
            (
                1 if first == second else 2,
                [b.T @ b / len(b) for b in grid.bases(dense, np.bincount([first, second], None, 3))],
            )
            for first, second in itertools.combinations_with_replacement(range(3), 2)
        ]

    def __call__(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        bent = BENDING_MM2 * np.sum([times * along_axes(grams, coefficients) for times, grams in self._bending], axis=0)
        slopes = [spline(coefficients) for spline in self._slopes]
        strain = _strain_penalty(*slopes, self._rigidity)
        gradient = 2 * bent + sum(spline.adjoint(part) for spline, part in zip(self._slopes, slopes, strict=True))
        return self._stiffness * (float((bent * coefficients).sum(dtype=float)) + strain), self._stiffness * gradient


@njit(cache=True, fastmath=True, nogil=True)
def _strain_penalty(by_z: FloatArray, by_y: FloatArray, by_x: FloatArray, rigidity: FloatArray) -> float:
    """Each is the (3, n) derivative of the displacement along an axis, and is replaced by the penalty's gradient."""
    count, zero, one = len(rigidity), np.float32(0), np.float32(1)
    total = 0.0
    for n in range(count):
        a = (by_z[0, n] + one, by_z[1, n], by_z[2, n])
        b = (by_y[0, n], by_y[1, n] + one, by_y[2, n])
        c = (by_x[0, n], by_x[1, n], by_x[2, n] + one)
        bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
        volume = _dot(a, bc)
        grown, crushed = volume - one, min(volume - NEAR_FOLDING, zero)
        stretch_a = (_dot(a, a) - one, _dot(a, b), _dot(a, c))
        stretch_b = (_dot(a, b), _dot(b, b) - one, _dot(b, c))
        stretch_c = (_dot(a, c), _dot(b, c), _dot(c, c) - one)
        stretch = _dot(stretch_a, stretch_a) + _dot(stretch_b, stretch_b) + _dot(stretch_c, stretch_c)
        total += VOLUME_WEIGHT * grown * grown + FOLDING_WEIGHT * crushed * crushed + rigidity[n] * stretch
        by_volume = np.float32(2 / count) * (VOLUME_WEIGHT * grown + FOLDING_WEIGHT * crushed)
        by_stretch = np.float32(4 / count) * rigidity[n]
        zs, ys, xs = (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])
        by_z[0, n], by_z[1, n], by_z[2, n] = _slope(by_volume, bc, by_stretch, stretch_a, zs, ys, xs)
        by_y[0, n], by_y[1, n], by_y[2, n] = _slope(by_volume, ca, by_stretch, stretch_b, zs, ys, xs)
        by_x[0, n], by_x[1, n], by_x[2, n] = _slope(by_volume, ab, by_stretch, stretch_c, zs, ys, xs)
    return total / count


@njit(fastmath=True)
def _slope(
    by_volume: np.float32, cofactor: Vector, by_stretch: np.float32, stretch: Vector, zs: Vector, ys: Vector, xs: Vector
) -> Vector:
    return (
        by_volume * cofactor[0] + by_stretch * _dot(stretch, zs),
        by_volume * cofactor[1] + by_stretch * _dot(stretch, ys),
        by_volume * cofactor[2] + by_stretch * _dot(stretch, xs),
    )


@njit(fastmath=True)
def _dot(u: Vector, v: Vector) -> np.float32:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@njit(fastmath=True)
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
