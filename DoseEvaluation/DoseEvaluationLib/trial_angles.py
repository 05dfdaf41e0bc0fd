"""Beams for a test plan that cross as little as possible of what was filled from the reference CT."""

import numpy as np

from DoseEvaluationLib.beam_angles import TRACED_POINTS, Survey
from DoseEvaluationLib.beam_choice import beam_geometries, best_beams
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseEvaluationLib.spot_placement import reach_for
from DoseEvaluationLib.treated_volume import points_filling
from DoseReadyLib.images import image_like
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.ray_tracing import path_integrals
from DoseReadyLib.structures import Structure, StructureSet

TOLERATED_PERCENTS = (0.5, 3.0, 6.0, 8.0, 10.0, 15.0, 20.0, 30.0, 50.0, 100.0)
"""Beams are chosen among those under the first of these that leaves enough."""
ENOUGH_PHOTON_BEAMS = 3


def least_filled_angles(
    anatomy: SharedAnatomy, target: Structure, settings: PlanSettings, structures: StructureSet | None
) -> tuple[float, ...]:
    """The planner's best gantry angles among those that cross least filled tissue. Empty if too few are open."""
    ct = anatomy.reference
    medium = medium_of(ct, anatomy.body_for_planning(), settings.dose, structures=structures)
    if not (inside := structure_mask(target, ct) & medium.body).any():
        return ()
    points_mm = points_filling(inside, ct)
    points_mm = np.vstack([points_mm + settings.margin_mm * way for way in (*np.eye(3), *-np.eye(3))])
    isocentre_mm = tuple(((points_mm.min(axis=0) + points_mm.max(axis=0)) / 2).tolist())
    images = [image_like(mask.astype(np.float32), ct) for mask in (medium.body & anatomy.filled, medium.body)]
    survey, sample_mm = Survey(medium, reach_for(settings)), np.random.default_rng(0).choice(points_mm, TRACED_POINTS)
    options = []
    for geometry in beam_geometries(isocentre_mm, provenance_of(ct).patient_position, settings):
        back_mm = -geometry.beam_to_patient()[:3, 2] * np.linalg.norm(np.ptp(medium.corners_mm, axis=0))
        steps_mm = np.tile(back_mm, (len(sample_mm), 1))
        filled_mm, whole_mm = (path_integrals(i, sample_mm, steps_mm, 2, medium.device)[1].sum() for i in images)
        options.append((survey.approach(geometry, points_mm), min(100 * filled_mm / max(whole_mm, 1e-6), 100.0)))
    enough = settings.beams or min(settings.beam_count, ENOUGH_PHOTON_BEAMS)
    for most_percent in TOLERATED_PERCENTS:
        chosen = best_beams([option for option, percent in options if percent <= most_percent], settings)
        if len(chosen) >= enough:
            return tuple(approach.geometry.gantry_deg for approach in chosen)
    return ()
