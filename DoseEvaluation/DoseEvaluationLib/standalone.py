"""Planning on its own, outside an evaluation: the target and body come from a structure set."""

import dataclasses

import SimpleITK as sitk

from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import make_plan
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.structures import Structure, StructureSet


@dataclasses.dataclass(frozen=True)
class MadePlan:
    plan: IonPlan
    target: str
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        return f'{self.plan.prescription_gy:g} Gy (RBE) to "{self.target}" in {self.plan.fractions} fractions'


def plan_for(ct: sitk.Image, structures: StructureSet | None, settings: PlanSettings) -> MadePlan:
    """For the structure that `settings.target` names, or the only one; without structures, for a sphere in the body."""
    target = _named_target(structures, settings.target)
    body = external_body(structures, ct) if structures else None
    body = ct_body(ct) if body is None else body
    notes = ["This is an unapproved test plan for research, on a generic machine."]
    if target is None:
        target = choose_target(ct, body)
        notes.append("No structures were given, so the target is a sphere chosen round the isocentre.")
    structure_set_uid = next(iter(structures.provenance.instance_uids), "") if structures else ""
    plan = dataclasses.replace(make_plan(ct, target, settings, body), structure_set_uid=structure_set_uid)
    return MadePlan(plan, target.name, (*notes, *plan.provenance.notes))


def _named_target(structures: StructureSet | None, name: str) -> Structure | None:
    if structures is None:
        if name:
            raise InputError(f'Target "{name}" needs the structures that hold it. Give --structures.')
        return None
    if not name and len(structures.structures) > 1:
        names = ", ".join(f'"{structure.name}"' for structure in structures.structures)
        raise InputError(f'Structure set "{structures.provenance.source}" holds {names}. Choose one with --target.')
    return structures.named(name) if name else structures.structures[0]
