"""Displacement fields: applying, composing and inverting them.

A field takes the point x to x + field(x). It is trilinear between its nodes, and constant beyond them.
"""

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.virtual import field_kernels
from ScatterCorrectionLib.virtual.volumes import Volume, first_mm, steps_mm

UNMOVED = np.eye(4)


def no_displacement(grid: Grid) -> Volume:
    return Volume(np.zeros((*grid.shape, 3), np.float32), grid)


def warped(
    volume: Volume, grid: Grid, field: Volume | None = None, then: FloatArray = UNMOVED, cubic: bool = False
) -> Volume:
    """volume(then(x + field(x))) on the grid. `then` is 4 × 4, on (z, y, x). The volume's edge is carried outwards."""
    field = field or no_displacement(Grid((1, 1, 1), (1.0, 1.0, 1.0)))
    to_index = (then[:3] - np.c_[np.zeros((3, 3)), first_mm(volume.grid)]) / steps_mm(volume.grid)[:, None]
    values = np.empty(grid.shape, np.float32)
    field_kernels.warp(
        volume.values, field.values, _frame(field.grid), _frame(grid), to_index.astype(np.float32), cubic, values
    )
    return Volume(values, grid)


def blurred_for(volume: Volume, grid: Grid) -> Volume:
    """Without the detail that would alias on the grid."""
    sigmas = 0.4 * np.sqrt(np.maximum((steps_mm(grid) / steps_mm(volume.grid)) ** 2 - 1, 0))
    return volume.with_values(ndimage.gaussian_filter(volume.values, sigmas, truncate=3))


def resampled(volume: Volume, grid: Grid) -> Volume:
    return warped(blurred_for(volume, grid), grid)


def composed(first: Volume, second: Volume) -> Volume:
    """The field that moves a point by `first` and then by `second`, on the nodes of `first`."""
    values = np.empty_like(first.values)
    field_kernels.compose(first.values, _frame(first.grid), second.values, _frame(second.grid), values)
    return Volume(values, first.grid)


def on_nodes(field: Volume, grid: Grid) -> Volume:
    return field if field.grid == grid else composed(no_displacement(grid), field)


def inverted(field: Volume) -> Volume:
    values = np.empty_like(field.values)
    field_kernels.invert(field.values, _frame(field.grid), values)
    return Volume(values, field.grid)


def _frame(grid: Grid) -> FloatArray:
    return np.array([first_mm(grid), steps_mm(grid)], np.float32)
