"""Aligns a CT to its MR, for training and as the reference for scoring. No synthetic CT takes part in it."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.special import entr

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_patient
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.registration.ct_to_ct import register_cts
from DoseReadyLib.registration.deformable import Deformation
from DoseReadyLib.registration.samples import NoSharedRegionError
from DoseReadyLib.registration.sequence import AIR_MARGIN_MM, BONE_HU, register, scaled
from DoseReadyLib.registration.starts import body_points_mm, centring_shifts_mm
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr, prepare
from SyntheticCTLib.settings import AlignmentSettings

CT_SCALE = ((-1000, -130, 100, 400, 1400), (0.0, 0.36, 0.7, 0.82, 1.0))
"""From HU to the metric's scale. Most of it goes to fat and muscle, whose borders both images show."""
MR_SCALE = ((0.0, DARKER_TISSUE, BRIGHTER_TISSUE, BRIGHTER_TISSUE + 1.5), (0.2, 0.5, 0.87, 1.0))
"""Air outside the body is 0, apart from bone, which is as dark."""
SKIN_MM = 2.0
MIN_BODY_DICE = 0.8
MIN_TISSUE_MATCH = 0.12
GOOD_TISSUE_MATCH = 0.35
"""Real T1 pairs reach 0.43 or more after deformation, and most pairs of two different patients less than this."""
TISSUE_BORDERS_HU = (-400, -30, BONE_HU)


@dataclass(frozen=True)
class Alignment:
    ct: sitk.Image
    """Without its couch, on the MR's grid. `NO_DATA_HU` where either image has no data."""
    mask: sitk.Image
    """The MR's body where both images have data: the voxels to train on and to score."""
    transform: sitk.Transform
    """From MR points to points of the original CT."""
    body_dice: float
    tissue_match: float
    """How much of the CT's division into gas, fat, soft tissue and bone the MR's signal explains, from 0 to 1."""
    shift_mm: float
    """How far the body's voxels were moved, on average."""
    min_jacobian: float
    bone_strain_percent: float

    def summary(self) -> dict[str, float]:
        names = ("body_dice", "tissue_match", "shift_mm", "min_jacobian", "bone_strain_percent")
        return {name: round(getattr(self, name), 4) for name in names}


def align(mr: sitk.Image, ct: sitk.Image, settings: AlignmentSettings) -> Alignment:
    with progress.stage("Preparing the MR", 0.0, 0.15):
        prepared = prepare([mr], settings.preparation)
    with progress.stage("Aligning the CT to the MR", 0.15, 1.0):
        return align_prepared(prepared, ct, settings, mr)


def align_prepared(mr: PreparedMr, ct: sitk.Image, settings: AlignmentSettings, grid: sitk.Image) -> Alignment:
    """`grid` has the MR's voxels, in the order that the result should have."""
    require_same_patient(provenance_of(mr.grid), "MR", provenance_of(ct), "CT")
    body = ct_body(ct)
    patient = without_couch(ct, body)
    found = _register(mr, patient, body, settings)
    in_ct = images.resample_mask(images.image_like(~no_data(ct), ct), mr.grid, found.transform)
    has_data = in_ct & ~mr.unscanned
    mask = mr.body & has_data
    moved_body = images.resample_mask(body, mr.grid, found.transform) & has_data
    body_dice = 2 * (mask & moved_body).sum() / max(mask.sum() + moved_body.sum(), 1)
    hu = np.where(has_data, _warped_hu(patient, mr.grid, found.transform), np.float32(NO_DATA_HU))
    tissue_match = _tissue_match(mr, hu, mask)
    if body_dice < MIN_BODY_DICE or tissue_match < MIN_TISSUE_MATCH:
        raise InputError(
            f"The {named(ct, 'CT')} could not be aligned to the {named(mr.grid, 'MR')}: their outlines agree with a "
            f"Dice of {body_dice:.2f} and their tissues by {tissue_match:.2f}, where {MIN_BODY_DICE} and "
            f"{MIN_TISSUE_MATCH} are needed. Check that they show the same patient, or try --start centres."
        )
    how = "rigidly, then deformably with bone kept rigid" if settings.deformable else "rigidly"
    notes = (*provenance_of(ct).notes, f"The reference CT was aligned to the MR {how}, without its couch.")
    if (covered := mask.sum() / mr.body.sum()) < 0.99:
        notes += (f"The CT covers {covered:.0%} of the body in the MR. The rest is marked as holding no data.",)
    if tissue_match < GOOD_TISSUE_MATCH:
        notes += (f"The aligned CT's tissues match the MR's poorly ({tissue_match:.2f}). Look at the two together.",)
    origin, given = provenance_of(mr.grid), provenance_of(ct)
    made = origin.derived(
        modality="CT", notes=notes, is_stopping_power=given.is_stopping_power, technique=given.technique
    )
    return Alignment(
        with_provenance(morphology.stored_like(images.image_like(hu, mr.grid), grid), made),
        with_provenance(morphology.stored_like(images.image_like(mask, mr.grid), grid), origin.derived()),
        found.transform,
        float(body_dice),
        tissue_match,
        _mean_shift_mm(found.transform, mask, mr.grid),
        found.min_jacobian,
        100 * found.rigid_strain,
    )


