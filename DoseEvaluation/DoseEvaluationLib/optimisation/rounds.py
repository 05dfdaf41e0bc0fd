"""Optimisation in rounds, each corrected by the dose that the full engine gives the plan as it would be written.

The fields are fast but know nothing of leaves, leakage, or how protons scatter in lung. What they get wrong changes
little with the weights, so it is measured and added to their dose.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.engines.choice import proton_engine_for
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.optimisation.fields import Field
from DoseEvaluationLib.optimisation.objective import Objective
from DoseEvaluationLib.optimisation.solver import PRESCRIBED_PERCENTILES, Solver
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseEvaluationLib.treated_volume import TreatedVolume
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import bounding_box, image_like, resample_mask, spacing_zyx_mm, values_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import Structure, StructureSet

FIRST_EVALUATIONS, LATER_EVALUATIONS = 45, 25
MOST_CORRECTIONS = 3
LARGE_CORRECTION, MOST_REPEATS = 0.02, 2
"""So uneven a correction moves the weights enough to change it again, so it is measured anew."""
ROUGH_UNCERTAINTY_PERCENT = 3.0
NOISE_SIGMA_MM = 1.3
SPOT_HEADROOM = 1.02
"""Keeps the least spot above its limit when the plan is scaled to the prescription."""
BEYOND_BODY_VOXELS = 4


@dataclass(frozen=True, eq=False)
class Rounds:
    objective: Objective
    plan_of: Callable[[Sequence[Any]], Plan]
    """Makes a plan of beams."""
    volume: TreatedVolume
    organs: tuple[Structure, ...]
    settings: PlanSettings

    def run(self, corrections: int) -> tuple[Plan, sitk.Image]:
        """The plan and its recalculated dose, after at least so many corrections; more if they can meet a goal."""
        solver, medium = Solver(self.objective, self.settings.prescribed_to), self.volume.medium
        with progress.stage("Optimising", 0.0, 0.3):
            solver.solve(FIRST_EVALUATIONS)
        grid = dose_grid(medium.grid, self.settings.dose, self._plan(solver, self.objective.fields))
        box = bounding_box(resample_mask(image_like(medium.body, medium.grid), grid), BEYOND_BODY_VOXELS)[::-1]
        with progress.stage("Correcting with the full engine", 0.3, 0.45):
            change = self._correct_each_group(solver, grid[box])
        for _ in range(MOST_REPEATS):
            if change < LARGE_CORRECTION:
                break
            with progress.stage("Correcting with the full engine", 0.45, 0.45):
                solver.solve(LATER_EVALUATIONS)
                change = self._correct_each_group(solver, grid[box])
        ends = np.linspace(0.45, 1, corrections + 1).tolist() + [1.0] * MOST_CORRECTIONS
        factor = 1.0
        for done in range(1, MOST_CORRECTIONS + 1):
            start, middle, end = np.linspace(ends[done - 1], ends[done], 3).tolist()
            with progress.stage("Optimising", start, middle):
                self._require_least_spot(solver, factor)
                solver.solve(LATER_EVALUATIONS)
            with progress.stage("Recalculating", middle, end):
                plan = self._plan(solver, self.objective.fields)
                calculated = calculate(plan, medium, self.settings.dose, grid)
                histograms = self._histograms(calculated.dose)
                factor = self._factor(solver, calculated.dose, histograms)
                is_done = done >= corrections and not self._misses_a_reachable_goal(solver, histograms, factor)
                if done == MOST_CORRECTIONS or (is_done and self._has_least_spot(solver, factor)):
                    break
                dose = calculated.dose[box]
                is_noisy = calculated.record.engine == "monte-carlo"
                self._correct(solver, [_denoised(dose) if is_noisy else dose], histograms)
        if not self._has_least_spot(solver, factor):
            raise self._spots_too_heavy()
        dose = with_provenance(calculated.dose * factor, provenance_of(calculated.dose))
        solver.weights = solver.weights * factor
        return self._plan(solver, self.objective.fields), dose

    @property
    def _fraction_gy(self) -> float:
        return self.settings.prescription_gy / self.settings.fractions

    def _plan(self, solver: Solver, fields: Sequence[Field]) -> Plan:
        weights = [solver.weights[self.objective.spans[field]] * self._fraction_gy for field in fields]
        return self.plan_of([field.beam(own) for field, own in zip(fields, weights, strict=True) if own.any()])

    def _correct_each_group(self, solver: Solver, grid: sitk.Image) -> float:
        """Returns how unevenly that changed the target's dose."""
        objective, samples = self.objective, self.objective.samples
        before = objective.corrections.sum(axis=0)
        with progress.stage("", 0.0, 0.5 if self.settings.itv_override else 1.0):
            self._correct(solver, self._doses_by_group(solver, self.volume.medium, grid))
        changes = [(objective.corrections.sum(axis=0) - before)[samples.treated]]
        if self.settings.itv_override:
            # A solid tumour in lung loses protons sideways, far more than the same volume of lung does.
            with progress.stage("", 0.5, 1.0):
                doses = self._doses_by_group(solver, self.volume.overridden_medium, grid)
            found_gy = np.array([samples.values_in(dose)[samples.treated] for dose in doses])
            missed = found_gy / self.settings.prescription_gy - objective.group_doses(solver.weights, 1)
            objective.override_corrections += missed
            changes.append(missed.sum(axis=0))
        return float(np.std(changes, axis=1).max())

    def _doses_by_group(self, solver: Solver, medium: Medium, grid: sitk.Image) -> list[sitk.Image]:
        settings = self.settings.dose
        whole, plans = self._plan(solver, self.objective.fields), [self._plan(solver, g) for g in self.objective.groups]
        if isinstance(whole, IonPlan):
            settings = replace(settings, proton_engine=proton_engine_for(whole, medium, settings))
            if settings.proton_engine == "monte-carlo":
                rough = _rough(settings)
                return [_denoised(calculate(p, medium, rough, grid).dose) for p in progress.each(plans)]
        return [calculate(plan, medium, settings, grid).dose for plan in progress.each(plans)]

    def _correct(self, solver: Solver, doses: list[sitk.Image], histograms: dict[str, Dvh] | None = None) -> None:
        """`doses` are one for each group, or their sum alone."""
        objective, prescription_gy = self.objective, self.settings.prescription_gy
        found = np.array([objective.samples.values_in(dose) for dose in doses]) / prescription_gy
        expected = objective.group_doses(solver.weights)
        objective.corrections += found - expected if len(found) > 1 else (found - expected.sum(axis=0)) / len(expected)
        if objective.goals:
            histograms = histograms or self._histograms(sum(doses[1:], doses[0]))
            for goal in objective.goals:
                goal.calibrate(found.sum(axis=0), histograms[goal.structure], prescription_gy)

    def _histograms(self, dose: sitk.Image) -> dict[str, Dvh]:
        with_goals = {goal.structure for goal in self.objective.goals}
        structures = (self.volume.target, *(organ for organ in self.organs if organ.name in with_goals))
        with progress.unreported(1.0):
            return dose_volume_histograms(dose, StructureSet(structures))

    def _factor(self, solver: Solver, dose: sitk.Image, histograms: dict[str, Dvh]) -> float:
        """That scales the dose to the prescription, in as much of the target as is planned for."""
        dvh, percentile = histograms[self.volume.target.name], PRESCRIBED_PERCENTILES.get(self.settings.prescribed_to)
        measured_gy = dvh.mean_gy if percentile is None else dvh.dose_at_percent(100 - percentile)
        if not (self.volume.is_whole and measured_gy):
            measured_gy = solver.prescribed(self.objective.samples.values_in(dose))
        return self.settings.prescription_gy / measured_gy

    def _misses_a_reachable_goal(self, solver: Solver, histograms: dict[str, Dvh], factor: float) -> bool:
        dose, unit_gy = solver.dose(), self.settings.prescription_gy / factor
        dose /= solver.prescribed(dose)
        return any(
            goal.miss(dose) <= 0 < goal.sign * (goal.measured_gy(histograms[goal.structure]) / unit_gy - goal.limit)
            for goal in self.objective.goals
        )

    def _least_weight(self) -> float:
        return self.settings.least_spot_protons / self._fraction_gy if self.settings.modality == "proton" else 0.0

    def _require_least_spot(self, solver: Solver, factor: float) -> None:
        solver.require_least(self._least_weight() * SPOT_HEADROOM / min(factor, 1.0))
        if self._least_weight() and not all(solver.weights[span].any() for span in self.objective.spans.values()):
            raise self._spots_too_heavy()

    def _has_least_spot(self, solver: Solver, factor: float) -> bool:
        return bool(solver.weights[solver.weights > 0].min() * factor >= self._least_weight())

    def _spots_too_heavy(self) -> InputError:
        return InputError(
            f"Spots of at least {self.settings.least_spot_protons:g} protons are too heavy for "
            f"{self._fraction_gy:.3g} Gy a fraction. Allow lighter spots, or choose fewer beams or fractions."
        )


def _denoised(dose: sitk.Image) -> sitk.Image:
    """Only lightly: what a pencil beam misses at a tumour's rim is a few millimetres wide."""
    return image_like(ndimage.gaussian_filter(values_of(dose), NOISE_SIGMA_MM / spacing_zyx_mm(dose)), dose)


def _rough(settings: DoseSettings) -> DoseSettings:
    """With another seed, so that the plan is not fitted to the noise that its recalculation will have."""
    percent = max(settings.uncertainty_percent, ROUGH_UNCERTAINTY_PERCENT)
    return replace(settings, uncertainty_percent=percent, dose_seed=settings.dose_seed ^ 1)
