"""A few figures of an input that differ between contrasts and sites, or show metal, but not between patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import bounding_box
from DoseReadyLib.provenance import provenance_of
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr

Traits = dict[str, float]
"""By name. One that cannot be measured is missing. That of a later image than the first ends in its number: ":2"."""

STEPS_ZYX_MM = (4.0, 2.0, 2.0)
UNDER_SKIN_MM, SHELL_MM, DEEP_MM = (2.0, 8.0), (4.0, 16.0), 20.0
DARK, VOID = 0.55 * DARKER_TISSUE, 0.35 * DARKER_TISSUE
PILE_UP = 1.4
"""Metal empties a region and piles its signal up beside it, this far above all other tissue. Gas only empties."""
POCKET_MM, RIM_MM = 5.0, 8.0
FLUID, POOL_MM = 1.08, 14.0
"""In a T2 image urine is at least this far above the brightest fat near the skin, in a pool wider than any marrow."""
CONE_BEAM_BONE, CONE_BEAM_METAL = 3.7, 7.9
CUT_FACE_MM2 = 400.0
LIMB_CM2 = 400.0
"""An adult's trunk has a larger cross-section."""
LEAST_VOXELS = 30


def traits_of(mr: PreparedMr) -> Traits:
    steps = np.maximum(np.rint(np.divide(STEPS_ZYX_MM, mr.spacing_zyx_mm)), 1).astype(int)
    some = tuple(slice(None, None, step) for step in steps)
    spacing, body, blank = mr.spacing_zyx_mm * steps, mr.body[some], mr.unscanned[some]
    if not body.any():
        return {}
    signal, voxel_cc = _thinned(mr.anatomy, steps), spacing.prod() / 1000
    depth_mm = np.array([_depth_mm(plane, spacing[1:]) for plane in body | blank]) * body
    skin_mm = 1.01 * spacing[1:].max()  # The outermost voxel is partly air.
    under_skin, shell = (
        (depth_mm > max(low, skin_mm)) & (depth_mm <= high + max(skin_mm - low, 0))
        for low, high in (UNDER_SKIN_MM, SHELL_MM)
    )
    deep = depth_mm > DEEP_MM
    found: dict[str, Any] = {"section_cm2": _section_cm2(body, spacing)}
    if deep.sum() >= LEAST_VOXELS:
        found["deep_dark_share"] = np.mean(signal[deep] < DARK)
    if shell.sum() >= LEAST_VOXELS:
        found["shell_bone_share"] = np.mean(signal[shell] > CONE_BEAM_BONE if mr.is_cone_beam else signal[shell] < DARK)
    if mr.is_cone_beam:
        found["metal_cc"] = np.sum(mr.anatomy[some][deep] > CONE_BEAM_METAL) * voxel_cc
    else:
        # Preparation stretches bright signal. This is as it was scanned, with the darker tissue at 1.
        stretch = ((mr.tissue_ratio or BRIGHTER_TISSUE) - 1) / (BRIGHTER_TISSUE - DARKER_TISSUE)
        scanned = 1 + (signal - DARKER_TISSUE) * stretch
        found |= _voids(signal, scanned, body, depth_mm > SHELL_MM[0], spacing)
        found["fluid_cc"] = _bright_pools(scanned, body, deep, spacing).sum() * voxel_cc
        if found["section_cm2"] < LIMB_CM2:
            dark_voxels = np.sum((signal < VOID) & (depth_mm > UNDER_SKIN_MM[1]), axis=(1, 2))[body.any(axis=(1, 2))]
            found["cortex_cm2"] = np.percentile(dark_voxels, 75) * spacing[1] * spacing[2] / 100
        found |= {"tissue_ratio": mr.tissue_ratio} if mr.tissue_ratio else {}
        if min(under_skin.sum(), (tissue := deep & (signal > DARK)).sum()) >= LEAST_VOXELS:
            for number, contrast in enumerate(mr.contrasts):
                values = signal if contrast is mr.anatomy else _thinned(contrast, steps)
                fat, inner = np.percentile(values[under_skin], 70), np.percentile(values[tissue], 35)
                found[numbered("fat_ratio", number)] = (max(float(fat), 0) + 0.1) / (max(float(inner), 0) + 0.1)
    return {name: round(float(value), 4) for name, value in found.items()}


