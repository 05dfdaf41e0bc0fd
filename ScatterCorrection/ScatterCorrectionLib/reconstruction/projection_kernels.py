"""The projectors' loops over columns of voxels, for the CPU and for CUDA.

`voxels` holds one line along z for each column of voxels at (`xs`, `ys`), and `pixels` one line along v for each column
of each frame. Both are flat. The one that is read holds running sums that start with 0; the other is added to.
"""

from typing import Any, NamedTuple

import numba
from numba import cuda, float32
from numba.extending import register_jitable

from DoseReadyLib.devices import CPU_OPTIONS
from ScatterCorrectionLib.reconstruction.footprints import area_left_of, interpolate, shadow_of, touched
from ScatterCorrectionLib.reconstruction.lanes import (
    LANES,
    add_scaled,
    filled,
    increments,
    interpolate_lanes,
    load,
    store,
)

TILE_SIDE = 8
TILE = TILE_SIDE**2
"""Neighbouring columns of voxels, which stay in the cache while the frames pass."""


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
def _fill_weights(shadow: Any, columns: int, weights: Any) -> tuple[int, int]:
    """The first of the detector's columns in the shadow, and their number."""
    first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, columns)
    before = area_left_of(shadow, first)
    for index in range(last - first):
        after = area_left_of(shadow, first + index + 1)
        weights[numba.uintp(index)], before = after - before, after
    return first, last - first


@numba.njit(**CPU_OPTIONS)
def forward_on_cpu(
    first: int, last: int, views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any, weights: Any
) -> None:
    """For a range of frames."""
    top = float32(layout.slices)
    for tile in range(0, len(xs), TILE):
        for frame in range(first, last):
            for line in range(tile, min(tile + TILE, len(xs))):
                shadow = shadow_of(views, frame, xs[line], ys[line])
                column, count = _fill_weights(shadow, layout.columns, weights)
                if count == 0:
                    continue
                source, target = line * layout.voxel_stride, (frame * layout.columns + column) * layout.pixel_stride
                low, high = touched(shadow.bottom, shadow.bottom + top * shadow.rows_per_voxel, layout.rows)
                step = float32(1) / shadow.rows_per_voxel
                edges = filled(interpolate(voxels, source, (float32(low & -LANES) - shadow.bottom) * step, top))
                for row in range(low & -LANES, high, LANES):
                    start = (float32(row + 1) - shadow.bottom) * step
                    before, edges = edges, interpolate_lanes(voxels, source, start, step, top)
                    means = add_scaled(filled(0), increments(before, edges), shadow.rows_per_voxel)
                    for index in range(count):
                        at = target + index * layout.pixel_stride + row
                        store(pixels, at, add_scaled(load(pixels, at), means, weights[numba.uintp(index)]))


@numba.njit(**CPU_OPTIONS)
def back_on_cpu(
    first: int, last: int, views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any, weights: Any, blend: Any
) -> None:
    """For a range of columns of voxels."""
    top = float32(layout.rows)
    for tile in range(first, last, TILE):
        for frame in range(len(views)):
            for line in range(tile, min(tile + TILE, last)):
                shadow = shadow_of(views, frame, xs[line], ys[line])
                column, count = _fill_weights(shadow, layout.columns, weights)
                if count == 0:
                    continue
                source, target = (frame * layout.columns + column) * layout.pixel_stride, line * layout.voxel_stride
                step = shadow.rows_per_voxel
                low, high = touched(shadow.bottom, shadow.bottom + float32(layout.slices) * step, layout.rows)
                for row in range(low & -LANES, high + 1, LANES):
                    total = filled(0)
                    for index in range(count):
                        at = source + index * layout.pixel_stride + row
                        total = add_scaled(total, load(pixels, at), weights[numba.uintp(index)])
                    store(blend, row, total)
                edges = filled(interpolate(blend, 0, shadow.bottom, top))
                for z in range(0, layout.slices, LANES):
                    before, edges = edges, interpolate_lanes(blend, 0, shadow.bottom + float32(z + 1) * step, step, top)
                    store(voxels, target + z, add_scaled(load(voxels, target + z), increments(before, edges), 1))


@cuda.jit
def forward_on_cuda(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any) -> None:
    """One thread for each row and column of voxels."""
    line, row = cuda.grid(1) // layout.rows, cuda.grid(1) % layout.rows
    if line >= len(xs):
        return
    source, top = line * layout.voxel_stride, float32(layout.slices)
    for frame in range(len(views)):
        shadow = shadow_of(views, frame, xs[line], ys[line])
        lower = interpolate(voxels, source, (float32(row) - shadow.bottom) / shadow.rows_per_voxel, top)
        upper = interpolate(voxels, source, (float32(row + 1) - shadow.bottom) / shadow.rows_per_voxel, top)
        first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, layout.columns)
        for column in range(first, last):
            weight = (area_left_of(shadow, column + 1) - area_left_of(shadow, column)) * shadow.rows_per_voxel
            at = (frame * layout.columns + column) * layout.pixel_stride + row
            cuda.atomic.add(pixels, at, weight * (upper - lower))


@cuda.jit
def back_on_cuda(views: Any, xs: Any, ys: Any, layout: Any, voxels: Any, pixels: Any) -> None:
    """One thread a voxel."""
    line, z = cuda.grid(1) // layout.slices, cuda.grid(1) % layout.slices
    if line >= len(xs):
        return
    total, top = float32(0), float32(layout.rows)
    for frame in range(len(views)):
        shadow = shadow_of(views, frame, xs[line], ys[line])
        first, last = touched(shadow.left, shadow.left + shadow.wide + shadow.narrow, layout.columns)
        for column in range(first, last):
            source = (frame * layout.columns + column) * layout.pixel_stride
            lower = interpolate(pixels, source, shadow.bottom + float32(z) * shadow.rows_per_voxel, top)
            upper = interpolate(pixels, source, shadow.bottom + float32(z + 1) * shadow.rows_per_voxel, top)
            total += (area_left_of(shadow, column + 1) - area_left_of(shadow, column)) * (upper - lower)
    voxels[line * layout.voxel_stride + z] += total
