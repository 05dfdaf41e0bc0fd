"""The CT as the matter that the beam passes through."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named
from ScatterCorrectionLib.attenuation import DENSEST_SOFT_TISSUE_HU, bone_over_water, bone_share_per_hu
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement

WATER_LEVEL = 1000
SOFT_LEVEL = WATER_LEVEL + DENSEST_SOFT_TISSUE_HU
DENSEST_HU = 30_000
MATTER_ABOVE_HU = -900
MOST_VOXELS = 1_500_000_000
COARSE_MM = 6.0
COARSE_HALF_LENGTH_MM = 240.0
"""The beam's half-length and several mean free paths."""


@dataclass(frozen=True, eq=False)
class Patient:
    """The first and last slices go on without end, so that the body does not stop where the CT does."""

    levels: NDArray[np.int16]
    """[phase, y, x, z]: HU + 1000."""
    grid: Grid

    def reach_mm(self) -> float:
        """From the axis of rotation to the furthest matter."""
        x_mm, y_mm, _ = self.grid.axes_mm()
        is_matter = self.levels[0].max(axis=2) > WATER_LEVEL + MATTER_ABOVE_HU
        return float(np.hypot(x_mm, y_mm[:, None]).max(initial=0, where=is_matter))

    def coarse(self, phase: int) -> tuple[FloatArray, FloatArray, float]:
        """[y, x, z, (water, cortical bone)] as shares of their usual density, its lowest corner, and its voxel size."""
        voxel_mm = self.grid.spacing_mm[0]
        factor = max(round(COARSE_MM / voxel_mm), 1)
        x_mm, y_mm, z_mm = self.grid.axes_mm()
        length = math.ceil(2 * COARSE_HALF_LENGTH_MM / voxel_mm / factor) * factor
        first = round((-COARSE_HALF_LENGTH_MM - z_mm[0]) / voxel_mm)
        slices = np.clip(first + np.arange(length), 0, len(z_mm) - 1)

        def means(values: NDArray[np.int16]) -> FloatArray:
            padded = np.pad(values, ((0, -len(y_mm) % factor), (0, -len(x_mm) % factor), (0, 0)))
            rods = padded.reshape(len(padded) // factor, factor, -1, factor, len(z_mm)).mean((1, 3), np.float32)
            return rods[..., slices].reshape(*rods.shape[:2], -1, factor).mean(axis=3)

        total = means(self.levels[phase]) / WATER_LEVEL
        bone = means(np.maximum(self.levels[phase] - SOFT_LEVEL, 0)) * bone_share_per_hu()
        bone = np.minimum(bone, total / bone_over_water())
        matter = np.stack([np.maximum(total - bone * bone_over_water(), 0), bone], axis=-1)
        corner_mm = np.array([x_mm[0], y_mm[0], z_mm[0] + first * voxel_mm]) - voxel_mm / 2
        return np.ascontiguousarray(matter, np.float32), corner_mm, factor * voxel_mm


def centre_of_mass_mm(ct: sitk.Image) -> tuple[float, ...]:
    mass = _matter(ct) * (images.hu_of(ct) - images.AIR_HU)
    profiles = (mass.sum(axis=others, dtype=float) for others in ((0, 1), (0, 2), (1, 2)))
    return ct.TransformContinuousIndexToPhysicalPoint([np.average(np.arange(len(p)), weights=p) for p in profiles])


def place(phases: Sequence[sitk.Image], placement: Placement, voxel_mm: float) -> Patient:
    """The phases share one grid. Air round them is left out."""
    first = phases[0]
    index = np.array(first.TransformPhysicalPointToContinuousIndex(placement.isocentre_mm))
    if (index < -0.5).any() or (index > np.array(first.GetSize()) - 0.5).any():
        corners_mm = images.corners_mm(first)
        raise InputError(
            f"The isocentre lies outside the {named(first, 'CT')}. Give one between {_listed(corners_mm.min(axis=0))} "
            f"and {_listed(corners_mm.max(axis=0))} mm, in DICOM patient coordinates."
        )
    box = images.bounding_box(np.logical_or.reduce([_matter(phase) for phase in phases]), 2)
    grid = placement.grid_round(first[box[::-1]], voxel_mm)
    size = grid.size
    if len(phases) * math.prod(size) > MOST_VOXELS:
        raise InputError(
            f"Voxels of {voxel_mm:g} mm make {len(phases) * math.prod(size) / 1e6:.0f} million of them, and a "
            f"simulation may have {MOST_VOXELS / 1e6:.0f} million. Choose a larger voxel_mm."
        )
    levels = np.empty((len(phases), size[1], size[0], size[2]), np.int16)
    for number in progress.each(range(len(phases))):
        hu = images.image_like(np.minimum(images.hu_of(phases[number]), DENSEST_HU), first)
        levels[number] = np.rint(placement.to_scanner(hu, grid) + WATER_LEVEL).astype(np.int16).transpose(1, 2, 0)
    return Patient(levels, grid)


def _matter(ct: sitk.Image) -> NDArray[np.bool_]:
    matter = images.finite_hu(ct, "CT") > MATTER_ABOVE_HU
    if not matter.any():
        raise InputError(f"The {named(ct, 'CT')} holds only air. Give a CT in HU.")
    return matter


def _listed(point_mm: FloatArray) -> str:
    return ",".join(f"{value:.0f}" for value in point_mm)
