"""The projectors' loops over columns of voxels, for the CPU and for CUDA.

`voxels` holds one line along z for each column of voxels at (`xs`, `ys`), and `pixels` one line along v for each column
of each frame. Both are flat. The one that is read holds running sums that start with 0; the other is added to.
"""

from typing import Any, NamedTuple

import numba
from numba import cuda, float32, uintp
from numba.extending import register_jitable

from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS
from ScatterCorrectionLib.reconstruction.footprints import area_left_of, clamp, interpolate, shadow_of, touched, view_of
from ScatterCorrectionLib.reconstruction.lanes import (
    LANES,
    add_scaled,
    filled,
    increments,
    interpolate_lanes,
    load,
    store,
)

TILE_SIDE = 16
TILE = TILE_SIDE**2
"""Neighbouring columns of voxels, which stay in the cache while the frames pass."""
TAPS = 4
"""The detector's columns that one pass takes. Those past a shadow's end have no weight, but must exist."""
_COLUMN, _BOTTOM, _STEP, _WEIGHTS = range(0, 4 * TILE, TILE)
SHADOWS_SIZE = _WEIGHTS + TAPS * TILE


class Layout(NamedTuple):
    slices: int
    voxel_stride: int
    columns: int
    rows: int
    pixel_stride: int


@numba.njit(**CPU_OPTIONS)
def fill_running_sums(lines: Any, sums: Any) -> None:
    """sums[line, i + 1] is the sum of lines[line, : i + 1]. Eight at a time hide the latency and suit any strides."""
    for first in range(0, lines.shape[0], 8):
        for index in range(lines.shape[1]):
            for line in range(first, min(first + 8, lines.shape[0])):
                sums[line, index + 1] = sums[line, index] + lines[line, index]


@register_jitable(forceinline=True)
def _fill_shadows(views: Any, frame: int, xs: Any, ys: Any, columns: int, skipped: int, shadows: Any) -> bool:
    """For a tile, the weights of `TAPS` columns of the detector after the first `skipped`; and whether more follow.

    LLVM vectorises this loop, but only with the unsigned index. A shadow that has ended gets the column −1.
    """
    unfinished = 0
    view = view_of(views, frame)
    for index in range(len(xs)):
        shadow = shadow_of(view, xs[index], ys[index])
        first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, columns)
        column = float32(first) + float32(skipped)
        unfinished |= column + float32(TAPS) < float32(last)
        shadows[_COLUMN + index] = column if column < float32(last) else float32(-1)
        shadows[_BOTTOM + index], shadows[_STEP + index] = shadow.bottom, shadow.rows_per_voxel
        before = area_left_of(shadow, column)
        for tap in range(TAPS):
            after = area_left_of(shadow, clamp(column + float32(tap + 1), float32(last)))
            shadows[uintp(_WEIGHTS + tap * TILE + index)], before = after - before, after
    return unfinished != 0


@register_jitable(forceinline=True)
def _weights(shadows: Any, index: int, scale: float) -> tuple[float, ...]:
    at = _WEIGHTS + index
    return (
        shadows[at] * scale,
        shadows[at + TILE] * scale,
        shadows[at + 2 * TILE] * scale,
        shadows[at + 3 * TILE] * scale,
    )


@register_jitable(forceinline=True)
def _cast_line(shadows: Any, index: int, layout: Any, voxels: Any, source: int, pixels: Any, target: int) -> None:
    """Resamples a column of voxels to the detector's rows, and shares it out between the columns in its shadow."""
    bottom, rows_per_voxel, top = shadows[_BOTTOM + index], shadows[_STEP + index], float32(layout.slices)
    weights, step = _weights(shadows, index, rows_per_voxel), float32(1) / rows_per_voxel
    low, high = touched(bottom, bottom + top * rows_per_voxel, layout.rows)
    edges = filled(interpolate(voxels, source, (float32(low & -LANES) - bottom) * step, top))
    for row in range(low & -LANES, high, LANES):
        before, edges = edges, interpolate_lanes(voxels, source, (float32(row + 1) - bottom) * step, step, top)
        for tap in range(TAPS):
            at = target + tap * layout.pixel_stride + row
            store(pixels, at, add_scaled(load(pixels, at), increments(before, edges), weights[tap]))


