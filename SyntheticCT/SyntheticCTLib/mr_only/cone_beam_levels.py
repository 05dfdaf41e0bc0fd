"""A cone-beam CT without the faults of its numbers. Edges and the tissue at each place stay its own."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named
from DoseReadyLib.threads import in_threads

SOFT_HU = (-200.0, 200.0)
LIVING_HU = (-120.0, 70.0)
"""From fat to liver. A synthetic CT's soft tissue is believed only within these."""
FAT_HU, LEAN_HU, BETWEEN_HU = -100.0, 48.0, -25.0
USUAL_FAT_HU, USUAL_LEAN_HU = (-120.0, -85.0), (25.0, 65.0)
"""What the median of a patient's fat, and of muscle, brain or liver, can be at 120 kV."""
LEAST_TISSUE_SHARE = 0.1
DARKEST_TISSUE_HU = -800.0
SKIN_MM, CELL_MM = 3.0, 4.0
ROUNDS = ((20.0, np.inf), (12.0, 0.25), (8.0, 0.15), (8.0, 0.12))
"""The blur of the shading in mm, and how far a voxel may lie from the last estimate to count, as a log ratio."""
LEAST_TISSUE_CC, LEAST_CLASS_CC = 20.0, 5.0
BONE_HU, BONE_KNEE_HU, DARK_HU, DARK_KNEE_HU = 250.0, 100.0, -500.0, -200.0
USABLE_SHADING, LOST_MARGIN_MM = (0.7, 1.4), 8.0
"""Of the scan's usual brightness. Beyond these, tissue cannot be told from air or bone."""
GAINS = (0.8, 1.7)
"""Scatter lowers contrast. What lies beyond these is not put down to the scan."""


@dataclass(frozen=True, eq=False)
class Levelled:
    hu: FloatArray
    lost: BoolArray
    """Where the shading is too strong to be undone."""
    figures: dict[str, float]


def levelled(cone_beam: sitk.Image, has_data: BoolArray, guide_hu: FloatArray) -> Levelled:
    """`guide_hu` is the synthetic CT on the scan's grid, with air where it has nothing."""
    spacing_mm, voxel_cc = images.spacing_zyx_mm(cone_beam), images.voxel_volume_cc(cone_beam)
    soft, ratios, offset_hu = _soft_tissue(cone_beam, has_data, guide_hu)
    shading = _smooth_fit(ratios, soft, cone_beam)
    hu = (images.hu_of(cone_beam) + 1000) * np.exp(-shading) - 1000
    low_hu, high_hu = 1000 * np.expm1(np.percentile(shading[soft], (1, 99)))
    figures = {"lowest_shading_hu": float(low_hu), "highest_shading_hu": float(high_hu), "offset_hu": offset_hu}
    low, high = np.log(USABLE_SHADING) + np.median(shading[soft])
    lost = morphology.dilated(has_data & ((shading < low) | (shading > high)), LOST_MARGIN_MM, spacing_mm)
    figures["lost_percent"] = 100 * float(lost[soft].mean())
    # Air round the body is the same in any scan, and would hide what scatter does to lung and gas.
    within = has_data & ~lost & morphology.filled(guide_hu > DARK_HU)
    for name, sign, edge_hu, knee_hu in (("bone", 1, BONE_HU, BONE_KNEE_HU), ("lung", -1, DARK_HU, DARK_KNEE_HU)):
        both = within & (sign * guide_hu > sign * edge_hu) & (sign * hu > sign * knee_hu)
        gain = 1.0
        if both.sum() * voxel_cc >= LEAST_CLASS_CC:
            guide, scan = (np.percentile(sign * (one[both] - knee_hu), 75) for one in (guide_hu, hu))
            gain = float(np.clip(guide / scan, *GAINS))
        hu += sign * (gain - 1) * np.maximum(sign * (hu - knee_hu), 0) * _side(hu, sign)
        figures[f"{name}_gain"] = gain
    return Levelled(np.maximum(hu, images.AIR_HU), lost, figures)


