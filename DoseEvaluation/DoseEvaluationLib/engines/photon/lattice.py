"""Cubes that diverge with a beam. Values on the lattice are indexed [plane, y, x].

The planes' spacing grows with the distance from the source as the rays' does. So a cone keeps its angle to the ray that
it starts on wherever it is, which tilts the kernel, and the inverse square law is one factor a plane.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk
from numba import cuda
from numba.extending import register_jitable

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.devices import CPU_OPTIONS, run_on_cpu, run_on_cuda
from DoseReadyLib.images import index_to_patient, transform_points
from DoseReadyLib.ray_tracing import interpolate

SMALLEST_MAGNIFICATION = 0.3
"""Nearer to the source than this share of the isocentre's distance is the machine's head."""
_SPARE_CELLS = 2


@dataclass(frozen=True, eq=False)
class Lattice:
    """Cell 0 is at the isocentre along each axis, so that one beam has the same cells in every CT."""

    geometry: BeamGeometry
    source_mm: float
    spacing_mm: float
    """In the isocentre's plane."""
    first: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def magnifications(self) -> FloatArray:
        return np.exp(self._centres_mm(0) / self.source_mm)

    @property
    def y_mm(self) -> FloatArray:
        return self._centres_mm(1)

    @property
    def x_mm(self) -> FloatArray:
        return self._centres_mm(2)

    def with_planes(self, first: int, last: int) -> "Lattice":
        """Only the planes with these numbers, and those between."""
        first, last = max(first, self.first[0]), min(last, self.first[0] + self.shape[0] - 1)
        return replace(self, first=(first, *self.first[1:]), shape=(last + 1 - first, *self.shape[1:]))

    def indices(self, in_beam_mm: FloatArray) -> FloatArray:
        """The fractional [3, point] indices of points in beam coordinates."""
        return (_unfolded_mm(in_beam_mm, self.source_mm) / self.spacing_mm - self.first).T

    def sampled(self, image: sitk.Image, device: str) -> FloatArray:
        volume, values = sitk.GetArrayViewFromImage(image), np.empty(self.shape, np.float32)
        to_index = np.linalg.inv(index_to_patient(image)) @ self.geometry.beam_to_patient()
        arguments = (values, volume, to_index, self.magnifications, self.y_mm, self.x_mm, float(self.source_mm))
        rows = self.shape[0] * self.shape[1]
        if device == "cuda":
            run_on_cuda(_sample_on_cuda, rows, *arguments, outputs=[values])
        else:
            _sample_on_cpu(0, rows, *arguments)
        return values

    def add_to(self, total: FloatArray, grid: sitk.Image, values: FloatArray, device: str) -> None:
        """Add values on the lattice to an array on a grid."""
        # From a voxel's index to magnification × (1, ray's y index, ray's x index).
        x, y, depth, one = self.geometry.patient_to_beam() @ index_to_patient(grid)
        scale = one + depth / self.source_mm
        y, x = y / self.spacing_mm - self.first[1] * scale, x / self.spacing_mm - self.first[2] * scale
        nearest, farthest = self.magnifications[[0, -1]]
        rows, columns = self.shape[1] - 1, self.shape[2] - 1
        faces = np.array([scale - nearest * one, farthest * one - scale, y, rows * scale - y, x, columns * scale - x])
        arguments = (total, values, np.array([scale, y, x]), faces, self.source_mm / self.spacing_mm, self.first[0])
        count = total.shape[0] * total.shape[1]
        if device == "cuda":
            run_on_cuda(_add_on_cuda, count, *arguments, outputs=[total])
        else:
            run_on_cpu(_add_on_cpu, count, *arguments)

    def _centres_mm(self, axis: int) -> FloatArray:
        return (self.first[axis] + np.arange(self.shape[axis])) * float(self.spacing_mm)


