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
_SUSPECT_STEP = LARGEST_STEP / 3
"""From a mean of the window, which is quick. Only such pixels are judged by medians."""


def find_bad_pixels(samples: FloatArray, air: FloatArray | None, near_axis: BoolArray) -> BoolArray:
    """From frames all round the scan, and the air scan. A marker on the axis keeps its pixel, so `near_axis` columns
    are not judged by the patient's shadow alone."""
    bad = np.zeros(samples.shape[1:], bool) if air is None else _stands_out(air, _suspects(air))
    if len(samples) < FEWEST_FRAMES:
        return bad
    low, high = samples.min(axis=0), samples.max(axis=0)
    if (is_constant := low == high).any():
        is_stuck = is_constant & (ndimage.uniform_filter(is_constant.astype(np.float32), WINDOW, mode="mirror") < 0.5)
        bad |= _stands_out(low, is_stuck) | _stands_out(high, is_stuck)
    # Only single pixels: a line that stays in place can be the wall of a round phantom.
    suspects = _suspects(samples.mean(axis=0)) & ~near_axis
    squares = _logarithm(np.median(_windows(samples, suspects, 3), axis=0))
    centres, rings = squares[:, 4], np.delete(squares, 4, axis=1)
    bad[suspects] |= np.maximum(centres - rings.max(axis=1), rings.min(axis=1) - centres) > LARGEST_STEP
    return bad


def _suspects(image: FloatArray) -> BoolArray:
    return np.abs(image - (usual := ndimage.uniform_filter(image, WINDOW))) > _SUSPECT_STEP * usual


def _stands_out(image: FloatArray, suspects: BoolArray) -> BoolArray:
    found, usual = suspects.copy(), np.median(_windows(image, suspects, WINDOW), axis=1)
    found[suspects] = np.abs(_logarithm(image[suspects]) - _logarithm(usual)) > LARGEST_STEP
    return found


def _windows(images: FloatArray, centres: BoolArray, side: int) -> FloatArray:
    """[..., centre, pixel]: the square round each."""
    places = _places(centres, side)
    return images[..., places[..., 0], places[..., 1]]


def _places(centres: BoolArray, side: int) -> IntArray:
    """[centre, pixel, (row, column)]. The panel's edge is repeated, so that a slope up to it has its own median."""
    return np.clip(np.argwhere(centres)[:, None] + _steps(side), 0, np.array(centres.shape) - 1)


def _steps(side: int) -> IntArray:
    return np.argwhere(np.ones((side, side))) - side // 2


def _logarithm(counts: FloatArray) -> FloatArray:
    return np.log(np.maximum(counts, 1))


@dataclass(frozen=True)
class Repair:
    """Each bad pixel becomes the mean of the good ones in its window, weighted steeply by nearness."""

    bad: IntArray
    good: IntArray
    weights: sparse.csr_array

    @classmethod
    def of(cls, is_bad: BoolArray) -> "Repair":
        bad, neighbours = np.argwhere(is_bad), _places(is_bad, WINDOW)
        is_good = ~is_bad[neighbours[..., 0], neighbours[..., 1]]
        weights = is_good / np.maximum(np.square(_steps(WINDOW)).sum(axis=1), 1) ** 2
        has_good = is_good.any(axis=1)
        weights = weights[has_good] / weights[has_good].sum(axis=1, keepdims=True)
        rows, taps = np.nonzero(weights)
        matrix = sparse.csr_array((weights[rows, taps], (rows, np.arange(len(rows)))), (len(weights), len(rows)))
        return cls(bad[has_good].T, neighbours[has_good][rows, taps].T, matrix)

    def __call__(self, frame: FloatArray) -> FloatArray:
        """In place."""
        frame[tuple(self.bad)] = self.weights @ frame[tuple(self.good)]
        return frame
