"""Mutual information between two images, and its gradient with respect to where each sample falls."""

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.registration.sampling import sample

BINS = 40
PARZEN_BINS = 0.9
_PARZEN = ndimage.gaussian_filter1d(np.eye(BINS), PARZEN_BINS)
"""The blur along one axis of the histogram, as a symmetric matrix."""
_BINS_PER_UNIT = np.float32(BINS - 1.001)


class MutualInformation:
    """Compares fixed samples with a moving volume. Both hold values from 0 to 1.

    Samples can be shared between several of these: add up their `counts`, and hand each the slopes of `mismatch`.
    """

    def __init__(self, fixed_samples: FloatArray, moving: FloatArray) -> None:
        self._fixed_bins = np.rint(np.clip(fixed_samples, 0, 1) * (BINS - 1)).astype(np.uint8)
        self._moving = np.ascontiguousarray(moving, np.float32)

    def __call__(self, moving_indices: FloatArray) -> tuple[float, FloatArray]:
        """Minus the information in nats, and its gradient, for (3, n) continuous [z, y, x] indices."""
        value, slopes = mismatch(self.counts(moving_indices.astype(np.float32, order="C")))
        return value, self.gradient(slopes)

    def counts(self, moving_indices: FloatArray) -> FloatArray:
        """The joint histogram. The indices are used up."""
        self._values, self._gradient = sample(self._moving, moving_indices), moving_indices
        return _histogram(self._fixed_bins, self._values)

    def gradient(self, slopes: FloatArray) -> FloatArray:
        """Once after each `counts`."""
        self._gradient *= _looked_up(slopes, self._fixed_bins, self._values)
        return self._gradient


def mismatch(counts: FloatArray) -> tuple[float, FloatArray]:
    """Minus the information in nats, and its slope with the moving value of a sample in each bin."""
    joint = _PARZEN @ (counts / counts.sum()) @ _PARZEN + 1e-9
    pointwise = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
    slopes = np.diff(_PARZEN @ pointwise @ _PARZEN, axis=1) * (_BINS_PER_UNIT / -counts.sum())
    return -float((joint * pointwise).sum()), slopes.astype(np.float32)


@njit(inline="always")
def _lower_bin(value: np.float32) -> np.uint32:
    return np.uint32(min(max(int(value * _BINS_PER_UNIT), 0), BINS - 2))


@njit(cache=True, fastmath=True, nogil=True)
def _histogram(fixed_bins: IntArray, values: FloatArray) -> FloatArray:
    """Each value is shared between the two bins round it. Neighbours mostly hit one bin, so they take turns at four."""
    counts = np.zeros((4, BINS, BINS))
    for n in range(len(values)):
        low = _lower_bin(values[n])
        share = min(max(values[n] * _BINS_PER_UNIT - np.float32(low), np.float32(0)), np.float32(1))
        counts[n & 3, fixed_bins[n], low] += 1 - share
        counts[n & 3, fixed_bins[n], low + np.uint32(1)] += share
    return counts[0] + counts[1] + counts[2] + counts[3]


@njit(cache=True, nogil=True)
def _looked_up(table: FloatArray, fixed_bins: IntArray, values: FloatArray) -> FloatArray:
    found = np.empty_like(values)
    for n in range(len(values)):
        found[n] = table[fixed_bins[n], _lower_bin(values[n])]
    return found
