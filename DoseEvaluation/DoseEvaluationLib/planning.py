"""A test plan for a case that has none: each beam alone gives the target a uniform dose."""

import math

import numpy as np
import SimpleITK as sitk
from pydicom.uid import generate_uid
from scipy import ndimage

from DoseEvaluationLib.beam_angles import CANDIDATE_ANGLES_DEG, CLEARANCES_MM, Approach, Survey, best_approaches
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, MOST_CUT_PERCENT, fan_for, trace
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.spot_placement import uniform_beam
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    bounding_box,
    image_like,
    index_to_patient,
    spacing_zyx_mm,
    transform_points,
    voxel_volume_cc,
)
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure
from DoseReadyLib.threads import one_blas_thread

LARGEST_TARGET_CC, LONGEST_TARGET_MM = 5000.0, 400.0
MOST_BEAMS = 8
POINT_SPACING_MM = 3.0
SOME_BONE_PERCENT = 5.0


class UnreachableTargetError(InputError):
    """No gantry angle is open to the whole target. A smaller target, such as a test target, may still be reached."""


@one_blas_thread()
def make_plan(ct: sitk.Image, target: Structure, settings: PlanSettings, body: sitk.Image | None = None) -> IonPlan:
    if len(settings.gantry_angles_deg) > MOST_BEAMS:
        raise InputError(f"{len(settings.gantry_angles_deg)} gantry angles were given. Give at most {MOST_BEAMS}.")
    known = provenance_of(ct)
    position = known.patient_position if known.patient_position in PATIENT_POSITIONS else "HFS"
    with progress.stage("Choosing beams", 0.0, 0.25):
        medium = medium_of(ct, body, settings.dose)
        mask, notes = _treated_mask(target, medium, settings.margin_mm)
        points_mm = points_filling(mask, ct)
        isocentre_mm = tuple(((points_mm.min(axis=0) + points_mm.max(axis=0)) / 2).round(1).tolist())
        survey = Survey(medium)
        angles_deg = [angle % 360 for angle in settings.gantry_angles_deg] or CANDIDATE_ANGLES_DEG
        approaches = [survey.approach(BeamGeometry(isocentre_mm, a, 0.0, position), points_mm) for a in angles_deg]
        chosen = _chosen(approaches, settings, target, medium)
    beams, mask_image = [], image_like(mask.astype(np.float32), ct)
    dose_gy = settings.prescription_gy / settings.fractions / len(chosen)
    with progress.stage("Optimising spot weights", 0.25, 1.0):
        for number, approach in enumerate(progress.each(chosen), 1):
            beam = uniform_beam(f"Beam {number}", approach.geometry, medium, mask_image, points_mm, dose_gy)
            # The very check that a recalculation makes, so that no plan is made that it would refuse.
            trace(beam, fan_for(beam, medium.corners_mm, COARSEST_RAYS_MM), medium)
            beams.append(beam)
    provenance = known.derived(
        modality="RTPLAN", plan_uid=generate_uid(), patient_position=position, notes=(*notes, *_notes_on(chosen))
    )
    return IonPlan(tuple(beams), settings.fractions, settings.prescription_gy, target.name, "NP", provenance)


def points_filling(mask: BoolArray, grid: sitk.Image) -> FloatArray:
    """Voxel centres of the mask, about `POINT_SPACING_MM` apart."""
    indices = np.argwhere(mask)
    strides = np.maximum(np.rint(POINT_SPACING_MM / spacing_zyx_mm(grid)), 1)
    kept = ((indices - indices[len(indices) // 2]) % strides == 0).all(axis=1)
    return transform_points(index_to_patient(grid), indices[kept, ::-1])


def _treated_mask(target: Structure, medium: Medium, margin_mm: float) -> tuple[BoolArray, list[str]]:
    """The target and its margin, as far as they lie in the body."""
    grid = medium.stopping_power
    whole = structure_mask(target, grid)
    mask = whole & medium.body
    if mask.sum() <= whole.sum() / 2:
        raise InputError(
            f'Target "{target.name}" lies mostly or wholly outside the body in the {medium.name}. '
            "Check that the structures were drawn on this CT."
        )
    spacing_mm, box = spacing_zyx_mm(grid), bounding_box(mask)
    volume_cc = mask.sum() * voxel_volume_cc(grid)
    length_mm = max((side.stop - side.start) * mm for side, mm in zip(box, spacing_mm, strict=True))
    if volume_cc > LARGEST_TARGET_CC or length_mm > LONGEST_TARGET_MM:
        raise InputError(
            f'Target "{target.name}" holds {volume_cc:.0f} cc and is {length_mm:.0f} mm long; the limits are '
            f"{LARGEST_TARGET_CC:.0f} cc and {LONGEST_TARGET_MM:.0f} mm. Choose a smaller target."
        )
    outside_percent = 100 * (1 - mask.sum() / whole.sum())
    notes = [f"{outside_percent:.0f}% of the target lies outside the body and is not planned for."]
    pads = [math.ceil(margin_mm / mm) + 1 for mm in spacing_mm]
    box = tuple(slice(max(side.start - pad, 0), side.stop + pad) for side, pad in zip(box, pads, strict=True))
    # Distances are between voxel centres. A margin of half a slice or more must take in the next slice.
    steps_mm = margin_mm / np.maximum(np.rint(margin_mm / spacing_mm), 0.5) if margin_mm else spacing_mm
    mask[box] = (ndimage.distance_transform_edt(~mask[box], steps_mm) <= margin_mm + 1e-6) & medium.body[box]
    return mask, notes if outside_percent >= 2 else []


def _chosen(approaches: list[Approach], settings: PlanSettings, target: Structure, medium: Medium) -> list[Approach]:
    if settings.gantry_angles_deg:
        if cut := [f"{a.geometry.gantry_deg:g}°" for a in approaches if a.cut_percent > 2 * MOST_CUT_PERCENT]:
            raise InputError(
                f"The edge of the {medium.name} cuts the body where a beam from gantry {' or '.join(cut)} would enter, "
                "so the tissue in front of it is unknown. Choose other angles, or leave them out to have them chosen."
            )
        return approaches
    chosen = best_approaches(approaches, settings.beam_count)
    if not chosen:
        raise UnreachableTargetError(
            f'No beam can reach all of target "{target.name}": from every gantry angle, the edge of the {medium.name} '
            "cuts the body on the way in, or the target is too deep. Use an image that shows more of the skin, or "
            "leave out the structures to have a test target chosen."
        )
    if len(chosen) < settings.beam_count:
        raise InputError(
            f'Target "{target.name}" is open to {len(chosen)} of the {settings.beam_count} beams asked for: from other '
            f"angles, the edge of the {medium.name} cuts the body, or the target is too deep. Ask for fewer beams."
        )
    return chosen


def _notes_on(chosen: list[Approach]) -> list[str]:
    notes = [
        f"The skin is close to the image's edge where the beam from gantry {a.geometry.gantry_deg:g}° enters, so a CT "
        "with a larger outline may be refused."
        for a in chosen
        if a.clearance_mm < CLEARANCES_MM[1]
    ]
    if all(approach.bone_percent < SOME_BONE_PERCENT for approach in chosen):
        notes.append("No beam crosses much bone on its way to the target, so the plan says little about a CT's bone.")
    return notes
