"""The interplay of a 4D evaluation: its sums over the test phases, and its result."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.interplay import Deliveries
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.phase_figures import DoseFigures
from DoseEvaluationLib.phase_motion import Motion
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.phase_sums import PhaseSum


@dataclass(frozen=True, eq=False)
class Interplay:
    """On the test phases, accumulated on the planning CT. Every dose is that of all fractions."""

    dose: sitk.Image
    course: DoseFigures
    fractions: tuple[DoseFigures, ...]
    """Each as if the whole course went like that one fraction."""
    starting_percents: list[list[float]]
    """Where in the breath each beam of those fractions started."""
    assumptions: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        fractions = zip(self.fractions, self.starting_percents, strict=True)
        return self.assumptions | {
            "course": self.course.summary(),
            "fractions": [one.summary() | {"starting_percents": starts} for one, starts in fractions],
        }


class InterplaySums:
    def __init__(
        self, plan: IonPlan, phases: int, settings: PhaseSettings, planned: sitk.Image, fixed: tuple[str, ...]
    ) -> None:
        self._deliveries = Deliveries(plan, phases, settings.breathing, settings.evaluation.plan.dose)
        self._planned = planned
        self._sums = [PhaseSum(planned, fixed) for _ in range(len(self._deliveries))]
        self._assumptions = {
            "breathing_period_s": settings.breathing.breathing_period_s,
            "starting_phase_percent": settings.breathing.starting_phase_percent,
            "fraction_count": plan.fractions,
            "most_paintings": max(layer.paintings for beam in plan.beams for layer in beam.layers),
            "beam_seconds": self._deliveries.seconds,
            "timing": dataclasses.asdict(self._deliveries.timing),
        }

    def add(self, phase: int, evaluation: Evaluation, motion: Motion | None) -> None:
        assert evaluation.test_medium and evaluation.dose_record
        doses = self._deliveries.doses(phase, evaluation.test_medium, evaluation.dose_record, evaluation.test_dose)
        motion = motion and _tabulated(motion, self._planned)
        for total, dose in zip(self._sums, doses, strict=True):
            total.add(dose, motion)

    def result(self, figures_of: Callable[[PhaseSum], DoseFigures]) -> Interplay:
        course, *fractions = map(figures_of, self._sums)
        starts = self._deliveries.starting_percents
        return Interplay(self._sums[0].in_tissue.dose(), course, tuple(fractions), starts, self._assumptions)


def _tabulated(motion: Motion, grid: sitk.Image) -> Motion:
    """The same at the grid's voxels, where a table is read several times as fast as a spline is summed."""
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    field = sitk.TransformToDisplacementField(motion.transform, sitk.sitkVectorFloat64, *geometry)
    transform = sitk.DisplacementFieldTransform(field)
    transform.SetInterpolator(sitk.sitkNearestNeighbor)
    return dataclasses.replace(motion, transform=transform)
