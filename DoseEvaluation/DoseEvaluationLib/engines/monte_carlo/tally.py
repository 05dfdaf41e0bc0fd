"""Batches summed into two independent halves, and the uncertainty that the differences between them show."""

import math

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray

HIGH_DOSE_SHARE = 0.5


class Tally:
    """Its sums lie on the device that holds `in_tissue`."""

    def __init__(self, in_tissue: BoolArray) -> None:
        self._in_tissue = in_tissue
        self.halves = np.zeros_like(in_tissue, np.float32, shape=(2, *in_tissue.shape))
        self._squared_differences = np.zeros_like(in_tissue, np.float32)
        self.pairs = 0

    def add(self, first: FloatArray, second: FloatArray) -> None:
        """Two batches of equal size. The first is overwritten."""
        self.halves[0] += first
        self.halves[1] += second
        first -= second
        self._squared_differences += np.square(first, out=first)
        self.pairs += 1

    def uncertainty_percent(self) -> float:
        """The mean relative standard error of the tissue that gets over half the highest dose."""
        total = self.halves.sum(axis=0) * self._in_tissue
        high = total > HIGH_DOSE_SHARE * total.max()
        if not high.any():
            return 0.0
        # The root of an estimated variance is too small on average, by the mean of a chi distribution.
        bias = math.sqrt(2 / self.pairs) * math.exp(math.lgamma((self.pairs + 1) / 2) - math.lgamma(self.pairs / 2))
        return 100 * float(np.mean(np.sqrt(self._squared_differences[high]) / total[high], dtype=float)) / bias
