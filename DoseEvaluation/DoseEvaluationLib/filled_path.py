"""How much of a beam's way through the patient lies in tissue that was filled from the reference CT."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.beam_angles import CANDIDATE_ANGLES_DEG, TRACED_POINTS, Approach, Survey, best_approaches
from DoseEvaluationLib.engines.bragg_curve import distal_range_mm
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.engines.pencil_beam import SKIN_WATER_MM
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, fan_for, trace
from DoseEvaluationLib.ion_plan import IonBeam
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import points_filling
from DoseEvaluationLib.proton_range import BONE_PATH_MM, FIELD_MARGIN_MM, RAY_SPACING_MM
from DoseEvaluationLib.range_comparison import BeamRange
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.images import image_like
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.ray_tracing import path_integrals
from DoseReadyLib.structures import Structure

TOLERATED_PERCENTS = (0.5, 3.0, 6.0, 8.0, 10.0, 15.0, 20.0, 30.0, 50.0, 100.0)
"""Beams are chosen among those under the first of these that leaves enough."""


def filled_percent(beam: IonBeam, reference: Medium, filled: BoolArray) -> float:
    """Of the distance that the beam's protons travel in the reference's body until they stop."""
    fan = fan_for(beam, reference.corners_mm, COARSEST_RAYS_MM, FIELD_MARGIN_MM)
    traced = trace(beam, fan, reference)
    ranges_mm = [distal_range_mm(curve.depths_mm, curve.total_mev_per_mm) for curve in traced.spots.curves]
    last_planes = np.array([(traced.water_mm[1:] < range_mm).sum(axis=0) for range_mm in ranges_mm])
    protons = np.moveaxis(traced.fluence, -1, 0)
    filled_mm, whole_mm = (
        float((np.take_along_axis(fan.integrals(image, reference.device), last_planes, 0) * protons).sum())
        for image in _filled_and_whole(reference, filled)
    )
    return 100 * filled_mm / whole_mm if whole_mm else 100.0


def behind_bone_of(found: BeamRange, beam: IonBeam, reference: Medium, test: Medium) -> BeamRange:
    """With only those rays behind bone that cross `reference.bone`, of which the caller has taken some away."""
    fan = fan_for(beam, np.vstack([reference.corners_mm, test.corners_mm]), RAY_SPACING_MM, FIELD_MARGIN_MM)
    skin_mm = fan.depths_mm[(fan.integrals(reference.stopping_power, reference.device) > SKIN_WATER_MM).argmax(axis=0)]
    is_reached = fan.depths_mm[:, None, None] <= skin_mm + found.reference_r80_mm / fan.obliquity
    bone_mm = fan.integrals(image_like(reference.bone, reference.stopping_power), reference.device)
    return replace(found, crosses_bone=found.crosses_bone & ((bone_mm * is_reached).max(axis=0) >= BONE_PATH_MM))


def matched_percent(target: Structure, anatomy: SharedAnatomy) -> float:
    """The share of the target that matching the outline or gas put into the test CT."""
    added = anatomy.filled & ~anatomy.unseen
    if added.any() and (inside := structure_mask(target, anatomy.reference)).any():
        return 100 * float(added[inside].mean())
    return 0.0


def least_filled_angles(anatomy: SharedAnatomy, target: Structure, settings: PlanSettings) -> tuple[float, ...]:
    """The planner's best gantry angles among those that cross least filled tissue. Empty if too few are open."""
    medium = medium_of(anatomy.reference, anatomy.body_for_planning(), settings.dose)
    if not (inside := structure_mask(target, anatomy.reference) & medium.body).any():
        return ()
    points_mm = points_filling(inside, anatomy.reference)
    points_mm = np.vstack([points_mm + settings.margin_mm * way for way in (*np.eye(3), *-np.eye(3))])
    isocentre_mm = tuple(((points_mm.min(axis=0) + points_mm.max(axis=0)) / 2).tolist())
    position = provenance_of(anatomy.reference).patient_position
    survey, images = Survey(medium), _filled_and_whole(medium, anatomy.filled)
    sample_mm = np.random.default_rng(0).choice(points_mm, TRACED_POINTS)
    options: list[tuple[Approach, float]] = []
    for angle_deg in CANDIDATE_ANGLES_DEG:
        geometry = BeamGeometry(isocentre_mm, angle_deg, 0.0, position if position in PATIENT_POSITIONS else "HFS")
        options.append((survey.approach(geometry, points_mm), _estimated_percent(geometry, sample_mm, images, medium)))
    for most_percent in TOLERATED_PERCENTS:
        chosen = best_approaches(
            [option for option, percent in options if percent <= most_percent], settings.beam_count
        )
        if len(chosen) == settings.beam_count:
            return tuple(approach.geometry.gantry_deg for approach in chosen)
    return ()


def _filled_and_whole(reference: Medium, filled: BoolArray) -> list[sitk.Image]:
    masks = (reference.body & filled, reference.body)
    return [image_like(mask.astype(np.float32), reference.stopping_power) for mask in masks]


def _estimated_percent(geometry: BeamGeometry, points_mm: FloatArray, images: list[sitk.Image], body: Medium) -> float:
    back_mm = -geometry.beam_to_patient()[:3, 2] * np.linalg.norm(np.ptp(body.corners_mm, axis=0))
    steps_mm = np.tile(back_mm, (len(points_mm), 1))
    filled_mm, whole_mm = (path_integrals(image, points_mm, steps_mm, 2, body.device)[1].sum() for image in images)
    return min(100 * float(filled_mm) / max(float(whole_mm), 1e-6), 100.0)