def technique_of(scans: Sequence[sitk.Image]) -> Traits:
    """What DICOM said of each. A sequence that states its timing but no inversion time has none."""
    found: Traits = {}
    for position, scan in enumerate(scans):
        stated = provenance_of(scan).technique
        implied = {"inversion_time_ms": 0.0} if "repetition_time_ms" in stated else {}
        found |= {numbered(name, position): value for name, value in (implied | stated).items()}
    return found


def numbered(name: str, position: int) -> str:
    return f"{name}:{position + 1}" if position else name


def cut_sides(mr: PreparedMr) -> list[str]:
    """Where the image's edge cuts the body."""
    slice_mm, row_mm, column_mm = mr.spacing_zyx_mm
    faces = {
        "right": mr.body[:, :, 0].sum() * row_mm,
        "left": mr.body[:, :, -1].sum() * row_mm,
        "anterior": mr.body[:, 0].sum() * column_mm,
        "posterior": mr.body[:, -1].sum() * column_mm,
    }
    return [side for side, length_mm in faces.items() if length_mm * slice_mm > CUT_FACE_MM2]


def is_cropped(mr: PreparedMr) -> bool:
    """Whether the body goes on sideways, beyond the image or beyond its data."""
    slice_mm, row_mm, _ = mr.spacing_zyx_mm
    beside = mr.unscanned.any() and (morphology.grown(mr.unscanned, (0, 1, 1)) & mr.body).sum()
    return bool(cut_sides(mr) or beside * row_mm * slice_mm > CUT_FACE_MM2)


def _thinned(values: FloatArray, steps: FloatArray) -> FloatArray:
    return ndimage.uniform_filter(values[:: steps[0]], (1, *steps[1:]))[:, :: steps[1], :: steps[2]]


def _depth_mm(body: BoolArray, spacing_mm: FloatArray) -> FloatArray:
    return np.full(body.shape, 2 * DEEP_MM) if body.all() else ndimage.distance_transform_edt(body, spacing_mm)


def _section_cm2(body: BoolArray, spacing: FloatArray) -> float:
    """Of the largest part in each slice, so that a second leg does not count."""
    labels, _ = morphology.label_in_plane(body)
    largest = [np.bincount(plane[plane > 0]).max() for plane in labels if plane.any()]
    return float(np.percentile(largest, 75) * spacing[1] * spacing[2] / 100)


def _bright_pools(scanned: FloatArray, body: BoolArray, deep: BoolArray, spacing: FloatArray) -> BoolArray:
    outer = body & ~deep
    if not outer.any():
        return outer
    is_bright = deep & (ndimage.uniform_filter(scanned, (1, 3, 3)) > FLUID * np.percentile(scanned[outer], 95))
    return ndimage.binary_opening(is_bright, np.ones(np.maximum(np.rint(POOL_MM / spacing), 1).astype(int), bool))


def _voids(signal: FloatArray, scanned: FloatArray, body: BoolArray, inner: BoolArray, spacing: FloatArray) -> Traits:
    """The width of the largest ball without signal, and the volume of piled-up signal beside such pockets."""
    void, radius_mm = inner & (signal < VOID), np.zeros(signal.shape, np.float32)
    if void.any():
        box = bounding_box(void)
        radius_mm[box] = ndimage.distance_transform_edt(np.pad(void[box], 1), spacing)[1:-1, 1:-1, 1:-1]
    near = morphology.grown(radius_mm > POCKET_MM, np.ceil((POCKET_MM + RIM_MM) / spacing).astype(int).tolist())
    brightest = np.percentile(scanned[body & ~near], 99.5) if (body & ~near).any() else np.inf
    pile_up = near & inner & (scanned > PILE_UP * brightest)
    return {"void_mm": 2 * radius_mm.max(), "pile_up_cc": pile_up.sum() * spacing.prod() / 1000}