def lattice_through(
    geometry: BeamGeometry, source_mm: float, spacing_mm: float, field_mm: FloatArray, corners_mm: FloatArray
) -> Lattice | None:
    """The cells within `field_mm`, [(y, x), (low, high)], that can meet the box with these corners, if any can."""
    corners = _unfolded_mm(transform_points(geometry.patient_to_beam(), corners_mm), source_mm) / spacing_mm
    first, last = np.floor(corners.min(axis=0)) - _SPARE_CELLS, np.ceil(corners.max(axis=0)) + _SPARE_CELLS
    first[1:] = np.maximum(first[1:], np.floor(field_mm[:, 0] / spacing_mm))
    last[1:] = np.minimum(last[1:], np.ceil(field_mm[:, 1] / spacing_mm))
    if (last - first < 2).any():
        return None
    return Lattice(geometry, source_mm, spacing_mm, tuple(map(int, first)), tuple(map(int, last + 1 - first)))


def _unfolded_mm(in_beam_mm: FloatArray, source_mm: float) -> FloatArray:
    """(plane, y, x) coordinates, in which the cells are all of one size."""
    x, y, depth = in_beam_mm.T
    magnification = np.maximum(1 + depth / source_mm, SMALLEST_MAGNIFICATION)
    return np.column_stack([source_mm * np.log(magnification), y / magnification, x / magnification])


@register_jitable
def _sample(row: int, values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float) -> None:
    plane, j = row // len(ys), row % len(ys)
    scale = scales[plane]
    y, depth = ys[j] * scale, source_mm * (scale - 1)
    u = to_index[0, 1] * y + to_index[0, 2] * depth + to_index[0, 3]
    v = to_index[1, 1] * y + to_index[1, 2] * depth + to_index[1, 3]
    w = to_index[2, 1] * y + to_index[2, 2] * depth + to_index[2, 3]
    du, dv, dw = to_index[0, 0] * scale, to_index[1, 0] * scale, to_index[2, 0] * scale
    for i in range(len(xs)):
        values[plane, j, i] = interpolate(volume, u + du * xs[i], v + dv * xs[i], w + dw * xs[i])


@register_jitable
def _add(row: int, total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int) -> None:
    k, j = row // total.shape[1], row % total.shape[1]
    low, high = 0.0, total.shape[2] - 1.0
    for face in range(len(faces)):
        slope, inside = faces[face, 0], faces[face, 1] * j + faces[face, 2] * k + faces[face, 3]
        if inside + slope * low < 0:
            if inside + slope * high < 0:
                return
            low = -inside / slope
        elif inside + slope * high < 0:
            high = -inside / slope
    scale_0 = to_rays[0, 1] * j + to_rays[0, 2] * k + to_rays[0, 3]
    y_0 = to_rays[1, 1] * j + to_rays[1, 2] * k + to_rays[1, 3]
    x_0 = to_rays[2, 1] * j + to_rays[2, 2] * k + to_rays[2, 3]
    for i in range(int(low + 0.999999), int(high) + 1):
        scale = scale_0 + to_rays[0, 0] * i
        x, y = (x_0 + to_rays[2, 0] * i) / scale, (y_0 + to_rays[1, 0] * i) / scale
        total[k, j, i] += interpolate(values, x, y, math.log(scale) * planes_per_log - first_plane)


@numba.njit(**CPU_OPTIONS)
def _sample_on_cpu(
    first: int, last: int, values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float
) -> None:
    for row in range(first, last):
        _sample(row, values, volume, to_index, scales, ys, xs, source_mm)


@cuda.jit
def _sample_on_cuda(values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float) -> None:
    if (row := cuda.grid(1)) < len(scales) * len(ys):
        _sample(row, values, volume, to_index, scales, ys, xs, source_mm)


@numba.njit(**CPU_OPTIONS)
def _add_on_cpu(
    first: int, last: int, total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int
) -> None:
    for row in range(first, last):
        _add(row, total, values, to_rays, faces, planes_per_log, first_plane)


@cuda.jit
def _add_on_cuda(total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int) -> None:
    if (row := cuda.grid(1)) < total.shape[0] * total.shape[1]:
        _add(row, total, values, to_rays, faces, planes_per_log, first_plane)
