"""Blurs, interpolations and splines that act on each axis by itself, as one matrix [new, old] an axis.

Several such steps are then one product, which is many times as quick as scipy's filters.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray

BAND_ROWS = 16
"""A matrix is taken this many rows at a time, without the zeros beside its band."""


def along_axes(matrices: Sequence[FloatArray], array: FloatArray) -> FloatArray:
    """Multiplies each of the array's last axes by its matrix. The axes that shrink most go first."""
    steps = zip(range(array.ndim - len(matrices), array.ndim), matrices, strict=True)
    for axis, matrix in sorted(steps, key=lambda step: step[1].shape[0] / step[1].shape[1]):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        lines = array.reshape(math.prod(before), array.shape[axis], math.prod(after))
        array = _product(matrix, lines).reshape(*before, len(matrix), *after)
    return array


def interpolating(count: int, places: FloatArray, width: float = 1.0) -> FloatArray:
    """At the indices `places`, with linear weights that reach `width` either way. The ends are carried outwards."""
    weights = np.maximum(1 - np.abs(np.arange(count) - np.clip(places, 0, count - 1)[:, None]) / width, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blurring(count: int, sigma: float, truncate: float) -> FloatArray:
    """A Gaussian, mirrored at the ends."""
    return ndimage.gaussian_filter1d(np.eye(count, dtype=np.float32), sigma, axis=0, truncate=truncate)


def _product(matrix: FloatArray, lines: FloatArray) -> FloatArray:
    """Of [before, old, after], which gives [before, new, after]."""
    result = np.empty((len(lines), len(matrix), lines.shape[2]), np.result_type(matrix, lines))
    for rows, columns in _band(matrix):
        if lines.shape[2] == 1:
            np.matmul(lines[:, columns, 0], matrix[rows, columns].T, out=result[:, rows, 0])
        else:
            np.matmul(matrix[rows, columns], lines[:, columns], out=result[:, rows])
    return result


def _band(matrix: FloatArray) -> list[tuple[slice, slice]]:
    """Blocks that hold all that is not zero."""
    firsts = range(0, len(matrix), BAND_ROWS)
    used = np.logical_or.reduceat(matrix != 0, firsts)
    edges = zip(firsts, used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1), strict=True)
    return [(slice(first, first + BAND_ROWS), slice(start, stop)) for first, start, stop in edges]
