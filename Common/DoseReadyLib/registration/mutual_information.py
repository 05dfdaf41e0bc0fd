"""Mutual information between two images, and its gradient with respect to where each sample falls."""

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray, IntArray

BINS = 40
PARZEN_BINS = 0.9
_PARZEN = ndimage.gaussian_filter1d(np.eye(BINS), PARZEN_BINS)
"""The blur along one axis of the histogram, as a symmetric matrix."""


class MutualInformation:
    """Compares fixed samples with a moving volume. Both hold values from 0 to 1."""

    def __init__(self, fixed_samples: FloatArray, moving: FloatArray) -> None:
        self._fixed_bins = np.rint(np.clip(fixed_samples, 0, 1) * (BINS - 1)).astype(np.uint8)
        # The extra layer gives the last voxel a neighbour to interpolate with.
        self._moving = np.pad(np.clip(moving, 0, 1) * (BINS - 1.001), ((0, 1),) * 3, mode="edge").astype(np.float32)

    def __call__(self, moving_indices: FloatArray) -> tuple[float, FloatArray]:
        """Minus the information in nats, and its gradient, for (3, n) continuous [z, y, x] indices."""
        values, gradient = _sample(self._moving, np.ascontiguousarray(moving_indices, np.float32))
        joint = _PARZEN @ (_histogram(self._fixed_bins, values) / len(values)) @ _PARZEN + 1e-9
        pointwise = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
        slope = np.diff(_PARZEN @ pointwise @ _PARZEN, axis=1) / -len(values)
        gradient *= _looked_up(slope.astype(np.float32), self._fixed_bins, values)
        return -float((joint * pointwise).sum()), gradient


@njit(cache=True, fastmath=True, nogil=True)
def _sample(volume: FloatArray, at: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Trilinear values and gradients. Edge voxels extend outwards. Unsigned indices spare numba a test of each."""
    count = at.shape[1]
    values, gradient = np.empty(count, np.float32), np.empty((3, count), np.float32)
    flat, zero, one = volume.ravel(), np.float32(0), np.uint64(1)
    row, plane = np.uint64(volume.shape[2]), np.uint64(volume.shape[1] * volume.shape[2])
    for n in range(count):
        z = min(max(at[0, n], zero), np.float32(volume.shape[0] - 2))
        y = min(max(at[1, n], zero), np.float32(volume.shape[1] - 2))
        x = min(max(at[2, n], zero), np.float32(volume.shape[2] - 2))
        k, j, i = np.uint32(z), np.uint32(y), np.uint32(x)
        fz, fy, fx = z - np.floor(z), y - np.floor(y), x - np.floor(x)
        near = k * plane + j * row + i
        far = near + plane
        v00, v01, v10, v11 = flat[near], flat[near + row], flat[far], flat[far + row]
        d00, d01 = flat[near + one] - v00, flat[near + row + one] - v01
        d10, d11 = flat[far + one] - v10, flat[far + row + one] - v11
        v00, v01, v10, v11 = v00 + fx * d00, v01 + fx * d01, v10 + fx * d10, v11 + fx * d11
        v0, v1 = v00 + fy * (v01 - v00), v10 + fy * (v11 - v10)
        d0, d1 = d00 + fy * (d01 - d00), d10 + fy * (d11 - d10)
        gradient[0, n] = v1 - v0 if z == at[0, n] else zero
        gradient[1, n] = (v01 - v00) + fz * ((v11 - v10) - (v01 - v00)) if y == at[1, n] else zero
        gradient[2, n] = d0 + fz * (d1 - d0) if x == at[2, n] else zero
        values[n] = v0 + fz * (v1 - v0)
    return values, gradient


@njit(cache=True, fastmath=True, nogil=True)
def _histogram(fixed_bins: IntArray, values: FloatArray) -> FloatArray:
    """Each value is shared between the two bins round it."""
    counts = np.zeros((BINS, BINS))
    for n in range(len(values)):
        low, share = np.uint32(values[n]), values[n] - np.floor(values[n])
        counts[fixed_bins[n], low] += 1 - share
        counts[fixed_bins[n], low + np.uint32(1)] += share
    return counts


@njit(cache=True, nogil=True)
def _looked_up(table: FloatArray, fixed_bins: IntArray, values: FloatArray) -> FloatArray:
    found = np.empty_like(values)
    for n in range(len(values)):
        found[n] = table[fixed_bins[n], np.uint32(values[n])]
    return found
