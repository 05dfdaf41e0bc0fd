"""The part of the patient that a plan gives the full dose."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.engines.densities import WORDS, converted, tissue_indices
from DoseEvaluationLib.engines.matter import Insert, Material
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    bounding_box,
    image_like,
    index_to_patient,
    spacing_zyx_mm,
    transform_points,
    voxel_volume_cc,
)
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure

LARGEST_TARGET_CC, LONGEST_TARGET_MM = 5000.0, 400.0
POINT_SPACING_MM = 3.0
MUSCLE_G_PER_CM3 = 1.05
BUILD_UP_MM = 4.0
"""Photons cannot give the full dose so close under the skin; an optimiser that tried would burn what lies behind."""


@dataclass(frozen=True, eq=False)
class TreatedVolume:
    """Masks are on the medium's grid."""

    target: Structure
    medium: Medium
    mask: BoolArray
    """The target and its margin, as far as they can be treated."""
    treatable: BoolArray
    has_margin: bool
    is_whole: bool
    """All of the target can be treated."""
    notes: tuple[str, ...]

    @cached_property
    def image(self) -> sitk.Image:
        return image_like(self.mask.astype(np.float32), self.medium.grid)

    @cached_property
    def points_mm(self) -> FloatArray:
        return points_filling(self.mask, self.medium.grid)

    @cached_property
    def overridden_medium(self) -> Medium:
        """With muscle wherever the target is lighter than that. It serves the optimiser, and nothing else."""
        medium, values = self.medium, {name: float(converted(MUSCLE_G_PER_CM3, "mass_density", name)) for name in WORDS}
        is_lighter = sitk.GetArrayViewFromImage(medium.mass_density) < MUSCLE_G_PER_CM3
        filled = structure_mask(self.target, medium.grid) & medium.body & is_lighter
        if not filled.any():
            return medium
        muscle, box = Material("muscle", values, int(tissue_indices(MUSCLE_G_PER_CM3))), bounding_box(filled)
        inserts = (Insert(muscle, box, filled[box] * np.uint8(255)), *medium.matter.inserts)
        return replace(medium, matter=replace(medium.matter, inserts=inserts))

    @property
    def centre_mm(self) -> tuple[float, ...]:
        return tuple(((self.points_mm.min(axis=0) + self.points_mm.max(axis=0)) / 2).round(1).tolist())


def points_filling(mask: BoolArray, grid: sitk.Image) -> FloatArray:
    """Voxel centres of the mask, about `POINT_SPACING_MM` apart."""
    indices = np.argwhere(mask)
    strides = np.maximum(np.rint(POINT_SPACING_MM / spacing_zyx_mm(grid)), 1)
    kept = ((indices - indices[len(indices) // 2]) % strides == 0).all(axis=1)
    return transform_points(index_to_patient(grid), indices[kept, ::-1])


def treated_volume(target: Structure, medium: Medium, settings: PlanSettings) -> TreatedVolume:
    whole, spacing_mm, margin_mm = structure_mask(target, medium.grid), spacing_zyx_mm(medium.grid), settings.margin_mm
    mask = whole & medium.body
    if mask.sum() <= whole.sum() / 2:
        raise InputError(
            f'Target "{target.name}" lies mostly or wholly outside the body in the {medium.name}. '
            "Check that the structures were drawn on this CT."
        )
    _require_plannable_size(target, mask, medium.grid)
    box = bounding_box(mask, [math.ceil((margin_mm + BUILD_UP_MM) / mm) + 2 for mm in spacing_mm])
    treatable, untreatable = medium.body, "outside the body"
    if settings.modality == "photon" and not medium.body[box].all():
        treatable, untreatable = medium.body.copy(), f"outside the body or within {BUILD_UP_MM:g} mm of the skin"
        treatable[box] = ndimage.distance_transform_edt(medium.body[box], spacing_mm) > BUILD_UP_MM
        mask &= treatable
        if not mask.any():
            raise InputError(f'Target "{target.name}" lies {untreatable}, where photons give little dose. Use protons.')
    left_percent = 100 * (1 - mask.sum() / whole.sum())
    note = f"{left_percent:.0f}% of the target lies {untreatable} and is not planned for."
    # Distances are between voxel centres. A margin of half a slice or more must take in the next slice.
    steps_mm = margin_mm / np.maximum(np.rint(margin_mm / spacing_mm), 0.5) if margin_mm else spacing_mm
    mask[box] = (ndimage.distance_transform_edt(~mask[box], steps_mm) <= margin_mm + 1e-6) & treatable[box]
    notes = (note,) if left_percent >= 2 else ()
    return TreatedVolume(target, medium, mask, treatable, margin_mm > 0, left_percent == 0, notes)


def _require_plannable_size(target: Structure, mask: BoolArray, grid: sitk.Image) -> None:
    volume_cc = mask.sum() * voxel_volume_cc(grid)
    length_mm = max((s.stop - s.start) * mm for s, mm in zip(bounding_box(mask), spacing_zyx_mm(grid), strict=True))
    if volume_cc > LARGEST_TARGET_CC or length_mm > LONGEST_TARGET_MM:
        raise InputError(
            f'Target "{target.name}" holds {volume_cc:.0f} cc and is {length_mm:.0f} mm long; the limits are '
            f"{LARGEST_TARGET_CC:.0f} cc and {LONGEST_TARGET_MM:.0f} mm. Choose a smaller target."
        )
