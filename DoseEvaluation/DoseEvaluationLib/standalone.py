"""Planning on its own, outside an evaluation: the target, organs and body come from a structure set."""

from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.dvh import dose_volume_histograms, dvh_notes
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.goals import GoalResult, check_goals
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.optimisation.aims import aims_of
from DoseEvaluationLib.plan_settings import ErrorSettings, PlanSettings
from DoseEvaluationLib.plan_summary import plan_summary
from DoseEvaluationLib.planning import plan_and_dose
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.targets import required_target
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib import progress
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import StructureSet

LEAST_D95_PERCENT, MOST_D2_PERCENT = 95.0, 110.0


@dataclass(frozen=True, eq=False)
class MadePlan:
    plan: Plan
    dose: sitk.Image
    """As `recalculate` gives it. The histograms and goals are measured on it."""
    histograms: dict[str, Dvh]
    """Of the target, and of the structures that were spared or have goals."""
    goals: tuple[GoalResult, ...]
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        plan, unit = self.plan, "Gy (RBE)" if isinstance(self.plan, IonPlan) else "Gy"
        met = sum(goal.outcome == "pass" for goal in self.goals)
        goals = f", meeting {met} of {len(self.goals)} goals" if self.goals else ""
        return f'{plan.prescription_gy:g} {unit} to "{plan.target_name}" in {plan.fractions} fractions{goals}'

    def summary(self) -> dict[str, Any]:
        values = plan_summary(self.plan)
        for number, figures in enumerate(values["beams"]):
            beam = self.plan.beams[number]
            figures["isocentre_mm"] = beam.geometry.isocentre_mm
            if isinstance(beam, IonBeam):
                figures["range_shifter_mm"] = beam.shifter_water_mm
        return values | {
            "target": self.plan.target_name,
            "structures": {name: dvh.summary() for name, dvh in self.histograms.items()},
            "goals": [goal.summary() for goal in self.goals],
        }


def plan_for(ct: sitk.Image, structures: StructureSet | None, settings: PlanSettings) -> MadePlan:
    """For the target among the structures; without structures, for a sphere in the body."""
    if settings.errors != ErrorSettings() and not settings.robust:
        raise InputError("A set-up or range error is given, but the plan is not to be robust. Add --robust.")
    target = required_target(structures, settings.target)
    body = external_body(structures, ct) if structures else None
    body = ct_body(ct) if body is None else body
    notes = ["This is an unapproved test plan for research."]
    if target is None:
        target = choose_target(ct, body)
        notes.append("No structures were given, so the target is a sphere chosen round the isocentre.")
    aims = aims_of(settings, target, structures)
    with progress.stage("", 0.0, 0.97):
        plan, dose = plan_and_dose(ct, target, settings, body, structures)
    with progress.stage("Checking the goals", 0.97, 1.0):
        histograms = dose_volume_histograms(dose, StructureSet((target, *aims.organs)), settings.prescription_gy)
    notes += [*_unevenness(histograms[target.name], settings), *dvh_notes(histograms), *provenance_of(dose).notes]
    notes += [*provenance_of(ct).notes, *(structures.provenance.notes if structures else ())]
    return MadePlan(plan, dose, histograms, check_goals(aims.goals, histograms), tuple(dict.fromkeys(notes)))


def _unevenness(dvh: Dvh, settings: PlanSettings) -> list[str]:
    d95, d2 = (100 * (dvh.dose_at_percent(x) or 0) / settings.prescription_gy for x in (95, 2))
    if d95 >= LEAST_D95_PERCENT and d2 <= MOST_D2_PERCENT:
        return []
    return [
        f"The target's dose is uneven: D95 is {d95:.0f}% and D2 {d2:.0f}% of the prescription. More beams or looser "
        "goals may help."
    ]
