"""Finds and mends the places where a displacement field turns tissue inside out."""

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

LEAST_JACOBIAN = 0.1


def least_jacobians(field: Volume) -> FloatArray:
    """For each node, the least ratio of volumes at the corners of the eight cells that meet there."""
    return _least_jacobians(field.values, steps_mm(field.grid).astype(np.float32))


def unfolded(field: Volume) -> Volume:
    """Smooths the field wherever it comes near to folding, ever more widely, until it does so nowhere."""
    for attempt in range(1000):
        tight = least_jacobians(field) < LEAST_JACOBIAN
        if not tight.any():
            break
        near = morphology.grown(tight, [1 + attempt // 4] * 3)
        smooth = ndimage.uniform_filter(field.values, (3, 3, 3, 1), mode="nearest")
        field = field.with_values(np.where(near[..., None], smooth, field.values))
    return field


@njit(cache=True, fastmath=True, nogil=True)
def _least_jacobians(field: FloatArray, steps: FloatArray) -> FloatArray:
    planes, rows, columns, _ = field.shape
    least = np.empty((planes, rows, columns), np.float32)
    edges = np.empty((3, 2, 3), np.float32)
    for k, j, i in np.ndindex(least.shape):
        for side in range(2):
            way = 2 * side - 1
            p, q, r = (
                min(max(k + way, 0), planes - 1),
                min(max(j + way, 0), rows - 1),
                min(max(i + way, 0), columns - 1),
            )
            for n in range(3):
                edges[0, side, n] = way * (field[p, j, i, n] - field[k, j, i, n]) / steps[0] + (n == 0)
                edges[1, side, n] = way * (field[k, q, i, n] - field[k, j, i, n]) / steps[1] + (n == 1)
                edges[2, side, n] = way * (field[k, j, r, n] - field[k, j, i, n]) / steps[2] + (n == 2)
        lowest = np.float32(1e9)
        for b in range(2):
            for c in range(2):
                z = edges[1, b, 1] * edges[2, c, 2] - edges[1, b, 2] * edges[2, c, 1]
                y = edges[1, b, 2] * edges[2, c, 0] - edges[1, b, 0] * edges[2, c, 2]
                x = edges[1, b, 0] * edges[2, c, 1] - edges[1, b, 1] * edges[2, c, 0]
                for a in range(2):
                    lowest = min(lowest, edges[0, a, 0] * z + edges[0, a, 1] * y + edges[0, a, 2] * x)
        least[k, j, i] = lowest
    return least
