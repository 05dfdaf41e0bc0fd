"""How much of each voxel a structure fills, so that a shell thinner than a voxel keeps its mass."""

import math

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.matter import Box, Samples, placed, shape_of
from DoseReadyLib import progress
from DoseReadyLib.images import bounding_box, corners_mm, index_to_patient, mask_of, patient_to_index, transform_points
from DoseReadyLib.rasterize import centres_inside
from DoseReadyLib.structures import Structure

FURTHEST_BEYOND_IMAGE_MM = 400.0
# No two points share a plane, so that a flat surface is placed to an eighth of a voxel.
_OFFSETS = (np.outer(np.arange(8), (1, 3, 5)) + np.array((0, 1, 2))) % 8 / 8 - 7 / 16


def lengthwise_axis(grid: sitk.Image) -> int:
    """The axis of a [z, y, x] array that runs from feet to head."""
    return 2 - int(np.argmax(np.abs(grid.GetDirection()[6:])))


def extent_mm(structure: Structure) -> np.ndarray:
    """Points whose box holds the structure, but for the thickness of its contours."""
    if structure.mask is None:
        return np.concatenate([np.empty((0, 3)), *structure.contours_mm])
    mask = mask_of(structure.mask)
    return corners_mm(structure.mask[bounding_box(mask)[::-1]]) if mask.any() else np.empty((0, 3))


def sampled(structure: Structure, grid: sitk.Image) -> tuple[Box, Samples] | None:
    """On the grid's slices, which are widened where the structure reaches beyond them. None if it is on none."""
    if not len(points_mm := extent_mm(structure)):
        return None
    indices = transform_points(patient_to_index(grid), points_mm)[:, ::-1]
    sides = []
    for axis, (size, spacing_mm) in enumerate(zip(grid.GetSize()[::-1], grid.GetSpacing()[::-1], strict=True)):
        is_lengthwise = axis == lengthwise_axis(grid)
        beyond = 0 if is_lengthwise else int(FURTHEST_BEYOND_IMAGE_MM / spacing_mm)
        margin = 1 + structure.slice_thickness_mm / 2 / spacing_mm
        low, high = math.floor(indices[:, axis].min() - margin), math.ceil(indices[:, axis].max() + margin) + 1
        sides.append(slice(max(low, -beyond), min(high, size + beyond)))
    if min(shape_of(box := tuple(sides))) <= 0:
        return None
    samples = np.zeros(shape_of(box), np.uint8)
    points = placed(samples, grid, box)
    origins_mm = transform_points(index_to_patient(points), _OFFSETS)
    for bit, origin_mm in enumerate(progress.each(origins_mm.tolist())):
        points.SetOrigin(origin_mm)
        samples |= centres_inside(structure, points).view(np.uint8) * np.uint8(1 << bit)
    return (box, samples) if samples.any() else None
