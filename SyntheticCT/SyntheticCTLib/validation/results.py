"""A cross-validation's figures, ranked and tested against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from DoseEvaluationLib.agreement import agreement_of, spread_of
from DoseReadyLib import __version__
from SyntheticCTLib.validation.settings import BASELINE

Figures = Mapping[str, float]
SIZES = ("d98_percent", "dmean_percent")
"""Dose errors of either sign. They are summarised by their size, so that they cannot cancel."""
LIMITS = {"proton_d98_percent": 1.0, "proton_dmean_percent": 1.0, "proton_r80_mm": 1.0}
LIMITS |= {"photon_d98_percent": 0.5, "photon_dmean_percent": 0.5}


@dataclass(frozen=True)
class Problem:
    """A patient, a method or a dose figure that is missing."""

    statement: str
    """Fit for a report."""
    message: str
    """It can name files, and so the patient."""


@dataclass(frozen=True)
class Validation:
    cases: Mapping[str, Mapping[str, Figures]]
    """By method, then by patient."""
    folds: Mapping[str, int | None]
    patients: Mapping[str, Mapping[str, Any]]
    """How each one's alignment went."""
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
    settings: Mapping[str, Any]

    @property
    def ranking(self) -> list[str]:
        """By mean MAE. A method that missed patients comes after the others: it may have missed the hard ones."""
        scored = [method for method, cases in self.cases.items() if cases]
        return sorted(scored, key=lambda method: (-len(self.cases[method]), self._mean(method, "mae_hu")))

    def summary(self) -> dict[str, Any]:
        """Every figure, fit for JSON. Patients are numbered unless their names were asked for."""
        ranking = self.ranking
        tests = {"against_best": self._paired_tests(ranking[0]), "against_water": self._paired_tests(BASELINE)}
        methods = {
            method: {"rank": rank, "patients": len(self.cases[method]), "folds": self.folds[method]}
            | self._figures_of(method)
            | {name: found.get(method) for name, found in tests.items()}
            | {"cases": self.cases[method]}
            for rank, method in enumerate(ranking, 1)
        }
        return {
            "best": ranking[0],
            "methods": methods,
            "patients": self.patients,
            "problems": [problem.statement for problem in self.problems],
            "notes": list(self.notes),
            "settings": self.settings,
            "version": __version__,
        }

    def values_of(self, method: str, key: str) -> list[float]:
        values = [figures[key] for figures in self.cases[method].values() if key in figures]
        return [abs(value) for value in values] if key.endswith(SIZES) else values

    def _mean(self, method: str, key: str) -> float:
        return float(np.mean(self.values_of(method, key)))

    def _figures_of(self, method: str) -> dict[str, Any]:
        cases = self.cases[method].values()
        keys = list(dict.fromkeys(key for figures in cases for key in figures))
        within = {}
        for radiation in ("proton", "photon"):
            limits = {key: limit for key, limit in LIMITS.items() if key.startswith(radiation)}
            if limits.keys() & keys:
                passes = (all(abs(one.get(key, np.inf)) <= limit for key, limit in limits.items()) for one in cases)
                within[f"{radiation}_patients_within_limits"] = sum(passes)
        spreads = {key: vars(spread_of(self.values_of(method, key))) for key in keys}
        return {key: spread["mean"] for key, spread in spreads.items()} | within | {"spread": spreads}

    def _paired_tests(self, other: str) -> dict[str, dict[str, Any]]:
        """Of each method's MAE against that of `other`, in the patients that both have."""
        tests: dict[str, dict[str, Any]] = {}
        for method, cases in self.cases.items():
            shared = [name for name in cases if name in self.cases[other]] if method != other else []
            if differences := [cases[name]["mae_hu"] - self.cases[other][name]["mae_hu"] for name in shared]:
                spread = spread_of(differences)
                tests[method] = {
                    "difference_hu": spread.mean,
                    "ci_hu": [spread.mean_ci_low, spread.mean_ci_high],
                    "better_in": sum(difference < 0 for difference in differences),
                    "of": len(differences),
                    "p": agreement_of(differences, 0.0).wilcoxon_p,
                }
        tested = [test for test in tests.values() if test["p"] is not None]
        for test, p in zip(tested, holm([test["p"] for test in tested]), strict=True):
            test["p"] = p
        return tests


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p, corrected for the number of tests."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected[np.argsort(order)].tolist()
