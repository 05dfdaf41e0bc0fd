"""The result of a 4D evaluation. Of each phase it keeps figures and a curve, and no image."""

import dataclasses
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_results import Verdict
from DoseEvaluationLib.goals import GoalResult
from DoseEvaluationLib.headline_figures import ORGAN_DOSES, TARGET_DOSES, decimals_of, headline_figures
from DoseEvaluationLib.phase_figures import DoseFigures
from DoseEvaluationLib.phase_interplay import Interplay
from DoseEvaluationLib.phase_motion import Match
from DoseEvaluationLib.plans import Plan
from DoseReadyLib import __version__

SIDES = ("reference", "test")


@dataclass(frozen=True, eq=False)
class PhaseResult:
    name: str
    reference_name: str
    """Empty for a 3D reference."""
    evaluation: dict[str, Any]
    """The JSON of this phase's test CT against its reference."""
    reference: DoseFigures
    test: DoseFigures
    target_shift_mm: tuple[float, ...]
    """From the planning CT to the test phase, in LPS."""
    match: Match | None
    """None where nothing was registered."""


@dataclass(frozen=True, eq=False)
class PhaseEvaluation:
    phases: tuple[PhaseResult, ...]
    planning_phase: str
    """Empty for a 3D reference."""
    target: str
    target_found_as: str
    fixed_structures: tuple[str, ...]
    plan: Plan
    plan_is_ours: bool
    planned: DoseFigures
    reference: DoseFigures
    test: DoseFigures
    reference_dose: sitk.Image
    test_dose: sitk.Image
    """These four are accumulated over the phases, on the planning CT."""
    interplay: Interplay | None
    reservations: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]

    @property
    def verdict(self) -> Verdict:
        """Of the test CT. Whether the plan meets its goals is a matter of its own."""
        return Verdict.over((phase.evaluation["verdict"] for phase in self.phases), self.reservations)

    @property
    def reasons(self) -> tuple[str, ...]:
        sentences = [
            f"The test CT {words} in {listed(names)}{self._checks_with(verdict)}."
            for verdict, words in [(Verdict.FAIL, "is out of tolerance"), (Verdict.INCONCLUSIVE, "cannot be passed")]
            if (names := [phase.name for phase in self.phases if phase.evaluation["verdict"] == verdict])
        ]
        return (*(sentences or ["The test CT is within tolerance in every phase."]), *self.reservations, *self.flags)

    def _checks_with(self, outcome: Verdict) -> str:
        checks = (check for phase in self.phases for check in phase.evaluation["checks"])
        names = dict.fromkeys(check["name"] for check in checks if check["outcome"] == outcome)
        return f": {'; '.join(names)}" if names else ""

    @property
    def basis(self) -> tuple[str, ...]:
        """How dose was calculated. A beam that meets lung in only some phases has Monte Carlo in only those."""
        return tuple(dict.fromkeys(phase.evaluation["calculation"]["statement"] for phase in self.phases))

    @property
    def flags(self) -> tuple[str, ...]:
        """A sentence for each goal that the test phases do not show to be met."""
        sentences = []
        for index, planned in enumerate(self.planned.goals):
            fails = "no longer meets" if planned.outcome == "pass" else "does not meet"
            for outcome, words in [("fail", fails), ("inconclusive", "cannot be checked against")]:
                names = [phase.name for phase in self.phases if phase.test.goals[index].outcome == outcome]
                places = [listed(names)] if names else []
                places += [name for name, dose in self._sums.items() if dose.goals[index].outcome == outcome]
                if places:
                    at_rest = " It already misses that at rest, on the planning CT." * (planned.outcome == "fail")
                    sentences.append(f'The plan {words} "{_goal_text(planned)}" in {" and in ".join(places)}.{at_rest}')
        return tuple(sentences)

    @property
    def _sums(self) -> dict[str, DoseFigures]:
        with_interplay = {"the course with interplay": self.interplay.course} if self.interplay else {}
        return {"the accumulated dose": self.test} | with_interplay

    @property
    def goals_met(self) -> bool | None:
        """On every test phase and on the accumulated doses; None without goals, or where one cannot be decided."""
        doses = *self._sums.values(), *(phase.test for phase in self.phases)
        outcomes = {goal.outcome for dose in doses for goal in dose.goals}
        return False if "fail" in outcomes else True if outcomes == {"pass"} else None

    def table(self) -> list[list[str]]:
        """The main figures as text, under a row of titles."""
        spans = {
            f"{self.target} {figure}, {side} (Gy)": self._dose_row(self.target, key)[side]
            for key, figure in TARGET_DOSES.items()
            for side in SIDES
        }
        rows = [["over the phases", "median [min, max]"]]
        for name, span in (spans | self._statistics()).items():
            if span:
                median, low, high = (f"{span[key]:z.{decimals_of(name)}f}" for key in ("median", "min", "max"))
                rows.append([name, f"{median} [{low}, {high}]"])
        return rows + self._interplay_rows()

    def _interplay_rows(self) -> list[list[str]]:
        if not self.interplay:
            return []
        groups = {"static": [self.planned], "even 4D": [self.test], "interplay, course": [self.interplay.course]}
        groups["interplay, single fractions"] = list(self.interplay.fractions)
        rows = []
        for key, figure in TARGET_DOSES.items():
            for name, doses in groups.items():
                if span := _span(dose.structures[self.target][key] for dose in doses):
                    spread = f" [{span['min']:.2f}, {span['max']:.2f}]" if len(doses) > 1 else ""
                    rows.append([f"{self.target} {figure}, {name} (Gy)", f"{span['median']:.2f}{spread}"])
        return rows

    def summary(self) -> dict[str, Any]:
        """Every figure, fit for JSON. It holds no file path and nothing that identifies the patient."""
        return {
            "verdict": str(self.verdict),
            "reasons": list(self.reasons),
            "notes": list(self.notes),
            "calculation": self.phases[0].evaluation["calculation"] | {"statement": " ".join(self.basis)},
            "goals_met": self.goals_met,
            "flags": list(self.flags),
            "target": {"name": self.target, "found_as": self.target_found_as},
            "planning_phase": self.planning_phase or None,
            "plan_is_ours": self.plan_is_ours,
            "fixed_structures": list(self.fixed_structures),
            "statistics": self._statistics(),
            "structures": {
                name: {key: self._dose_row(name, key) for key in figures}
                for name, figures in self.planned.structures.items()
            },
            "goals": [self._goal_row(index) for index in range(len(self.planned.goals))],
            "phases": [_phase_summary(phase) for phase in self.phases],
            "interplay": self.interplay and self.interplay.summary(),
            "settings": self.settings,
            "version": __version__,
        }

    def shown_doses(self) -> dict[str, dict[str, str]]:
        """The keys and names of the figures that the report shows for each structure."""
        return {name: TARGET_DOSES if name == self.target else ORGAN_DOSES for name in self.planned.structures}

    def _statistics(self) -> dict[str, Any]:
        rows = [headline_figures(phase.evaluation) for phase in self.phases]
        return {name: _span(row.get(name) for row in rows) for name in dict.fromkeys(n for row in rows for n in row)}

    def _dose_row(self, name: str, key: str) -> dict[str, Any]:
        pairs = [(phase.reference.structures[name][key], phase.test.structures[name][key]) for phase in self.phases]
        floors = [phase.evaluation["noise_floor"] for phase in self.phases]
        return {
            "planned": self.planned.structures[name][key],
            "reference": _span(reference for reference, _ in pairs),
            "test": _span(test for _, test in pairs),
            "difference": _span(b - a for a, b in pairs if a is not None and b is not None),
            "is_below_noise": all(floor and key in floor["below_floor"].get(name, ()) for floor in floors),
            "accumulated_reference": self.reference.structures[name][key],
            "accumulated_test": self.test.structures[name][key],
        }

    def _goal_row(self, index: int) -> dict[str, Any]:
        row = {"goal": _goal_text(self.planned.goals[index]), "planned": self.planned.goals[index].summary()}
        for side in SIDES:
            results = {phase.name: getattr(phase, side).goals[index] for phase in self.phases}
            row[side] = {
                "values": _span(result.value for result in results.values()),
                "met_in": [name for name, result in results.items() if result.outcome == "pass"],
                "failed_in": [name for name, result in results.items() if result.outcome == "fail"],
                "accumulated": getattr(self, side).goals[index].summary(),
            }
        return row


def _phase_summary(phase: PhaseResult) -> dict[str, Any]:
    doses = {side: getattr(phase, side) for side in SIDES}
    return {
        "name": phase.name,
        "reference_name": phase.reference_name or None,
        **{
            key: phase.evaluation[key]
            for key in ("verdict", "reasons", "checks", "inputs", "calculation", "noise_floor")
        },
        "figures": headline_figures(phase.evaluation),
        "target_shift_mm": list(phase.target_shift_mm),
        "registration": dataclasses.asdict(phase.match) if phase.match else None,
        "structures": {side: dose.structures for side, dose in doses.items()},
        "goals": {side: [goal.summary() for goal in dose.goals] for side, dose in doses.items()},
    }


def _span(values: Iterable[float | None]) -> dict[str, float] | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return {"median": statistics.median(known), "min": min(known), "max": max(known), "n": len(known)}


def _goal_text(result: GoalResult) -> str:
    return f"{result.structure}: {result.goal}"


def listed(names: list[str]) -> str:
    return f"phase{'s' * (len(names) > 1)} {', '.join(names)}"
