"""Pixels that are dead, stuck or far off their neighbours, and their repair from the good ones round them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray

WINDOW = 5
"""Pixels a side. Its median sees past a patch of 3 × 3, and past two bad lines side by side."""
LARGEST_STEP = 0.2
"""In the logarithm of the signal."""
FEWEST_FRAMES = 8
"""With fewer, anatomy and noise can stay in one pixel by chance."""
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)


def find_bad_pixels(samples: FloatArray, air: FloatArray | None, near_axis: BoolArray) -> BoolArray:
    """From frames all round the scan, and the air scan. A marker on the axis keeps its pixel, so `near_axis` columns
    are not judged by the patient's shadow alone."""
    bad = np.zeros(samples.shape[1:], bool)
    if air is not None:
        bad |= _stands_out(air)
    if len(samples) < FEWEST_FRAMES:
        return bad
    low, high = samples.min(axis=0), samples.max(axis=0)
    is_constant = low == high
    if is_constant.any():
        among_live = ndimage.uniform_filter(is_constant.astype(np.float32), WINDOW, mode="mirror") < 0.5
        bad |= is_constant & among_live & (_stands_out(low) | _stands_out(high))
    # Only single pixels: a line that stays in place can be the wall of a round phantom.
    typical = np.log(np.maximum(np.median(samples, axis=0), 1))
    above = typical - ndimage.maximum_filter(typical, footprint=_RING, mode="mirror")
    below = ndimage.minimum_filter(typical, footprint=_RING, mode="mirror") - typical
    return bad | ((np.maximum(above, below) > LARGEST_STEP) & ~near_axis)


def _stands_out(values: FloatArray) -> BoolArray:
    usual = ndimage.median_filter(values, WINDOW, mode="nearest")
    return np.abs(np.log(np.maximum(values, 1) / np.maximum(usual, 1))) > LARGEST_STEP


@dataclass(frozen=True)
class Repair:
    """Each bad pixel becomes the mean of the good ones in its window, weighted steeply by nearness."""

    bad: IntArray
    good: IntArray
    weights: sparse.csr_array

    @classmethod
    def of(cls, is_bad: BoolArray) -> "Repair":
        bad, reach = np.argwhere(is_bad), WINDOW // 2
        steps = np.argwhere(np.ones((WINDOW, WINDOW))) - reach
        neighbours = np.clip(bad[:, None] + steps, 0, np.array(is_bad.shape) - 1)
        is_good = ~is_bad[neighbours[..., 0], neighbours[..., 1]]
        weights = is_good / np.maximum(np.square(steps).sum(axis=1), 1) ** 2
        has_good = is_good.any(axis=1)
        weights = weights[has_good] / weights[has_good].sum(axis=1, keepdims=True)
        rows, taps = np.nonzero(weights)
        matrix = sparse.csr_array((weights[rows, taps], (rows, np.arange(len(rows)))), (len(weights), len(rows)))
        return cls(bad[has_good].T, neighbours[has_good][rows, taps].T, matrix)

    def __call__(self, frame: FloatArray) -> FloatArray:
        """In place."""
        frame[tuple(self.bad)] = self.weights @ frame[tuple(self.good)]
        return frame
