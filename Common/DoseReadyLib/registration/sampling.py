"""Trilinear values of a volume, and their gradients, at scattered points."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray

BLOCK = 256
f32, u32, u64 = np.float32, np.uint32, np.uint64


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def sample(volume: NDArray[np.generic], at: FloatArray) -> FloatArray:
    """The values at (3, n) continuous [z, y, x] indices, which are overwritten with the gradients there.

    Edge voxels extend outwards. The reads have a loop to themselves, so that the others are vectorised.
    """
    values, flat = np.empty(at.shape[1], f32), volume.ravel()
    planes, rows, columns = volume.shape
    plane, row, one = u64(rows * columns * (planes > 1)), u64(columns * (rows > 1)), u64(columns > 1)
    shares, corners, nearest = np.empty((3, BLOCK), f32), np.empty((8, BLOCK), f32), np.empty(BLOCK, u64)
    for first in range(0, len(values), BLOCK):
        count = min(BLOCK, len(values) - first)
        nearest[:] = 0
        for axis, stride in enumerate((plane, row, one)):
            places, last = at[axis, first:], f32(volume.shape[axis] - 1)
            for n in range(count):
                inside = min(max(places[n], f32(0)), last)
                low = max(min(np.int32(inside), np.int32(last - f32(1))), np.int32(0))
                nearest[n] += u64(u32(low)) * stride
                shares[axis, n], places[n] = inside - f32(low), f32(inside == places[n])
        for n in range(count):
            near, far = nearest[n], nearest[n] + plane
            corners[0, n], corners[1, n] = flat[near], flat[near + one]
            corners[2, n], corners[3, n] = flat[near + row], flat[near + row + one]
            corners[4, n], corners[5, n] = flat[far], flat[far + one]
            corners[6, n], corners[7, n] = flat[far + row], flat[far + row + one]
        _interpolate(corners, shares, values[first : first + count], at[0, first:], at[1, first:], at[2, first:])
    return values


@njit(fastmath=True, inline="always")
def _interpolate(
    corners: FloatArray, shares: FloatArray, values: FloatArray, by_z: FloatArray, by_y: FloatArray, by_x: FloatArray
) -> None:
    """The gradients come holding 1, or 0 where the point lies beyond the volume along that axis."""
    for n in range(len(values)):
        fz, fy, fx = shares[0, n], shares[1, n], shares[2, n]
        v00, v01, v10, v11 = corners[0, n], corners[2, n], corners[4, n], corners[6, n]
        d00, d01, d10, d11 = corners[1, n] - v00, corners[3, n] - v01, corners[5, n] - v10, corners[7, n] - v11
        v00, v01, v10, v11 = v00 + fx * d00, v01 + fx * d01, v10 + fx * d10, v11 + fx * d11
        v0, v1 = v00 + fy * (v01 - v00), v10 + fy * (v11 - v10)
        d0, d1 = d00 + fy * (d01 - d00), d10 + fy * (d11 - d10)
        by_z[n] *= v1 - v0
        by_y[n] *= (v01 - v00) + fz * ((v11 - v10) - (v01 - v00))
        by_x[n] *= d0 + fz * (d1 - d0)
        values[n] = v0 + fz * (v1 - v0)