def _soft_tissue(
    cone_beam: sitk.Image, has_data: BoolArray, guide_hu: FloatArray
) -> tuple[BoolArray, FloatArray, float]:
    """Where both show it, the log of the scan's brightness over the guide's there, and the guide's offset in HU."""
    spacing_mm, voxel_cc = images.spacing_zyx_mm(cone_beam), images.voxel_volume_cc(cone_beam)
    smooth_hu, smooth_guide_hu = in_threads(
        lambda one: ndimage.gaussian_filter(one, 1.0 / spacing_mm), (images.hu_of(cone_beam), guide_hu)
    )
    soft = (smooth_guide_hu > SOFT_HU[0]) & (smooth_guide_hu < SOFT_HU[1]) & (smooth_hu > DARKEST_TISSUE_HU)
    soft = morphology.eroded(soft, SKIN_MM, spacing_mm) & has_data
    if soft.sum() * voxel_cc < LEAST_TISSUE_CC:
        raise InputError(
            f"The {named(cone_beam, 'cone-beam CT')} and the synthetic CT share too little soft tissue. "
            "Check that they show the same patient, and that both are in HU."
        )
    offset_hu = _offset_hu(smooth_guide_hu[soft])
    ratios = np.log((smooth_hu[soft] + 1000) / (np.clip(smooth_guide_hu[soft] - offset_hu, *LIVING_HU) + 1000))
    return soft, ratios, offset_hu


def _offset_hu(soft_hu: FloatArray) -> float:
    """How far a synthetic CT's soft tissue lies from a living patient's. 0 unless all its tissues err the same way."""
    fat, lean = soft_hu[soft_hu < BETWEEN_HU], soft_hu[soft_hu >= BETWEEN_HU]
    errors_hu = [
        0.0 if low <= (median := float(np.median(tissue))) <= high else median - usual
        for tissue, usual, (low, high) in ((fat, FAT_HU, USUAL_FAT_HU), (lean, LEAN_HU, USUAL_LEAN_HU))
        if tissue.size >= LEAST_TISSUE_SHARE * soft_hu.size
    ]
    # Lean tissue alone at 0 HU may be meant: a phantom, or a body filled with water.
    is_too_low = len(errors_hu) == 2 and max(errors_hu) < 0
    return float(np.mean(errors_hu)) if min(errors_hu) > 0 or is_too_low else 0.0


def _side(hu: FloatArray, sign: int) -> BoolArray | bool:
    """The skin's partial volume is left alone, so that the outline does not move."""
    return sign > 0 or morphology.filled(hu > DARK_KNEE_HU)


def _smooth_fit(ratios: FloatArray, soft: BoolArray, grid: sitk.Image) -> FloatArray:
    """A local mean that leaves out what differs too much to be shading, and goes on smoothly where nothing counts."""
    cells = images.grid_with_spacing(grid, CELL_MM)
    to_cell = images.patient_to_index(cells) @ images.index_to_patient(grid)
    shape = cells.GetSize()[::-1]

    def cells_in(z: int) -> IntArray:
        voxels = np.argwhere(soft[z : z + 1])[:, ::-1] + (0, 0, z)
        indices = np.rint(images.transform_points(to_cell, voxels)).astype(int)[:, ::-1]
        return np.ravel_multi_index(tuple(indices.T), shape, mode="clip")

    cell_of = np.concatenate([cells_in(z) for z in range(len(soft))])
    fit = np.full(shape, np.median(ratios))
    for blur_mm, tolerance in progress.each(ROUNDS):
        misses = ratios - fit.ravel()[cell_of]
        kept = np.abs(misses) < tolerance
        total, count = (
            ndimage.gaussian_filter(
                np.bincount(cell_of, one, fit.size).reshape(shape), blur_mm / CELL_MM, mode="constant"
            )
            for one in (misses * kept, kept)
        )
        fit += total / (count + 1e-3 * count.max())
    return images.regridded(fit.astype(np.float32), cells, grid)
