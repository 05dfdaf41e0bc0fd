"""The plan and target by which corrections are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.evaluation_results import Target
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import plan_and_dose
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.recalculation import CalculatedDose, calculate, dose_grid, recalculate
from DoseEvaluationLib.targets import covered_share, find_target, high_dose_target
from DoseReadyLib import progress
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet

SPHERE_RADIUS_MM = 15.0


@dataclass(frozen=True, eq=False)
class Treatment:
    plan: Plan
    plan_is_ours: bool
    target: Target
    structures: StructureSet | None
    """For their overrides and couch."""
    prescription_gy: float
    settings: DoseSettings
    planned: sitk.Image
    """The dose on the planning CT, whose grid all doses share."""

    def dose_on(self, ct: sitk.Image, body: sitk.Image, role: str, like: DoseRecord | None) -> CalculatedDose:
        medium = medium_of(ct, body, self.settings, role, self.structures)
        return calculate(self.plan, medium, self.settings, self.planned, like)

    def histogram(self, dose: sitk.Image) -> Dvh:
        target = self.target.structure
        return dose_volume_histograms(dose, StructureSet((target,)))[target.name]


def chosen_target(structures: StructureSet | None, name: str, plan: Plan | None, ct: sitk.Image) -> Target | None:
    """An ITV comes before a PTV, as it alone is meant to be covered in every phase. Refuses what does not fit `ct`."""
    for other, role in ((structures, "structure set"), (plan, "plan")):
        if other:
            require_same_frame(other.provenance, role, provenance_of(ct), "planning CT")
    everything = structures.structures if structures else ()
    itvs = [one for one in everything if one.kind == "ITV" or one.name.upper().startswith("ITV")]
    if len(itvs) == 1 and not name:
        target: Target | None = Target(itvs[0], "the only ITV")
    else:
        target = find_target(structures, name, plan.target_name if plan else "")
    if target:
        with progress.unreported():
            covered_share(target.structure, ct)
    return target


def stated_prescription_gy(plan: Plan | None, given_gy: float | None, settings: PlanSettings) -> float:
    if plan is None:
        return settings.prescription_gy
    if prescription_gy := given_gy or plan.prescription_gy:
        return prescription_gy
    raise InputError(
        f'Plan "{plan.provenance.source}" states no prescription, which gamma is measured against. '
        "Give it with --prescription-gy."
    )


def treatment_for(
    ct: sitk.Image,
    settings: PlanSettings,
    structures: StructureSet | None = None,
    plan: Plan | None = None,
    prescription_gy: float | None = None,
    isocentre_mm: Sequence[float] = (0.0, 0.0, 0.0),
) -> Treatment:
    """Without a plan, one is made on `ct`: for the target, or else for a sphere round `isocentre_mm`."""
    target, body = chosen_target(structures, settings.target, plan, ct), ct_body(ct)
    prescription_gy, is_ours = stated_prescription_gy(plan, prescription_gy, settings), plan is None
    if plan is None:
        target = target or _sphere_target(isocentre_mm)
        plan, planned = plan_and_dose(ct, target.structure, settings, body, structures)
    else:
        planned = recalculate(plan, ct, settings.dose, body, dose_grid(ct, settings.dose, plan), structures)
        target = target or high_dose_target(planned, body)
    if structures:
        # An override of the target is for planning, and would hide the very tumour that the phases show.
        own = target.structure
        structures = replace(
            structures, structures=tuple(replace(s, override=None) if s is own else s for s in structures.structures)
        )
    return Treatment(plan, is_ours, target, structures, prescription_gy, settings.dose, planned)


def _sphere_target(centre_mm: Sequence[float]) -> Target:
    offsets_mm = np.arange(-SPHERE_RADIUS_MM - 1, SPHERE_RADIUS_MM + 2)
    inside = sum(axis**2 for axis in np.ix_(*[offsets_mm] * 3)) <= SPHERE_RADIUS_MM**2
    mask = sitk.GetImageFromArray(np.asarray(inside, np.uint8))
    mask.SetOrigin(np.add(centre_mm, offsets_mm[0]).tolist())
    found_as = f"chosen by DoseReady: a sphere of {2 * SPHERE_RADIUS_MM:g} mm round the scan's isocentre"
    return Target(Structure("Test target", mask=mask, kind="PTV"), found_as, is_ours=True)
