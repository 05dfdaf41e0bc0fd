"""How a patient lies differently in a second scan: shifted, rotated, and with soft tissue moved while bone is not."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import (
    grid_with_spacing,
    image_like,
    index_to_patient,
    patient_to_index,
    transform_points,
    values_of,
)

FIELD_SPACING_MM = 8.0
RIGID_WITHIN_MM = 10.0
FREE_BEYOND_MM = 45.0
LARGEST_DEFORMATION_MM = 6.0


@dataclass(frozen=True)
class Repositioning:
    rigid: sitk.Transform
    deformation: sitk.Image
    """Displacements in the first scan's coordinates, applied before `rigid`."""

    def transform(self) -> sitk.Transform:
        """From points of the first scan to the same tissue in the second."""
        return sitk.CompositeTransform([self.rigid, sitk.DisplacementFieldTransform(sitk.Image(self.deformation))])

    def first_scan_points_mm(self, grid: sitk.Image) -> FloatArray:
        """Where the tissue in each voxel of the second scan lay in the first, as (3, z, y, x)."""
        coarse = _field_grid(grid)
        unturned = voxel_centres_mm(coarse) + sitk.GetArrayFromImage(
            sitk.TransformToDisplacementField(
                self.rigid.GetInverse(),
                sitk.sitkVectorFloat64,
                coarse.GetSize(),
                coarse.GetOrigin(),
                coarse.GetSpacing(),
            )
        )
        field = np.moveaxis(sitk.GetArrayFromImage(self.deformation), -1, 0)
        to_index = patient_to_index(self.deformation)
        points = unturned
        for _ in range(4):
            index = np.moveaxis(transform_points(to_index, points), -1, 0)[::-1]
            points = unturned - np.stack([ndimage.map_coordinates(part, index, order=1) for part in field], axis=-1)
        parts = [image_like(points[..., axis].astype(np.float32), coarse) for axis in range(3)]
        return np.stack([values_of(sitk.Resample(part, grid)) for part in parts])


def draw_repositioning(bone: sitk.Image, random: np.random.Generator) -> Repositioning:
    """`bone` is a mask in the first scan."""
    angles = np.radians(random.choice([-1, 1], 3) * random.uniform(1, 2.5, 3))
    shift_mm = random.choice([-1, 1], 3) * random.uniform(4, 10, 3)
    rigid = sitk.Euler3DTransform((0, 0, 0), *angles.tolist(), shift_mm.tolist())

    grid = _field_grid(bone)
    bone_indices = np.argwhere(sitk.GetArrayViewFromImage(bone))[:, ::-1]
    in_field = transform_points(patient_to_index(grid) @ index_to_patient(bone), bone_indices)
    soft = np.ones(grid.GetSize()[::-1], bool)
    soft[*np.rint(in_field).astype(int).T[::-1]] = False
    from_bone_mm = ndimage.distance_transform_edt(soft, FIELD_SPACING_MM)
    freedom = np.clip((from_bone_mm - RIGID_WITHIN_MM) / (FREE_BEYOND_MM - RIGID_WITHIN_MM), 0, 1)
    waves = ndimage.gaussian_filter(random.normal(size=(*soft.shape, 3)), (5, 5, 5, 0), mode="wrap")
    field = waves * LARGEST_DEFORMATION_MM / np.linalg.norm(waves, axis=-1).max() * freedom[..., None]
    return Repositioning(rigid, image_like(field, grid))


def voxel_centres_mm(grid: sitk.Image) -> FloatArray:
    """As (z, y, x, 3)."""
    return sitk.GetArrayFromImage(
        sitk.PhysicalPointSource(sitk.sitkVectorFloat32, grid.GetSize(), grid.GetOrigin(), grid.GetSpacing())
    )


def _field_grid(image: sitk.Image) -> sitk.Image:
    return sitk.ConstantPad(grid_with_spacing(image, FIELD_SPACING_MM), [2] * 3, [2] * 3)
