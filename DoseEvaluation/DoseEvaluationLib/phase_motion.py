"""How tissue moves from the planning CT to a breathing phase, and structures carried with it."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.solids import solid_of
from DoseEvaluationLib.structure_warping import box_corners_mm, drawn_mask, fine_grid, warped
from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.registration.ct_to_ct import register_cts
from DoseReadyLib.structures import Structure

FIELD_STEP_MM = 3.0
INVERSION_ROUNDS, INVERSION_MM = 100, 0.02
TISSUE_HU, ALIKE_HU = -900, 5.0


@dataclass(frozen=True, eq=False)
class Motion:
    transform: sitk.Transform
    """From points of the planning CT to the same tissue in the phase."""
    planning_ct: sitk.Image
    grid: sitk.Image
    field_mm: FloatArray
    """The (x, y, z) displacements on `grid`, indexed [axis, z, y, x]. They are smooth, so it can be coarse."""

    @classmethod
    def of(cls, transform: sitk.Transform, planning_ct: sitk.Image) -> "Motion":
        grid = planning_ct
        if min(planning_ct.GetSpacing()) < FIELD_STEP_MM:
            grid = images.grid_with_spacing(planning_ct, np.maximum(planning_ct.GetSpacing(), FIELD_STEP_MM))
        geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
        field = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *geometry)
        return cls(transform, planning_ct, grid, np.moveaxis(sitk.GetArrayViewFromImage(field), -1, 0).copy())

    def displacements_mm(self, points_mm: FloatArray) -> FloatArray:
        """Beyond the planning CT, those of its edge."""
        indices = images.transform_points(images.patient_to_index(self.grid), points_mm).T[::-1]
        return np.column_stack([ndimage.map_coordinates(a, indices, order=1, mode="nearest") for a in self.field_mm])

    def shift_mm(self, structure: Structure) -> tuple[float, ...]:
        """The structure's mean displacement."""
        return tuple(self.field_mm[:, structure_mask(structure, self.grid)].mean(axis=1, dtype=float).tolist())

    def carry(self, structure: Structure) -> Structure:
        """The structure in the phase, as a mask that is finer than the CT."""
        if solid_of(structure).volume_cc == 0:
            return structure
        axes = self.planning_ct if structure.mask is None else structure.mask
        box_mm = _points_mm(images.grid_with_spacing(fine_grid(axes, box_corners_mm(structure)), FIELD_STEP_MM))
        moved_mm = box_mm + self.displacements_mm(box_mm)
        after = fine_grid(axes, np.concatenate([moved_mm - FIELD_STEP_MM, moved_mm + FIELD_STEP_MM]))
        return warped(structure, drawn_mask(structure, self.planning_ct), after, self._inverse_over(after))

    def _inverse_over(self, region: sitk.Image) -> sitk.Transform:
        """Half steps towards the fixed point also converge where tissue is stretched to twice its length."""
        grid = images.grid_with_spacing(region, max(FIELD_STEP_MM, 2 * max(region.GetSpacing())))
        points_mm = _points_mm(grid)
        back_mm = -self.displacements_mm(points_mm).astype(float)
        unsettled = np.arange(len(points_mm))
        for _ in range(INVERSION_ROUNDS):
            miss_mm = back_mm[unsettled] + self.displacements_mm(points_mm[unsettled] + back_mm[unsettled])
            back_mm[unsettled] -= miss_mm / 2
            unsettled = unsettled[np.abs(miss_mm).max(axis=1) > INVERSION_MM]
            if len(unsettled) == 0:
                break
        return sitk.DisplacementFieldTransform(images.image_like(back_mm.reshape(*grid.GetSize()[::-1], 3), grid))


@dataclass(frozen=True)
class Match:
    """The mean absolute difference between the planning CT and the phase, before and after registration."""

    before_hu: float
    after_hu: float

    @property
    def is_doubtful(self) -> bool:
        """The match got worse, or the images differ and nothing moved, as when every field that was tried folds."""
        is_unmoved = self.before_hu > ALIKE_HU and math.isclose(self.after_hu, self.before_hu, rel_tol=1e-6)
        return is_unmoved or self.after_hu > self.before_hu + ALIKE_HU


def find_motion(planning_ct: sitk.Image, phase: sitk.Image) -> tuple[Motion, Match]:
    transform = register_cts(planning_ct, phase, deformable=True, same_pose=True).transform
    planning_hu = images.hu_of(planning_ct)
    both_hu = [images.hu_of(images.resample(phase, planning_ct, np.nan, moved)) for moved in (None, transform)]
    compared = (planning_hu > TISSUE_HU) & np.isfinite(both_hu[0] + both_hu[1])
    match = Match(*(float(np.abs(hu - planning_hu)[compared].mean(dtype=float)) for hu in both_hu))
    return Motion.of(transform, planning_ct), match


def _points_mm(grid: sitk.Image) -> FloatArray:
    indices = np.indices(grid.GetSize()[::-1]).reshape(3, -1)[::-1].T
    return images.transform_points(images.index_to_patient(grid), indices)
