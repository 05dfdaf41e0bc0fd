"""Cubes that diverge with a beam. Values on the lattice are indexed [plane, y, x].

The planes' spacing grows with the distance from the source as the rays' does. So a cone keeps its angle to the ray that
it starts on wherever it is, which tilts the kernel, and the inverse square law is one factor a plane.
"""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.photon.resampling import add_on_cpu, add_on_cuda, flat, sample_on_cpu, sample_on_cuda
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.devices import arrays_on, run_on_cpu, run_on_cuda
from DoseReadyLib.images import index_to_patient, patient_to_index, transform_points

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

    def sampled(self, image: sitk.Image, voxels: FloatArray, device: str) -> FloatArray:
        """Of an image's single-precision voxels, with a border of zeros that is two voxels wide at the far ends."""
        volume, values = flat(voxels), arrays_on(device).empty(self.shape, np.float32)
        to_index = patient_to_index(image) @ self.geometry.beam_to_patient()
        x_mm = self.x_mm.astype(np.float32)
        arguments = (values, volume, to_index, self.magnifications, self.y_mm, x_mm, float(self.source_mm))
        rows = self.shape[0] * self.shape[1]
        if device == "cuda":
            run_on_cuda(sample_on_cuda, rows, *arguments, outputs=[values])
        else:
            sample_on_cpu(0, rows, *arguments)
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
        planes_per_log = self.source_mm / self.spacing_mm
        arguments = (total, flat(values), np.array([scale, y, x]), faces, planes_per_log, self.first[0])
        count = total.shape[0] * total.shape[1]
        if device == "cuda":
            run_on_cuda(add_on_cuda, count, *arguments, outputs=[total])
        else:
            run_on_cpu(add_on_cpu, count, *arguments)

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
