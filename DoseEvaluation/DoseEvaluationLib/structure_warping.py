"""A structure carried through a deformation, as a mask that is finer than the CT."""

import itertools
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.solids import solid_of
from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure

FINEST_STEP_MM, MOST_VOXELS = 0.5, 2_000_000


def drawn_mask(structure: Structure, ct: sitk.Image) -> sitk.Image:
    """Its own mask, or its contours on a fine grid along the axes of the CT that they were drawn on."""
    if structure.mask is not None:
        return images.image_like(images.mask_of(structure.mask), structure.mask)
    grid = fine_grid(ct, box_corners_mm(structure))
    return images.image_like(structure_mask(structure, grid), grid)


def box_corners_mm(structure: Structure) -> FloatArray:
    solid = solid_of(structure)
    return images.transform_points(solid.to_patient, list(itertools.product(*solid.bounds())))


def warped(structure: Structure, drawn: sitk.Image, grid: sitk.Image, back: sitk.Transform) -> Structure:
    """`back` takes points of `grid` to those of `drawn`."""
    mask = sitk.Resample(drawn, grid, back, sitk.sitkNearestNeighbor)
    return replace(structure, mask=mask, contours_mm=(), slice_thickness_mm=0.0)


def fine_grid(axes: sitk.Image, points_mm: FloatArray) -> sitk.Image:
    """The voxels of `axes` round the points, each cut into whole parts, so that a mask at rest stays as it is."""
    to_patient, spacing_mm = images.index_to_patient(axes), np.array(axes.GetSpacing())
    indices = images.transform_points(np.linalg.inv(to_patient), points_mm)
    first = np.floor(indices.min(axis=0))
    voxels = np.ceil(indices.max(axis=0)) + 1 - first
    step_mm = max(FINEST_STEP_MM, np.cbrt(np.prod(voxels * spacing_mm) / MOST_VOXELS))
    parts = np.maximum(np.rint(spacing_mm / step_mm), 1)
    origin_mm = images.transform_points(to_patient, first - 0.5 + 0.5 / parts)
    return images.empty_grid(voxels * parts, origin_mm, spacing_mm / parts, axes.GetDirection())
