"""Is a 4D CT good enough for dose, and does the plan hold while the patient breathes? One plan on every phase."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dvh import dose_volume_histograms, dvh_notes
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.goal_text import parse_goals
from DoseEvaluationLib.goals import check_goals, goals_of
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.phase_figures import CURVE_PERCENTS, DoseFigures
from DoseEvaluationLib.phase_interplay import InterplaySums
from DoseEvaluationLib.phase_motion import Match, Motion, find_motion
from DoseEvaluationLib.phase_pairs import Pair, fixed_names, pair_phases
from DoseEvaluationLib.phase_results import PhaseEvaluation, PhaseResult, listed
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.phase_sums import PhaseSum
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.verdict import target_reservations
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.phases import Phase
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import StructureSet

DEFAULT_GOAL = "D95% >= 95%"
NOTED_INCOMPLETE_SHARE = 0.001
THREE_D_REFERENCE = (
    "The reference is one 3D CT, so breathing counts as a difference. The checks of each phase use the structures as "
    "drawn; the test doses and the goals use them as carried to the phase."
)
EVEN_WEIGHTS = "In the accumulated doses, each phase gets the whole plan and counts equally."
NO_INTERPLAY = "The interplay of the delivery's timing with breathing is not modelled."


def evaluate_phases(
    reference: Sequence[Phase],
    test: Sequence[Phase],
    settings: PhaseSettings,
    *,
    plan: Plan | None = None,
    structures: StructureSet | None = None,
    prescription_gy: float | None = None,
) -> PhaseEvaluation:
    """`reference` has one phase or as many as `test`. Without a plan, one is made on the planning phase.

    `prescription_gy` takes the place of a given plan's own.
    """
    planning, pairs = pair_phases(reference, test, settings, structures is not None)
    is_3d = len(reference) == 1
    fixed_names(structures or StructureSet(()), settings.fixed_structures)
    if (is_3d or settings.own_motion) and settings.evaluation.alike.align == "deformable":
        raise InputError(
            "Deforming each phase to the reference would undo its own motion. Align rigidly or not at all."
        )
    if settings.evaluation.robustness_bands:
        raise InputError("A 4D evaluation draws no robustness bands. Use `doseready evaluate` on one phase for them.")

    share = 2 / (len(pairs) + 2)
    with progress.stage(f"Phase {planning.test.name}", 0.0, share):
        planning_ct = planning.reference.read()
        first = evaluate(
            planning_ct,
            planning.test.read(),
            settings.evaluation,
            plan=plan,
            structures=structures,
            prescription_gy=prescription_gy,
        )
        cycle = _Cycle(planning.reference, planning_ct, first, settings, is_3d)
        if settings.breathing.interplay and len(pairs) == len(test):
            cycle.follow_timing(test, first)
    with progress.stage("", share, 1.0):
        results = {}
        evaluated = {planning: first}
        del first
        for pair in progress.each(sorted(pairs, key=lambda pair: pair is not planning)):
            results[pair] = cycle.add(pair, evaluated.pop(pair, None))
            evaluated.clear()
    notes = [THREE_D_REFERENCE] if is_3d else []
    if len(pairs) < len(test):
        notes.append(f"Only {len(pairs)} of {len(test)} phases were evaluated and accumulated.")
    return cycle.result([results[pair] for pair in pairs], notes)


class _Cycle:
    """What the planning CT fixes for all phases, and the sums that they are added to."""

    def __init__(self, phase: Phase, ct: sitk.Image, first: Evaluation, settings: PhaseSettings, is_3d: bool) -> None:
        assert first.plan
        self.phase, self.ct, self.is_3d, self.settings = phase, ct, is_3d, settings
        # Like an evaluation's test CT, this has no couch, which a registration would try to squeeze away.
        self.patient = first.reference
        self.plan, self.plan_is_ours = first.plan, first.plan_is_ours
        self.target, self.structures = first.target, first.structures
        self.fixed = fixed_names(self.structures, settings.fixed_structures)
        self.later_settings = _for_later_phases(first)
        self.prescription_gy = first.reference_dvhs[self.target.structure.name].prescription_gy
        self.goals, self.notes = goals_of(settings.evaluation.dvh), [EVEN_WEIGHTS]
        if not self.goals and self.prescription_gy:
            self.goals = parse_goals(DEFAULT_GOAL)
            self.notes.append(f"No goals were given, so the target's is {DEFAULT_GOAL} of the prescription.")
        self.planned = self._figures(first.reference_dvhs)
        self.sums = [PhaseSum(first.reference_dose, self.fixed) for _ in range(2)]
        self.settings_used = first.summary()["settings"]
        self.interplay: InterplaySums | None = None
        self.order: Sequence[Phase] = ()

    def follow_timing(self, phases: Sequence[Phase], first: Evaluation) -> None:
        if isinstance(self.plan, IonPlan):
            self.order = phases
            self.interplay = InterplaySums(self.plan, len(phases), self.settings, first.reference_dose, self.fixed)

    def add(self, pair: Pair, evaluation: Evaluation | None = None) -> PhaseResult:
        name, ct = pair.test.name, self.ct
        motion: Motion | None = None
        match: Match | None = None
        has_own_motion = self.is_3d or self.settings.own_motion
        with progress.stage(f"Registering phase {name}", 0.0, 0.3):
            if pair.reference is not self.phase:
                ct = pair.reference.read()
                require_same_frame(provenance_of(self.ct), "planning phase", provenance_of(ct), "reference phase")
                motion, match = find_motion(self.ct, ct)
            structures = self._carried(motion)
        with progress.stage(f"Phase {name}", 0.3, 0.6 if has_own_motion else 0.8):
            evaluation = evaluation or evaluate(
                ct,
                pair.test.read(),
                self.later_settings,
                plan=self.plan,
                structures=structures,
                prescription_gy=self.prescription_gy,
            )
        evaluation = replace(evaluation, reservations=target_reservations(self.target) or evaluation.reservations)
        test_motion, test_dvhs = motion, evaluation.test_dvhs
        if has_own_motion:
            with progress.stage(f"Registering phase {name}", 0.6, 0.8):
                test_motion, match = find_motion(self.patient, evaluation.test)
                test_dvhs = self._dvhs(evaluation.test_dose, self._carried(test_motion))

        doses = evaluation.reference_dose, evaluation.test_dose
        for total, dose, moved in zip(self.sums, doses, (motion, test_motion), strict=True):
            total.add(dose, moved)
        if self.interplay:
            with progress.stage(f"Interplay in phase {name}", 0.8, 1.0):
                self.interplay.add(self.order.index(pair.test), evaluation, test_motion)
        return PhaseResult(
            name=name,
            reference_name="" if self.is_3d else pair.reference.name,
            evaluation=evaluation.summary(),
            reference=self._figures(evaluation.reference_dvhs),
            test=self._figures(test_dvhs),
            target_shift_mm=test_motion.shift_mm(self.target.structure) if test_motion else (0.0, 0.0, 0.0),
            match=match,
        )

    def result(self, phases: Sequence[PhaseResult], notes: Sequence[str]) -> PhaseEvaluation:
        doses, dvhs = [total.in_tissue.dose() for total in self.sums], [self._summed_dvhs(one) for one in self.sums]
        untimed = [] if self.interplay else [NO_INTERPLAY]
        notes = [*notes, *self.notes, *untimed, *dvh_notes(dvhs[1]), *_notes_of(phases)]
        reservations = list(target_reservations(self.target))
        if (share := max(total.in_tissue.incomplete_share() for total in self.sums)) > NOTED_INCOMPLETE_SHARE:
            notes.append(
                f"{share:.1%} of the treated volume leaves the images in some phase, and gets the others' mean."
            )
        if unmatched := [p.name for p in phases if p.match and p.match.is_doubtful]:
            reservations.append(
                f"Registration did not improve the match in {listed(unmatched)}, so the carried structures and the "
                "accumulated dose are in doubt."
            )
        return PhaseEvaluation(
            phases=tuple(phases),
            planning_phase="" if self.is_3d else self.phase.name,
            target=self.target.structure.name,
            target_found_as=self.target.found_as,
            fixed_structures=self.fixed,
            plan=self.plan,
            plan_is_ours=self.plan_is_ours,
            planned=self.planned,
            reference=self._figures(dvhs[0]),
            test=self._figures(dvhs[1]),
            reference_dose=doses[0],
            test_dose=doses[1],
            interplay=self.interplay.result(lambda s: self._figures(self._summed_dvhs(s))) if self.interplay else None,
            reservations=tuple(reservations),
            notes=tuple(dict.fromkeys(notes)),
            settings={"own_motion": self.is_3d or self.settings.own_motion} | self.settings_used,
        )

    def _carried(self, motion: Motion | None) -> StructureSet:
        carried = (s if motion is None or s.name in self.fixed else motion.carry(s) for s in self.structures.structures)
        return replace(self.structures, structures=tuple(carried))

    def _dvhs(self, dose: sitk.Image, structures: StructureSet) -> dict[str, Dvh]:
        dvh = self.settings.evaluation.dvh
        return dose_volume_histograms(dose, structures, self.prescription_gy, dvh.smooth_shapes, dvh.isodose_percent)

    def _summed_dvhs(self, total: PhaseSum) -> dict[str, Dvh]:
        return total.dvhs(lambda dose: self._dvhs(dose, self.structures))

    def _figures(self, dvhs: Mapping[str, Dvh]) -> DoseFigures:
        target = self.target.structure.name
        return DoseFigures(
            structures={name: dvh.summary(self.settings.evaluation.dvh) for name, dvh in dvhs.items()},
            goals=check_goals(self.goals, dvhs, target),
            target_curve_gy=np.array([dvhs[target].dose_at_percent(percent) for percent in CURVE_PERCENTS], float),
        )


def _for_later_phases(first: Evaluation) -> EvaluationSettings:
    """They are given the plan and the structures of the first, but must be judged as it was."""
    values = first.settings.values() | {"target": first.target.structure.name, "structures_on": "reference"}
    beams_are_ours = first.plan_is_ours and not values["gantry_angles_deg"]
    if values["bone_probe"] == "auto" and beams_are_ours and isinstance(first.plan, IonPlan):
        values["bone_probe"] = "on"
    if first.dose_record and first.dose_record.engine == "monte-carlo":
        values["proton_engine"] = "monte-carlo"
    return EvaluationSettings.from_values(values)


def _notes_of(phases: Sequence[PhaseResult]) -> list[str]:
    """Each note once, after the phases that have it unless all do."""
    names: dict[str, list[str]] = {}
    for phase in phases:
        for note in phase.evaluation["notes"]:
            # A plan that was made in one phase is an input to the others.
            bare = note.removeprefix("Plan: ")
            is_ours = any(bare in other.evaluation["notes"] for other in phases)
            names.setdefault(bare if is_ours else note, []).append(phase.name)
    return [note if len(own) == len(phases) else f"In {listed(own)}: {note}" for note, own in names.items()]
