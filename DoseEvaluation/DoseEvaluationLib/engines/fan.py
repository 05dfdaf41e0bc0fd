"""A beam's fan of diverging rays, cut by planes at right angles to its axis. Values on it are indexed [plane, y, x]."""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk
from numba import cuda
from numba.extending import register_jitable

from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS, run_on_cpu, run_on_cuda
from DoseReadyLib.images import index_to_patient, transform_points
from DoseReadyLib.ray_tracing import entry_voxels, interpolate, path_integrals


@dataclass(frozen=True, eq=False)
class Fan:
    geometry: BeamGeometry
    source_distances_mm: tuple[float, float]
    x_mm: FloatArray
    y_mm: FloatArray
    """Where the rays cross the isocentre's plane."""
    depths_mm: FloatArray
    """The planes' distances beyond the isocentre."""
    spacing_mm: float
    step_mm: float

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.depths_mm), len(self.y_mm), len(self.x_mm)

    @property
    def obliquity(self) -> FloatArray:
        """Each ray's path for one mm of depth."""
        return np.linalg.norm(self.rays_through(self._field_mm)[1], axis=1).reshape(self.shape[1:])

    @property
    def area_magnification(self) -> FloatArray:
        """Of each plane, against the isocentre's."""
        return np.prod(1 + self.depths_mm[:, None] / self.source_distances_mm, axis=1)

    def nearest_rays(self, field_mm: FloatArray) -> tuple[IntArray, IntArray]:
        """The [y, x] indices of the rays nearest to (x, y) points in the isocentre's plane."""
        columns, rows = np.rint((field_mm - (self.x_mm[0], self.y_mm[0])) / self.spacing_mm).astype(int).T
        return rows, columns

    def integrals(self, image: sitk.Image, device: str) -> FloatArray:
        """The image's integral along each ray, from the first plane to each plane."""
        return self.integrals_along(self._field_mm, image, device).reshape(self.shape)

    def integrals_along(self, field_mm: FloatArray, image: sitk.Image, device: str) -> FloatArray:
        """As [plane, ray], for the rays through (x, y) points in the isocentre's plane."""
        starts_mm, directions = self.rays_through(field_mm)
        return path_integrals(image, starts_mm, directions * self.step_mm, self.shape[0], device)

    def at_entry(self, image: sitk.Image, outside: float) -> FloatArray:
        """The image's value where each ray enters it."""
        meets, voxels = entry_voxels(image, *self.rays_through(self._field_mm))
        values = np.full(meets.shape, outside)
        values[meets] = sitk.GetArrayViewFromImage(image)[voxels]
        return values.reshape(self.shape[1:])

    def add_to(self, total: FloatArray, grid: sitk.Image, values: FloatArray, device: str) -> None:
        """Add values on the fan to an array on a grid."""
        to_beam = self.geometry.patient_to_beam() @ index_to_patient(grid)
        first = (self.x_mm[0], self.y_mm[0], self.depths_mm[0])
        layout = np.array([*first, 1 / self.spacing_mm, 1 / self.step_mm, *np.divide(1, self.source_distances_mm)])
        if device == "cuda":
            run_on_cuda(_add_on_cuda, total.size, total, values, to_beam, layout, outputs=[total])
        else:
            run_on_cpu(_add_on_cpu, len(total), total, values, to_beam, layout)

    @property
    def _field_mm(self) -> FloatArray:
        return np.column_stack([along.ravel() for along in np.meshgrid(self.x_mm, self.y_mm)])

    def rays_through(self, field_mm: FloatArray) -> tuple[FloatArray, FloatArray]:
        """In patient coordinates: each ray's point on the first plane, and its movement for one mm of depth."""
        x, y = field_mm.T
        directions = np.column_stack(
            [x / self.source_distances_mm[0], y / self.source_distances_mm[1], np.ones_like(x)]
        )
        starts_mm = np.column_stack([x, y, np.zeros_like(x)]) + directions * self.depths_mm[0]
        to_patient = self.geometry.beam_to_patient()
        return transform_points(to_patient, starts_mm), directions @ to_patient[:3, :3].T


def fan_through(
    geometry: BeamGeometry,
    source_distances_mm: tuple[float, float],
    field_mm: FloatArray,
    margin_mm: float,
    corners_mm: FloatArray,
    spacing_mm: float,
    step_mm: float,
) -> Fan:
    """The fan that holds the (x, y) points `field_mm` and a margin, and whose planes enclose the points `corners_mm`.

    Rays and planes lie at whole multiples of their spacing, so that one beam has the same ones in every CT.
    """
    depths_mm = transform_points(geometry.patient_to_beam(), corners_mm)[:, 2]
    x_mm, y_mm = (_covering(along, margin_mm, spacing_mm) for along in field_mm.T)
    return Fan(geometry, source_distances_mm, x_mm, y_mm, _covering(depths_mm, 10.0, step_mm), spacing_mm, step_mm)


def projected_mm(geometry: BeamGeometry, source_distances_mm: tuple[float, float], points_mm: FloatArray) -> FloatArray:
    """Where the rays through points of the patient cross the isocentre's plane."""
    in_beam = transform_points(geometry.patient_to_beam(), points_mm)
    return in_beam[:, :2] / (1 + in_beam[:, 2:] / source_distances_mm)


def last_true(flags: BoolArray) -> IntArray:
    """The last plane at which each ray's flag is set."""
    return len(flags) - 1 - np.argmax(flags[::-1], axis=0)


def _covering(values_mm: FloatArray, margin_mm: float, spacing_mm: float) -> FloatArray:
    first, last = (values_mm.min() - margin_mm) / spacing_mm, (values_mm.max() + margin_mm) / spacing_mm
    return np.arange(math.floor(first), math.ceil(last) + 1) * spacing_mm


@register_jitable
def _add(k: int, j: int, i: int, total: Any, values: Any, to_beam: Any, layout: Any) -> None:
    x = to_beam[0, 0] * i + to_beam[0, 1] * j + to_beam[0, 2] * k + to_beam[0, 3]
    y = to_beam[1, 0] * i + to_beam[1, 1] * j + to_beam[1, 2] * k + to_beam[1, 3]
    depth = to_beam[2, 0] * i + to_beam[2, 1] * j + to_beam[2, 2] * k + to_beam[2, 3]
    total[k, j, i] += interpolate(
        values,
        (x / (1 + depth * layout[5]) - layout[0]) * layout[3],
        (y / (1 + depth * layout[6]) - layout[1]) * layout[3],
        (depth - layout[2]) * layout[4],
    )


@numba.njit(**CPU_OPTIONS)
def _add_on_cpu(first: int, last: int, total: Any, values: Any, to_beam: Any, layout: Any) -> None:
    for k in range(first, last):
        for j in range(total.shape[1]):
            for i in range(total.shape[2]):
                _add(k, j, i, total, values, to_beam, layout)


@cuda.jit(**CUDA_OPTIONS)
def _add_on_cuda(total: Any, values: Any, to_beam: Any, layout: Any) -> None:
    voxel, (depth, height, width) = cuda.grid(1), total.shape
    if voxel < depth * height * width:
        _add(voxel // (height * width), voxel // width % height, voxel % width, total, values, to_beam, layout)