@register_jitable(forceinline=True)
def _gather_line(
    shadows: Any, index: int, layout: Any, pixels: Any, source: int, voxels: Any, target: int, blend: Any
) -> None:
    """Blends the detector's columns in a shadow, and resamples the blend to the column of voxels."""
    bottom, step, top = shadows[_BOTTOM + index], shadows[_STEP + index], float32(layout.rows)
    weights = _weights(shadows, index, float32(1))
    low, high = touched(bottom, bottom + float32(layout.slices) * step, layout.rows)
    for row in range(low & -LANES, high + 1, LANES):
        total = filled(0)
        for tap in range(TAPS):
            total = add_scaled(total, load(pixels, source + tap * layout.pixel_stride + row), weights[tap])
        store(blend, row, total)
    edges = filled(interpolate(blend, 0, bottom, top))
    for z in range(0, layout.slices, LANES):
        before, edges = edges, interpolate_lanes(blend, 0, bottom + float32(z + 1) * step, step, top)
        store(voxels, target + z, add_scaled(load(voxels, target + z), increments(before, edges), 1))


@numba.njit(**CPU_OPTIONS)
def forward_on_cpu(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any, shadows: Any) -> None:
    for tile in range(0, len(xs), TILE):
        tile_xs, tile_ys = xs[tile : tile + TILE], ys[tile : tile + TILE]
        for frame in range(len(views)):
            for skipped in range(0, layout.columns, TAPS):
                unfinished = _fill_shadows(views, frame, tile_xs, tile_ys, layout.columns, skipped, shadows)
                for index in range(len(tile_xs)):
                    column = int(shadows[_COLUMN + index])
                    if column >= 0:
                        target = (frame * layout.columns + column) * layout.pixel_stride
                        _cast_line(shadows, index, layout, voxels, (tile + index) * layout.voxel_stride, pixels, target)
                if not unfinished:
                    break


@numba.njit(**CPU_OPTIONS)
def back_on_cpu(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any, shadows: Any, blend: Any) -> None:
    for tile in range(0, len(xs), TILE):
        tile_xs, tile_ys = xs[tile : tile + TILE], ys[tile : tile + TILE]
        for frame in range(len(views)):
            for skipped in range(0, layout.columns, TAPS):
                unfinished = _fill_shadows(views, frame, tile_xs, tile_ys, layout.columns, skipped, shadows)
                for index in range(len(tile_xs)):
                    column = int(shadows[_COLUMN + index])
                    if column >= 0:
                        source = (frame * layout.columns + column) * layout.pixel_stride
                        target = (tile + index) * layout.voxel_stride
                        _gather_line(shadows, index, layout, pixels, source, voxels, target, blend)
                if not unfinished:
                    break


@cuda.jit(**CUDA_OPTIONS)
def forward_on_cuda(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any) -> None:
    """One thread for each row and column of voxels."""
    slices, voxel_stride, columns, rows, pixel_stride = layout
    line, row = cuda.grid(1) // rows, cuda.grid(1) % rows
    if line >= len(xs):
        return
    source, top = line * voxel_stride, float32(slices)
    for frame in range(len(views)):
        shadow = shadow_of(view_of(views, frame), xs[line], ys[line])
        lower = interpolate(voxels, source, (float32(row) - shadow.bottom) / shadow.rows_per_voxel, top)
        upper = interpolate(voxels, source, (float32(row + 1) - shadow.bottom) / shadow.rows_per_voxel, top)
        first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, columns)
        for column in range(first, last):
            weight = (area_left_of(shadow, column + 1) - area_left_of(shadow, column)) * shadow.rows_per_voxel
            at = (frame * columns + column) * pixel_stride + row
            cuda.atomic.add(pixels, at, weight * (upper - lower))


@cuda.jit(**CUDA_OPTIONS)
def back_on_cuda(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any) -> None:
    """One thread a voxel."""
    slices, voxel_stride, columns, rows, pixel_stride = layout
    line, z = cuda.grid(1) // slices, cuda.grid(1) % slices
    if line >= len(xs):
        return
    total, top = float32(0), float32(rows)
    for frame in range(len(views)):
        shadow = shadow_of(view_of(views, frame), xs[line], ys[line])
        first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, columns)
        for column in range(first, last):
            source = (frame * columns + column) * pixel_stride
            lower = interpolate(pixels, source, shadow.bottom + float32(z) * shadow.rows_per_voxel, top)
            upper = interpolate(pixels, source, shadow.bottom + float32(z + 1) * shadow.rows_per_voxel, top)
            total += (area_left_of(shadow, column + 1) - area_left_of(shadow, column)) * (upper - lower)
    voxels[line * voxel_stride + z] += total
