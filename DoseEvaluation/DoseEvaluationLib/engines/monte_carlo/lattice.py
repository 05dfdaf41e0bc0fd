"""The cells that protons cross: the dose grid's voxels, split if they are coarse and continued round the beams."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.monte_carlo.composition import tissue_rates
from DoseEvaluationLib.engines.tissues import TISSUES
from DoseEvaluationLib.engines.traced_beam import BEYOND_SKIN_MM
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, index_to_patient, patient_to_index, transform_points, values_of

COARSEST_CELL_MM = 2.5
HALO_MARGIN_MM = 70.0
BLOCK_CELLS = 4
MOST_CELLS = 80_000_000
TISSUE_POWER = 0.1


class Cells(NamedTuple):
    powers: FloatArray
    """Stopping powers, flat. The border holds -1, at which a proton has left."""
    tissues: Any
    clearances_mm: FloatArray
    """For each block of cells, how far a proton may skip from there without coming near matter."""
    per_mm: FloatArray
    tissue_rates: FloatArray
    size: IntArray


@dataclass(frozen=True, eq=False)
class Lattice:
    cells: Cells
    patient_to_lattice: FloatArray
    """To millimetres along the cells' axes, from their outer corner."""
    first_voxel: IntArray
    splits: IntArray
    """Cells in a dose voxel. Both are in the order x, y, z."""

    def by_voxel(self, values: FloatArray) -> FloatArray:
        """The mean of flat values over each dose voxel, indexed [z, y, x]."""
        values = values.reshape(self.cells.size[::-1])
        if (self.splits == 1).all():
            return values
        parts = itertools.product(*([slice(first, None, n) for first in range(n)] for n in self.splits[::-1]))
        return functools.reduce(np.add, (values[part] for part in parts)) / np.float32(self.splits.prod())

    @property
    def in_tissue(self) -> BoolArray:
        return self.by_voxel(self.cells.powers) > TISSUE_POWER

    @property
    def water_to_medium(self) -> FloatArray:
        ratios = np.array([tissue.mass_stopping_ratio() for tissue in TISSUES], np.float32)
        return self.by_voxel(ratios[self.cells.tissues])

    def on_grid(self, voxels: FloatArray, grid: sitk.Image) -> FloatArray:
        whole = np.zeros(grid.GetSize()[::-1], np.float32)
        first = self.first_voxel[::-1]
        low, high = (np.clip(ends, 0, whole.shape) for ends in (first, first + voxels.shape))
        if (high > low).all():
            whole[tuple(map(slice, low, high))] = voxels[tuple(map(slice, low - first, high - first))]
        return whole


def lattice_for(beams: Sequence[IonBeam], medium: Medium, grid: sitk.Image) -> Lattice:
    voxel_mm, to_index = np.array(grid.GetSpacing()), patient_to_index(grid)
    matter, reached = (transform_points(to_index, p) for p in (medium.corners_mm, _reached_mm(beams, medium)))
    rim = BEYOND_SKIN_MM / voxel_mm
    first = np.floor(np.maximum(matter.min(axis=0) - rim, reached.min(axis=0))).astype(int) - 1
    last = np.ceil(np.minimum(matter.max(axis=0) + rim, reached.max(axis=0))).astype(int) + 1
    splits = np.ceil(voxel_mm / COARSEST_CELL_MM - 1e-3).astype(int)
    size, cell_mm = np.maximum(last - first + 1, 3) * splits, voxel_mm / splits
    if (count := math.prod(size.tolist())) > MOST_CELLS:
        raise InputError(
            f"Monte Carlo needs {count / 1e6:.0f} million cells to follow these beams on so fine a grid; the limit is "
            f"{MOST_CELLS / 1e6:.0f} million. Choose a larger dose spacing."
        )
    axes, corner_mm = np.reshape(grid.GetDirection(), (3, 3)), transform_points(index_to_patient(grid), first - 0.5)

    def sampled(image: sitk.Image, within: FloatArray, interpolator: int) -> sitk.Image:
        geometry = (corner_mm + axes @ (within * cell_mm)).tolist(), cell_mm.tolist(), grid.GetDirection()
        return sitk.Resample(image, size.tolist(), sitk.Transform(), interpolator, *geometry)

    # A cell that is wider than the CT's voxels takes the mean of two samples along that axis.
    ct = medium.continued
    ct_mm = 1 / np.abs(patient_to_index(ct)[:3, :3] @ axes).max(axis=0)
    places = list(itertools.product(*([0.25, 0.75] if is_wide else [0.5] for is_wide in cell_mm > 1.2 * ct_mm)))
    powers = np.zeros(size[::-1], np.float32)
    for within in places:
        powers += values_of(sampled(ct, np.array(within), sitk.sitkLinear))
    powers = np.maximum(powers / np.float32(len(places)), 0)
    tissues = sampled(image_like(medium.continued_tissue, ct), np.full(3, 0.5), sitk.sitkNearestNeighbor)
    clearances_mm = _clearances_mm(powers > 0, cell_mm[::-1])
    powers[[0, -1]] = powers[:, [0, -1]] = powers[:, :, [0, -1]] = -1
    to_lattice = np.eye(4)
    to_lattice[:3] = np.linalg.solve(axes, np.column_stack([np.eye(3), -corner_mm]))
    per_mm, tissue_indices = (1 / cell_mm).astype(np.float32), sitk.GetArrayFromImage(tissues).ravel()
    cells = Cells(powers.ravel(), tissue_indices, clearances_mm, per_mm, tissue_rates(), size.astype(np.int64))
    return Lattice(cells, to_lattice, first, splits)


def _reached_mm(beams: Sequence[IonBeam], medium: Medium) -> FloatArray:
    """The corners of each beam and its halo, through all the matter."""
    corners = []
    for beam in beams:
        depths_mm = transform_points(beam.geometry.patient_to_beam(), medium.corners_mm)[:, 2]
        for depth_mm in (depths_mm.min() - BEYOND_SKIN_MM, depths_mm.max() + BEYOND_SKIN_MM):
            spots_mm = beam.spots_mm * (1 + depth_mm / np.array(beam.source_distances_mm))
            sides = zip(spots_mm.min(axis=0) - HALO_MARGIN_MM, spots_mm.max(axis=0) + HALO_MARGIN_MM, strict=True)
            corners.append(transform_points(beam.geometry.beam_to_patient(), [*itertools.product(*sides, [depth_mm])]))
    return np.concatenate(corners)


def _clearances_mm(is_matter: BoolArray, cell_mm: FloatArray) -> FloatArray:
    for axis, length in enumerate(is_matter.shape):
        is_matter = np.logical_or.reduceat(is_matter, np.arange(0, length, BLOCK_CELLS), axis)
    block_mm = BLOCK_CELLS * cell_mm
    between_centres_mm = ndimage.distance_transform_edt(~is_matter, block_mm)
    return np.asarray(between_centres_mm - np.linalg.norm(block_mm) - BEYOND_SKIN_MM, np.float32)
