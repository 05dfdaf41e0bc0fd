"""How a plan's DVHs spread under errors of set-up and range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dvh import dose_volume_histograms, dvh_notes
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.goals import GoalResult, check_goals, goals_of, require_checkable
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.metric_settings import DvhSettings
from DoseEvaluationLib.photon_plan import PhotonBeam
from DoseEvaluationLib.plan_settings import RobustnessSettings
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.recalculation import calculate, dose_grid, with_entry_checked
from DoseEvaluationLib.scenarios import NOMINAL, Scenario, checked_scenarios
from DoseEvaluationLib.targets import find_target
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import StructureSet

FIGURES = ("mean_gy", "d98_gy", "d95_gy", "d50_gy", "d2_gy", "max_gy")
CURVE_POINTS = 500


@dataclass(frozen=True, eq=False)
class Band:
    """One structure. Rows and items are the scenarios, the nominal one first."""

    curves_percent: FloatArray
    figures_gy: dict[str, list[float]]

    @property
    def nominal_percent(self) -> FloatArray:
        return self.curves_percent[0]

    @property
    def lowest_percent(self) -> FloatArray:
        return self.curves_percent.min(axis=0)

    @property
    def highest_percent(self) -> FloatArray:
        return self.curves_percent.max(axis=0)


@dataclass(frozen=True, eq=False)
class DvhBands:
    scenarios: tuple[Scenario, ...]
    doses_gy: FloatArray
    structures: dict[str, Band]
    """Those that lie in the dose grid."""
    goals: tuple[tuple[GoalResult, ...], ...]
    """[goal][scenario]"""
    target: str
    """Empty where there is none."""
    prescription_gy: float | None
    record: DoseRecord
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "prescription_gy": self.prescription_gy,
            "setup_error_mm": max(float(np.linalg.norm(scenario.shift_mm)) for scenario in self.scenarios),
            "range_error_percent": max(abs(scenario.density_percent) for scenario in self.scenarios),
            "scenarios": [scenario.name for scenario in self.scenarios],
            "structures": {
                name: {
                    key: {"nominal": values[0], "lowest": min(values), "highest": max(values)}
                    for key, values in band.figures_gy.items()
                }
                for name, band in self.structures.items()
            },
            "goals": [_goal_summary(results) for results in self.goals],
            "calculation": self.record.summary(),
        }


def dvh_bands(
    plan: Plan,
    ct: sitk.Image,
    structures: StructureSet,
    settings: RobustnessSettings,
    body: sitk.Image | None = None,
    errors: Sequence[Scenario] | None = None,
    evaluated: DvhSettings | None = None,
) -> DvhBands:
    """Each error holds for the whole course, and is recalculated in full. By default they are `checked_scenarios`.

    An evaluation gives its DVH settings as `evaluated`. It has its own check of where the beams enter.
    """
    require_same_frame(plan.provenance, "plan", provenance_of(ct), "CT")
    errors = checked_scenarios(settings.errors, isinstance(plan, IonPlan)) if errors is None else errors
    if not errors:
        raise InputError(f"There is no error to check the {plan.named} under. Give a set-up error above 0 mm.")
    prescription_gy = settings.prescription_gy or plan.prescription_gy
    wanted = evaluated or DvhSettings(goals=settings.goals, goals_file=settings.goals_file)
    require_checkable(wanted, [structure.name for structure in structures.structures], prescription_gy)
    goals = goals_of(wanted)
    target = _target_name(structures, settings.target, plan, any(not goal.structure for goal in goals))
    body = external_body(structures, ct) if body is None else body
    medium, grid = medium_of(ct, body, settings.dose, structures=structures), dose_grid(ct, settings.dose, plan)
    scenarios, record, rows, results = (NOMINAL, *errors), None, [], []
    for scenario in progress.each(scenarios, "Recalculating under errors"):
        scaled = medium.scaled(1 + scenario.density_percent / 100) if scenario.density_percent else medium
        with progress.stage("", 0.0, 0.9):
            try:
                calculated = calculate(shifted(plan, scenario.shift_mm), scaled, settings.dose, grid, record)
            except InputError as error:
                raise InputError(f"With the {scenario.name}: {error}" if record else str(error)) from error
        with progress.stage("", 0.9, 1.0):
            histograms = dose_volume_histograms(
                calculated.dose, structures, prescription_gy, wanted.smooth_shapes, wanted.isodose_percent
            )
        if record is None:
            nominal = calculated.dose if evaluated else with_entry_checked(calculated.dose, plan, medium)
            record, notes = calculated.record, (*provenance_of(nominal).notes, *dvh_notes(histograms))
            step_gy = (max(dvh.max_gy or 0 for dvh in histograms.values()) or 1.0) / CURVE_POINTS
        # A DVH holds millions of samples, so only its curve is kept.
        rows.append(
            {
                name: (dvh.cumulative_percent(np.arange(0, (dvh.max_gy or 0) + 2 * step_gy, step_gy)), dvh.summary())
                for name, dvh in histograms.items()
                if dvh.covered_fraction
            }
        )
        results.append(check_goals(goals, histograms, target))
    assert record
    notes = tuple(dict.fromkeys((*notes, *provenance_of(ct).notes, *structures.provenance.notes)))
    count = max(len(curve) for row in rows for curve, _ in row.values())
    bands = {name: _band([row[name] for row in rows], count) for name in rows[0]}
    by_goal = tuple(zip(*results, strict=True))
    return DvhBands(scenarios, np.arange(count) * step_gy, bands, by_goal, target, prescription_gy, record, notes)


def shifted(plan: Plan, shift_mm: tuple[float, ...]) -> Plan:
    """With every isocentre moved."""
    if isinstance(plan, IonPlan):
        return replace(plan, beams=tuple(_shifted_protons(beam, shift_mm) for beam in plan.beams))
    return replace(plan, beams=tuple(_shifted_photons(beam, shift_mm) for beam in plan.beams))


def _shifted_protons(beam: IonBeam, shift_mm: tuple[float, ...]) -> IonBeam:
    def moved(point_mm: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(np.add(point_mm, shift_mm).tolist())

    # The stated dose sets the protons in an MU, which must stay as they are, so its point moves with the beam.
    stated = beam.stated_dose
    stated = replace(stated, point_mm=moved(stated.point_mm)) if stated and stated.point_mm else stated
    geometry = replace(beam.geometry, isocentre_mm=moved(beam.geometry.isocentre_mm))
    return replace(beam, geometry=geometry, stated_dose=stated)


def _shifted_photons(beam: PhotonBeam, shift_mm: tuple[float, ...]) -> PhotonBeam:
    points = beam.control_points
    return replace(beam, control_points=replace(points, isocentres_mm=points.isocentres_mm + shift_mm))


def _target_name(structures: StructureSet, name: str, plan: Plan, is_needed: bool) -> str:
    """Every structure gets its band, so several possible targets matter only to a goal that names none."""
    try:
        target = find_target(structures, name, plan.target_name)
    except InputError:
        if name or is_needed:
            raise
        return ""
    return target.structure.name if target else ""


def _band(rows: list[tuple[FloatArray, dict[str, Any]]], count: int) -> Band:
    curves_percent = np.array([np.pad(curve, (0, count - len(curve))) for curve, _ in rows])
    return Band(curves_percent, {key: [figures[key] for _, figures in rows] for key in FIGURES})


def _goal_summary(results: tuple[GoalResult, ...]) -> dict[str, Any]:
    nominal, outcomes = results[0].summary(), [result.outcome for result in results]
    values = [result.value for result in results if result.value is not None]
    worst = (max if results[0].goal.relation.startswith("<") else min)(values, default=None)
    return {key: nominal[key] for key in ("structure", "goal", "unit", "limit")} | {
        "nominal": nominal["value"],
        "worst": worst,
        "scenarios_passed": outcomes.count("pass"),
        "outcome": next(outcome for outcome in ("fail", "inconclusive", "pass") if outcome in outcomes),
    }
