"""The shadow of a column of voxels on the detector: a trapezoid along u, and one rectangle a voxel along v.

These are the separable footprints of Long, Fessler and Balter (2010). Along v, the part of a voxel that a pixel covers,
or of a pixel that a voxel covers, is a difference of two interpolated running sums. So both projectors gather, with
the same weights, at any ratio of pixel to voxel. Places on the detector count pixels from its corner.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32
from numba.extending import register_jitable

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry, Grid


class Shadow(NamedTuple):
    left: float
    """Where the trapezoid starts."""
    wide: float
    narrow: float
    """The trapezoid is the convolution of two rectangles of these widths."""
    area_mm: float
    """Under the trapezoid: the path through the voxel, summed over the pixels of a row."""
    bottom: float
    """The row of the lower face of the lowest voxel."""
    rows_per_voxel: float


def view_table(grid: Grid, geometry: Geometry) -> FloatArray:
    """What `shadow_of` needs of each frame."""
    pixel_u, pixel_v = geometry.pixel_mm
    corners = geometry.centres_mm / geometry.pixel_mm - np.array(geometry.shape[::-1]) / 2
    bottom_mm = grid.axes_mm()[2][0] - grid.spacing_mm[2] / 2 - geometry.source_heights_mm
    entries = (
        np.cos(geometry.angles_rad),
        np.sin(geometry.angles_rad),
        geometry.source_axis_mm,
        geometry.source_detector_mm / pixel_u,
        *corners.T,
        bottom_mm * pixel_u / pixel_v,
        grid.spacing_mm[2] * pixel_u / pixel_v,
        *grid.spacing_mm[:2],
    )
    return np.column_stack(np.broadcast_arrays(*entries)).astype(np.float32)


@register_jitable(forceinline=True)
def view_of(views: Any, frame: int) -> tuple[float, ...]:
    """A row of the table as a tuple, which stays in registers."""
    row = views[frame]
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9]


@register_jitable(forceinline=True)
def shadow_of(view: Any, x_mm: float, y_mm: float) -> Any:
    cosine, sine, source_axis_mm, focal_pixels, corner_u, corner_v, bottom_mm, height_mm, side_x_mm, side_y_mm = view
    per_depth = float32(1) / (source_axis_mm - x_mm * sine + y_mm * cosine)
    tangent, pixels_per_mm = (x_mm * cosine + y_mm * sine) * per_depth, focal_pixels * per_depth
    of_x = abs(cosine + tangent * sine) * side_x_mm * pixels_per_mm
    of_y = abs(sine - tangent * cosine) * side_y_mm * pixels_per_mm
    return Shadow(
        tangent * focal_pixels - corner_u - float32(0.5) * (of_x + of_y),
        of_x if of_x > of_y else of_y,
        (of_y if of_x > of_y else of_x) + float32(1e-6),
        side_x_mm * side_y_mm * pixels_per_mm,
        bottom_mm * pixels_per_mm - corner_v,
        height_mm * pixels_per_mm,
    )


@register_jitable(forceinline=True)
def area_left_of(shadow: Any, column: float) -> float:
    """The part of the trapezoid's area before a column's left edge."""
    inside = clamp(float32(column) - shadow.left, shadow.wide + shadow.narrow)
    rising, falling = clamp(inside, shadow.narrow), clamp(inside - shadow.wide, shadow.narrow)
    slopes = (rising * rising - falling * falling) * (float32(0.5) / shadow.narrow)
    return (inside - rising + slopes) * (shadow.area_mm / shadow.wide)


@register_jitable(forceinline=True)
def touched(start: float, end: float, count: int) -> tuple[int, int]:
    """The range of the `count` unit cells that a stretch touches."""
    return int32(clamp(start, float32(count))), int32(clamp(end + float32(1), float32(count)))


@register_jitable(forceinline=True)
def interpolate(array: Any, at: int, place: float, end: float) -> float:
    """Linear in array[at:], and constant before 0 and after `end`."""
    held = clamp(place, end)
    index = int(held)
    low = array[at + index]
    return low + (held - float32(index)) * (array[at + index + 1] - low)


@register_jitable(forceinline=True)
def clamp(value: float, highest: float) -> float:
    positive = value if value > float32(0) else float32(0)
    return positive if positive < highest else highest
