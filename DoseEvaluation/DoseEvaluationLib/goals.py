"""Clinical goals checked against dose-volume histograms."""

import operator
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.goal_files import read_goals
from DoseEvaluationLib.goal_text import INDICES, Goal, parse_goals
from DoseEvaluationLib.metric_settings import GIVE_PRESCRIPTION, DvhSettings
from DoseReadyLib.errors import InputError

RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
DECIMALS = 4
"""A value is rounded, so that exactly the limit is not decided by single precision."""


@dataclass(frozen=True)
class GoalResult:
    goal: Goal
    structure: str
    value: float | None
    outcome: str
    """"pass", "fail", or "inconclusive" where the value is undefined or dose outside the grid could change it."""

    @property
    def unit(self) -> str:
        return self.goal.unit

    def summary(self) -> dict[str, Any]:
        texts = {"structure": self.structure, "goal": str(self.goal), "outcome": self.outcome}
        return texts | {"value": self.value, "limit": self.goal.limit, "unit": self.unit}


def goals_of(settings: DvhSettings) -> tuple[Goal, ...]:
    """Those in the file, then those typed."""
    return (read_goals(Path(settings.goals_file)) if settings.goals_file else ()) + parse_goals(settings.goals)


def require_checkable(settings: DvhSettings, names: Collection[str] | None, prescription_gy: float | None) -> None:
    """Refuse before any long calculation what would be refused after it."""
    if settings.volume_at_percent and prescription_gy is None:
        raise InputError(f"A volume at a percentage of the prescription was asked for. {GIVE_PRESCRIPTION}")
    for goal in goals_of(settings):
        _require_prescription(goal, prescription_gy)
        if goal.structure and names is not None:
            name_among(names, goal, "")


def check_goals(goals: Iterable[Goal], histograms: Mapping[str, Dvh], target: str = "") -> tuple[GoalResult, ...]:
    """A goal that names no structure is the target's. Percentages of dose are of the histograms' prescription."""
    results = []
    for goal in goals:
        name = name_among(histograms, goal, target)
        _require_prescription(goal, histograms[name].prescription_gy)
        value = _value(goal, histograms[name])
        results.append(GoalResult(goal, name, value, _outcome(goal, value, histograms[name].covered_fraction)))
    return tuple(results)


def _require_prescription(goal: Goal, prescription_gy: float | None) -> None:
    if goal.needs_prescription and prescription_gy is None:
        raise InputError(f'Goal "{goal}" is relative to the prescription. {GIVE_PRESCRIPTION}')


def name_among(names: Collection[str], goal: Goal, target: str) -> str:
    wanted = goal.structure or target
    matches = [wanted] if wanted in names else [name for name in names if _plain(name) == _plain(wanted)]
    if len(matches) != 1:
        cause = f'is for "{wanted}", which is not among the structures' if wanted else "names no structure"
        listed = ", ".join(f'"{name}"' for name in names)
        raise InputError(f'Goal "{goal}" {cause}. Write one of these before it: {listed}.')
    return matches[0]


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()


def _value(goal: Goal, dvh: Dvh) -> float | None:
    one_percent_gy = (dvh.prescription_gy or 0) / 100
    match goal.quantity:
        case index if index in INDICES:
            return dvh.indices()[INDICES[index]]
        case "V" | "CV":
            percent = dvh.percent_at_dose(goal.at * one_percent_gy if goal.at_unit == "%" else goal.at)
            if percent is None:
                return None
            percent = percent if goal.quantity == "V" else 100 - percent
            return percent if goal.unit == "%" else percent / 100 * dvh.covered_cc
        case "DC":
            hotter = (100 if goal.at_unit == "%" else dvh.covered_cc) - goal.at
            at_volume = dvh.dose_at_percent if goal.at_unit == "%" else dvh.dose_at_cc
            dose_gy = at_volume(hotter) if hotter >= 0 else None
        case "D":
            dose_gy = dvh.dose_at_percent(goal.at) if goal.at_unit == "%" else dvh.dose_at_cc(goal.at)
        case "gEUD":
            dose_gy = dvh.geud_gy(goal.at)
        case statistic:
            dose_gy = {"Dmean": dvh.mean_gy, "Dmin": dvh.min_gy, "Dmax": dvh.max_gy}[statistic]
    return dose_gy / one_percent_gy if dose_gy is not None and goal.unit == "%" else dose_gy


def _outcome(goal: Goal, value: float | None, covered_fraction: float) -> str:
    if value is None:
        return "inconclusive"
    is_met = RELATIONS[goal.relation](round(value, DECIMALS), round(goal.limit, DECIMALS))
    if covered_fraction < 1:
        # The rest of the structure can only raise the hottest doses or an absolute volume, and lower the coldest.
        can_only_fall = goal.quantity == "Dmin" or (goal.quantity, goal.at_unit) == ("DC", "cc")
        can_only_rise = not can_only_fall and (goal.quantity == "Dmax" or "cc" in (goal.at_unit, goal.unit))
        is_above = is_met == goal.relation.startswith(">")
        if not (can_only_rise if is_above else can_only_fall):
            return "inconclusive"
    return "pass" if is_met else "fail"
