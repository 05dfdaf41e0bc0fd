"""The plan that an evaluation makes when it is given none."""

from contextlib import suppress
from dataclasses import replace

from DoseEvaluationLib.beam_choice import UnreachableTargetError
from DoseEvaluationLib.evaluation_results import Target
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseEvaluationLib.trial_angles import least_filled_angles
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import bounding_box, image_like, mask_of
from DoseReadyLib.structures import Structure, StructureSet


def trial_plan(
    anatomy: SharedAnatomy, target: Target | None, settings: PlanSettings, structures: StructureSet | None = None
) -> tuple[Plan, Target]:
    """On the target if there is one that a beam can reach, and otherwise on one that we choose."""
    unreachable = ""
    if target:
        try:
            return _plan_on(target.structure, anatomy, settings, structures), target
        except UnreachableTargetError:
            unreachable = target.structure.name
    ours = Target(_our_target(anatomy), "chosen by DoseReady", is_ours=True, instead_of=unreachable)
    return _plan_on(ours.structure, anatomy, settings, structures), ours


def _plan_on(
    target: Structure, anatomy: SharedAnatomy, settings: PlanSettings, structures: StructureSet | None
) -> Plan:
    ct, body = anatomy.reference, anatomy.body_for_planning()
    avoids_filling = anatomy.filled.any() and not settings.gantry_angles_deg
    if avoids_filling and (angles_deg := least_filled_angles(anatomy, target, settings, structures)):
        # The planner's own survey is finer, and may find these angles closed.
        with suppress(InputError):
            return quick_plan(ct, target, replace(settings, gantry_angles_deg=angles_deg), body, structures)
    return quick_plan(ct, target, settings, body, structures)


def _our_target(anatomy: SharedAnatomy) -> Structure:
    """In the part that the test CT shows, and if possible behind skin that it shows."""
    ct, body = anatomy.reference, anatomy.body_for_planning()
    if not anatomy.filled.any():
        return choose_target(ct, body)
    shown = image_like(mask_of(body) & ~anatomy.filled, ct)
    box = bounding_box(~anatomy.unseen)[::-1]
    try:
        return choose_target(ct[box], shown[box])
    except InputError:
        return choose_target(ct, shown)
