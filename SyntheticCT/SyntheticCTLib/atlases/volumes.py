"""Volumes of several channels, and how one is shrunk or warped.

Positions are [z, y, x] millimetres from the outer corner of the first voxel. Edge voxels extend outwards without end.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from DoseReadyLib.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Volume:
    values: NDArray[Any]
    """Indexed [channel, z, y, x]."""
    spacing_mm: FloatArray

    @property
    def shape(self) -> IntArray:
        return np.array(self.values.shape[1:])

    def factors_to(self, step_mm: float) -> IntArray:
        """How many voxels along each axis make one of about this size."""
        return np.maximum(np.rint(step_mm / self.spacing_mm), 1).astype(int)

    def shrunk(self, step_mm: float) -> "Volume":
        factors = self.factors_to(step_mm)
        return Volume(_block_means(self.values, factors), self.spacing_mm * factors)


STILL = Volume(np.zeros((3, 1, 1, 1), np.float32), np.ones(3))


@dataclass(frozen=True)
class Warp:
    """Takes a point p to `affine` · (p + `field`(p))."""

    affine: FloatArray
    field: Volume = STILL

    def pulled(self, source: Volume, shape: ArrayLike, spacing_mm: FloatArray, first: ArrayLike = 0) -> FloatArray:
        """`source` on the voxels of a grid, starting from the one whose index is `first`."""
        to_index = self.affine[:3] / source.spacing_mm[:, None]
        to_index[:, 3] -= 0.5
        z, y, x = (
            ((np.arange(count) + start + 0.5) * step).astype(np.float32)
            for count, start, step in np.broadcast(shape, first, spacing_mm)
        )
        return _pulled(source.values, to_index.astype(np.float32), self.field.values, self.field.spacing_mm, z, y, x)

    def after(self, moves: Volume) -> "Warp":
        """The warp that first moves a point by `moves`."""
        carried = Warp(np.eye(4), moves).pulled(self.field, moves.shape, moves.spacing_mm)
        return Warp(self.affine, Volume(moves.values + carried, moves.spacing_mm))


@njit(cache=True, fastmath=True, nogil=True)
def _block_means(values: NDArray[Any], factors: IntArray) -> FloatArray:
    channels, depth, height, width = values.shape
    deep, high, wide = factors
    means = np.zeros((channels, -(-depth // deep), -(-height // high), -(-width // wide)), np.float32)
    sums = np.empty(width, np.float32)
    for channel, k, j in np.ndindex(means.shape[:3]):
        sums[:] = 0
        for z in range(k * deep, (k + 1) * deep):
            for y in range(j * high, (j + 1) * high):
                row = values[channel, min(z, depth - 1), min(y, height - 1)]
                for x in range(width):
                    sums[x] += row[x]
        for i in range(means.shape[3]):
            total = 0.0
            for x in range(i * wide, (i + 1) * wide):
                total += sums[min(x, width - 1)]
            means[channel, k, j, i] = total / (deep * high * wide)
    return means


@register_jitable
def _between(index: Any, count: int) -> tuple[Any, Any, Any]:
    """The voxels on either side of a continuous index, and the share of the second."""
    inside = min(max(np.float32(index), np.float32(0)), np.float32(count - 1))
    low: Any = np.int32(inside)
    return np.uint32(low), np.uint32(min(low + 1, count - 1)), inside - np.float32(low)


@register_jitable
def _mixed(first: Any, second: Any, share: Any) -> Any:
    return np.float32(first) + share * (np.float32(second) - np.float32(first))


@njit(cache=True, fastmath=True, nogil=True)
def _pulled(
    source: NDArray[Any],
    to_index: FloatArray,
    field: FloatArray,
    field_spacing_mm: FloatArray,
    z_mm: FloatArray,
    y_mm: FloatArray,
    x_mm: FloatArray,
) -> FloatArray:
    result = np.empty((len(source), len(z_mm), len(y_mm), len(x_mm)), np.float32)
    moves, at = np.empty((3, field.shape[3]), np.float32), np.empty((3, len(x_mm)), np.float32)
    field_columns = x_mm / np.float32(field_spacing_mm[2]) - np.float32(0.5)
    for z, y in np.ndindex(len(z_mm), len(y_mm)):
        k, k1, fz = _between(z_mm[z] / field_spacing_mm[0] - 0.5, field.shape[1])
        j, j1, fy = _between(y_mm[y] / field_spacing_mm[1] - 0.5, field.shape[2])
        for a in range(3):
            for i in range(field.shape[3]):
                near, far = (
                    _mixed(field[a, k, j, i], field[a, k, j1, i], fy),
                    _mixed(field[a, k1, j, i], field[a, k1, j1, i], fy),
                )
                moves[a, i] = _mixed(near, far, fz)
        for x in range(len(x_mm)):
            i, i1, fx = _between(field_columns[x], field.shape[3])
            pz = z_mm[z] + _mixed(moves[0, i], moves[0, i1], fx)
            py = y_mm[y] + _mixed(moves[1, i], moves[1, i1], fx)
            px = x_mm[x] + _mixed(moves[2, i], moves[2, i1], fx)
            for a in range(3):
                at[a, x] = to_index[a, 0] * pz + to_index[a, 1] * py + to_index[a, 2] * px + to_index[a, 3]
        for x in range(len(x_mm)):
            k, k1, fz = _between(at[0, x], source.shape[1])
            j, j1, fy = _between(at[1, x], source.shape[2])
            i, i1, fx = _between(at[2, x], source.shape[3])
            for c in range(len(source)):
                v00 = _mixed(source[c, k, j, i], source[c, k, j, i1], fx)
                v01 = _mixed(source[c, k, j1, i], source[c, k, j1, i1], fx)
                v10 = _mixed(source[c, k1, j, i], source[c, k1, j, i1], fx)
                v11 = _mixed(source[c, k1, j1, i], source[c, k1, j1, i1], fx)
                result[c, z, y, x] = _mixed(_mixed(v00, v01, fy), _mixed(v10, v11, fy), fz)
    return result
