"""A transform as it crosses between processes: a 4 × 4 matrix, or displacements in mm over a grid. Both are LPS."""

from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import grid_with_spacing, moved_points

FIELD_SPACING_MM = 3.0

PlainTransform: TypeAlias = FloatArray | sitk.Image


def field_grid(image: sitk.Image) -> sitk.Image:
    """It reaches a voxel beyond the image, so that no part of that is extrapolated."""
    return sitk.ConstantPad(grid_with_spacing(image, FIELD_SPACING_MM), [1] * 3, [1] * 3)


def as_plain(transform: sitk.Transform, fixed: sitk.Image) -> PlainTransform:
    if transform.IsLinear():
        origin, *ends = moved_points(transform, np.eye(4, 3, -1))
        return np.vstack([np.column_stack([*(ends - origin), origin]), (0, 0, 0, 1)])
    return as_field(transform, fixed)


def as_field(transform: sitk.Transform, fixed: sitk.Image) -> sitk.Image:
    field = sitk.TransformToDisplacementFieldFilter()
    field.SetReferenceImage(field_grid(fixed))
    return field.Execute(transform)


def from_plain(plain: PlainTransform) -> sitk.Transform:
    if isinstance(plain, sitk.Image):
        return sitk.DisplacementFieldTransform(sitk.Image(plain))
    return sitk.AffineTransform(plain[:3, :3].ravel().tolist(), plain[:3, 3].tolist())