def _register(mr: PreparedMr, ct: sitk.Image, body: sitk.Image, settings: AlignmentSettings) -> Deformation:
    if mr.is_cone_beam:
        scan = images.image_like(np.where(mr.unscanned, np.float32(images.AIR_HU), images.hu_of(mr.grid)), mr.grid)
        return register_cts(
            with_provenance(scan, provenance_of(mr.grid)),
            ct,
            deformable=settings.deformable,
            fixed_has_data=~morphology.grown(mr.unscanned, (1, 2, 2)),
            control_spacing_mm=settings.control_spacing_mm,
        )
    fixed = images.image_like(scaled(_with_bright_skin(mr), MR_SCALE) * mr.body, mr.grid)
    region = morphology.dilated(mr.body, AIR_MARGIN_MM, mr.spacing_zyx_mm) & ~morphology.grown(mr.unscanned, (2, 4, 4))
    try:
        starts_mm = _start_shifts_mm(mr, ct, body, settings.start)
        spacing_mm = settings.control_spacing_mm if settings.deformable else None
        return register(fixed, region, ct, CT_SCALE, starts_mm, spacing_mm)
    except NoSharedRegionError:
        raise InputError(
            f"The {named(ct, 'CT')} and the {named(mr.grid, 'MR')} do not overlap enough to be aligned. "
            "If they show the same part of one patient, pass --start centres."
        ) from None


def _with_bright_skin(mr: PreparedMr) -> FloatArray:
    """Skin is dark in MR, which would draw the CT's surface in to the fat beneath it."""
    signal, spacing = mr.anatomy.copy(), mr.spacing_zyx_mm
    skin = np.unravel_index(np.flatnonzero(mr.body & ~morphology.eroded(mr.body, SKIN_MM, spacing)), signal.shape)
    window = morphology.window(SKIN_MM, spacing)
    padded = np.pad(signal, [(side // 2,) * 2 for side in window], mode="edge")
    signal[skin] = sliding_window_view(padded, window)[skin].max(axis=(1, 2, 3))
    return signal


def _start_shifts_mm(mr: PreparedMr, ct: sitk.Image, body: sitk.Image, start: str) -> list[FloatArray]:
    frames = {provenance_of(image).frame_of_reference_uid for image in (mr.grid, ct)} - {""}
    if start == "coordinates" or (start == "auto" and len(frames) < 2):
        if not images.coverage(ct, mr.grid).any():
            raise NoSharedRegionError
        if start == "coordinates":
            return [np.zeros(3)]
    searched = centring_shifts_mm(images.image_like(mr.body, mr.grid), body)
    return searched if start == "centres" else [np.zeros(3), *searched]


def _tissue_match(mr: PreparedMr, hu: FloatArray, mask: BoolArray) -> float:
    """Theil's uncertainty coefficient, away from the skin, which any two bodies can be made to share."""
    inside = mask & morphology.eroded(mr.body, 3 * SKIN_MM, mr.spacing_zyx_mm)
    tissues = np.digitize(ndimage.uniform_filter(hu, (1, 3, 3))[inside], TISSUE_BORDERS_HU)
    levels = np.digitize(mr.anatomy[inside], np.linspace(0.25, BRIGHTER_TISSUE + 1, 15))
    joint = np.bincount(16 * tissues + levels, minlength=64).reshape(4, 16) + 1e-9
    of_ct, of_mr, of_both = (entr(part / joint.sum()).sum() for part in (joint.sum(axis=1), joint.sum(axis=0), joint))
    # A phantom of one material leaves nothing to explain.
    return float((of_ct + of_mr - of_both) / of_ct) if of_ct > 0.1 else 1.0


def _warped_hu(ct: sitk.Image, grid: sitk.Image, transform: sitk.Transform) -> FloatArray:
    return images.hu_of(images.resample(ct, grid, images.AIR_HU, transform))


def _mean_shift_mm(transform: sitk.Transform, mask: BoolArray, grid: sitk.Image) -> float:
    points = body_points_mm(mask, grid)
    return float(np.linalg.norm(images.moved_points(transform, points) - points, axis=1).mean())
