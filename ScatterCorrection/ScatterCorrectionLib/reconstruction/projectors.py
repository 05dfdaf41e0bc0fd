"""Cone-beam projection, and back projection as its exact adjoint.

Voxels are uniform boxes, and a pixel holds the mean line integral over its area.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.devices import arrays_on, choose_device, on_host, placed_on, run_on_cpu, run_on_cuda
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction import projection_kernels as kernels
from ScatterCorrectionLib.reconstruction.footprints import view_table
from ScatterCorrectionLib.reconstruction.lanes import aligned_zeros, whole_lanes

PIXELS_PER_BLOCK = 2**23
FRAMES_PER_BLOCK = (16, 128)
"""The fewest and the most."""


def project(mu: FloatArray, grid: Grid, geometry: Geometry, device: str = "auto") -> FloatArray:
    """The line integrals [frame, row, column] of a volume [z, y, x]."""
    projections = np.empty((len(geometry), *geometry.shape), np.float32)
    Projector(grid, geometry, device).forward(mu.transpose(1, 2, 0), out=projections.transpose(0, 2, 1))
    return projections


def back_project(projections: FloatArray, grid: Grid, geometry: Geometry, device: str = "auto") -> FloatArray:
    """The adjoint of `project`."""
    return from_native(Projector(grid, geometry, device).back(projections.transpose(0, 2, 1)))


def to_native(volume: FloatArray) -> FloatArray:
    """From [z, y, x] to [y, x, z]."""
    return np.ascontiguousarray(volume.transpose(1, 2, 0), np.float32)


def from_native(volume: FloatArray) -> FloatArray:
    return np.ascontiguousarray(volume.transpose(2, 0, 1))


class Projector:
    """For arrays with the axis of rotation last: volumes [y, x, z] and projections [frame, column, row].

    Only the columns of voxels in `support`, a mask [y, x], are projected and back projected.
    """

    def __init__(self, grid: Grid, geometry: Geometry, device: str = "auto", support: BoolArray | None = None) -> None:
        self.grid, self.geometry, self.device = grid, geometry, choose_device(device)
        self._views = view_table(grid, geometry)
        y, x = np.nonzero(np.ones(grid.shape[1:], bool) if support is None else support)
        by_tile = np.lexsort((x // kernels.TILE_SIDE, y // kernels.TILE_SIDE))
        self._y, self._x = y[by_tile], x[by_tile]
        x_mm, y_mm, _ = (axis.astype(np.float32) for axis in grid.axes_mm())
        self._xs, self._ys = x_mm[self._x], y_mm[self._y]
        rows, columns = geometry.shape
        slices = grid.size[2]
        self._layout = kernels.Layout(slices, whole_lanes(slices + 1), columns, rows, whole_lanes(rows + 1))
        if not np.isfinite(self._views).all():
            raise InputError("The scan's geometry has an angle, distance or shift that is not a number. Correct it.")
        if min(*grid.spacing_mm, *geometry.pixel_mm, geometry.source_detector_mm.min(initial=1)) <= 0:
            raise InputError("The sizes of pixels and voxels, and the detector's distance, must be above zero.")
        reach_mm = np.hypot(self._xs, self._ys).max(initial=0) + max(grid.spacing_mm[:2])
        if reach_mm >= geometry.source_axis_mm.min(initial=np.inf):
            raise InputError(
                f"The volume reaches {reach_mm:.0f} mm from the axis, which is past the X-ray source. "
                "Check the isocentre, or choose a smaller volume."
            )

    def forward(
        self, volume: FloatArray, frames: slice | IntArray = slice(None), out: FloatArray | None = None
    ) -> FloatArray:
        """The line integrals in the chosen frames."""
        layout, geometry, views = self._layout, self.geometry.of_frames(frames), self._views[frames]
        _check_shape(volume, (*self.grid.shape[1:], layout.slices))
        result = np.empty((len(views), layout.columns, layout.rows), np.float32) if out is None else out
        occupied = np.flatnonzero(np.asarray(volume.any(axis=2))[self._y, self._x])
        xs, ys = self._xs[occupied], self._ys[occupied]
        voxels = aligned_zeros(len(occupied) * layout.voxel_stride)
        lines = _shaped(voxels, len(occupied), layout.voxel_stride)

        def sum_voxels(first: int, last: int) -> None:
            for start in range(first, last, 4096):
                chosen = occupied[start : min(start + 4096, last)]
                values = np.ascontiguousarray(volume[self._y[chosen], self._x[chosen]], np.float32)
                kernels.fill_running_sums(values, lines[start:])

        def project_frames(offset: int, first: int, last: int) -> None:
            part = slice(offset + first, offset + last)
            pixels = self._new_pixels(last - first, self.device)
            arguments = (np.ascontiguousarray(views[part]), xs, ys, layout, placed, pixels)
            if self.device == "cuda":
                run_on_cuda(kernels.forward_on_cuda, len(xs) * layout.rows, *arguments, outputs=[pixels])
            else:
                kernels.forward_on_cpu(*arguments, aligned_zeros(kernels.SHADOWS_SIZE))
            sums = _shaped(pixels, last - first, layout.columns, layout.pixel_stride)[..., : layout.rows]
            sums *= secants(geometry.of_frames(part), self.device)
            # A GPU turns the frames over far faster than the host.
            order = (0, 1, 2) if result.strides[2] <= result.strides[1] else (0, 2, 1)
            result[part].transpose(order)[:] = on_host(sums.transpose(order))

        run_on_cpu(sum_voxels, len(occupied))
        placed = placed_on(self.device, voxels)
        for first, count in self._blocks(len(views)):
            if self.device == "cuda":
                project_frames(first, 0, count)
            else:
                run_on_cpu(partial(project_frames, first), count)
        return result

    def back(self, projections: FloatArray, frames: slice | IntArray = slice(None)) -> FloatArray:
        """The adjoint of `forward`. `projections` holds the chosen frames only."""
        geometry = self.geometry.of_frames(frames)
        _check_shape(projections, (len(geometry), *geometry.shape[::-1]))
        return self.smear(lambda part: projections[part] * secants(geometry.of_frames(part)), frames)

    def smear(self, frames_in: Callable[[slice], FloatArray], frames: slice | IntArray = slice(None)) -> FloatArray:
        """`back` without the rays' secants, of frames that are made a few at a time, in threads.

        A voxel gets the mean of its shadow, times its volume and the square of its magnification over a pixel's area.
        """
        layout, views = self._layout, np.ascontiguousarray(self._views[frames])
        voxels = _zeros(len(self._xs) * layout.voxel_stride, self.device)
        most = min(self._frames_per_block(), len(views))
        pixels = self._new_pixels(most, "cpu")
        lines = _shaped(pixels, most * layout.columns, layout.pixel_stride)

        def sum_pixels(offset: int, first: int, last: int) -> None:
            for index, frame in enumerate(frames_in(slice(offset + first, offset + last)), first):
                kernels.fill_running_sums(np.ascontiguousarray(frame, np.float32), lines[index * layout.columns :])

        def smear_lines(first: int, last: int, block: FloatArray) -> None:
            xs, ys, own = self._xs[first:last], self._ys[first:last], voxels[first * layout.voxel_stride :]
            scratch = aligned_zeros(kernels.SHADOWS_SIZE), aligned_zeros(layout.rows)
            kernels.back_on_cpu(block, xs, ys, layout, own, pixels, *scratch)

        for first, count in self._blocks(len(views)):
            run_on_cpu(partial(sum_pixels, first), count)
            if self.device == "cuda":
                arguments = (views[first : first + count], self._xs, self._ys, layout, voxels, pixels)
                run_on_cuda(kernels.back_on_cuda, len(self._xs) * layout.slices, *arguments, outputs=[voxels])
            else:
                run_on_cpu(smear_lines, len(self._xs), views[first : first + count])
        volume = np.zeros((*self.grid.shape[1:], layout.slices), np.float32)
        volume[self._y, self._x] = _shaped(on_host(voxels), len(self._xs), layout.voxel_stride)[:, : layout.slices]
        return volume

    def _new_pixels(self, frames: int, device: str) -> FloatArray:
        return _zeros((frames * self._layout.columns + kernels.TAPS) * self._layout.pixel_stride, device)

    def _frames_per_block(self) -> int:
        fewest, most = FRAMES_PER_BLOCK
        return min(max(PIXELS_PER_BLOCK // math.prod(self.geometry.shape), fewest), most)

    def _blocks(self, frames: int) -> Iterator[tuple[int, int]]:
        """The first frame of each, and their number."""
        size = self._frames_per_block()
        for first in progress.each(range(0, frames, size)):
            yield first, min(size, frames - first)


def secants(geometry: Geometry, device: str = "cpu") -> FloatArray:
    """[frame, column, row]: the length of each ray over that of the perpendicular from the source."""
    along_u, along_v = (
        placed_on(device, np.square(places_mm / geometry.source_detector_mm[:, None], dtype=np.float32))
        for places_mm in (geometry.columns_mm(), geometry.rows_mm())
    )
    squares = (1 + along_u)[:, :, None] + along_v[:, None, :]
    return np.sqrt(squares, out=squares)


def _zeros(size: int, device: str) -> FloatArray:
    return arrays_on(device).zeros(size, np.float32) if device == "cuda" else aligned_zeros(size)


def _shaped(flat: FloatArray, *shape: int) -> FloatArray:
    return flat[: math.prod(shape)].reshape(shape)


def _check_shape(array: FloatArray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"The projector needs an array of shape {shape}, not {array.shape}.")
