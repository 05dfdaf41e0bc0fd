"""The cost of a plan's weights, and its gradient. Doses are fractions of the prescription."""

import math
from collections.abc import Sequence

import numpy as np

from DoseEvaluationLib.optimisation.fields import Field
from DoseEvaluationLib.optimisation.goal_costs import GoalCost
from DoseEvaluationLib.optimisation.samples import Samples
from DoseReadyLib.arrays import FloatArray

# Weights are against 1 for the same volume of target.
HOT_TISSUE, HOT_TISSUE_WEIGHT = 1.02, 1.0
FALL_OFF_MM, FALL_OFF_TO, FALL_OFF_WEIGHT = 15.0, 0.4, 0.01
SPARING_WEIGHT, MOST_SPARING_WEIGHT = 0.03, 0.06
COLD_UNDER_ERROR, HOT_UNDER_ERROR, COLD_WEIGHT, HOT_WEIGHT = 0.99, 1.04, 6.0, 2.0
COLD_SLACK = 0.025
"""Without errors, the target may get this much less before it counts as cold."""
MINIMAX_POWER = 6
"""This power mean of the scenarios' costs is a maximum with the smooth gradient that L-BFGS-B needs."""
NEGLIGIBLE_SCENARIO = 1e-3


class Objective:
    """Each group of fields must give the target its share of the dose. Tissue and organs see the sum of them all."""

    def __init__(
        self,
        groups: Sequence[Sequence[Field]],
        samples: Samples,
        goals: Sequence[GoalCost],
        spared: Sequence[str],
        leeway_mm: float,
    ) -> None:
        """`leeway_mm` is how far beyond the treated volume the dose may stay high at no cost."""
        self.groups, self.samples, self.goals = groups, samples, goals
        self.fields = [field for group in groups for field in group]
        ends = np.cumsum([field.size for field in self.fields]).tolist()
        self.spans = {field: slice(end - field.size, end) for field, end in zip(self.fields, ends, strict=True)}
        self.level = 1.0
        """The even dose that the target should get."""
        self.corrections = np.zeros((len(groups), len(samples.points_mm)))
        """For each group, the full engine's dose less that of the fields."""
        self.override_corrections = np.zeros((len(groups), samples.treated.stop))
        """The same on top, for the scenarios in which the target is overridden."""
        self.ceiling = np.full(len(samples.points_mm), HOT_TISSUE)[samples.tissue]
        self._shares = samples.volumes_cc / samples.treated_cc
        beyond_mm = samples.distances_mm - leeway_mm
        self._fall_off = np.interp(beyond_mm[samples.tissue], (0, FALL_OFF_MM), (1, FALL_OFF_TO))
        self._sparing = np.zeros(len(self._shares))
        for points in (samples.structures[name] for name in spared if name in samples.structures):
            weight = min(SPARING_WEIGHT / math.sqrt(self._shares[points].sum()), MOST_SPARING_WEIGHT)
            self._sparing[points] = weight * self._shares[points] * (beyond_mm[points] > 0)

    def group_doses(self, weights: FloatArray, scenario: int = 0) -> FloatArray:
        """[group, sample]"""
        return np.array([self._dose(number, weights, scenario) for number in range(len(self.groups))])

    def __call__(self, weights: FloatArray) -> tuple[float, FloatArray]:
        doses, gradient = self.group_doses(weights), np.zeros(len(weights))
        cost, shared_slopes = self._total_cost(doses.sum(axis=0))
        treated, count = self.samples.treated, len(self.groups)
        for number, group in enumerate(self.groups):
            errors = doses[number, treated] * count - self.level
            cold, slopes = np.minimum(errors + COLD_SLACK * self.level, 0), shared_slopes.copy()
            cold[self.samples.target.stop :] = 0  # The margin gives way to an organ before the target does.
            slopes[treated] += 2 * self._shares[treated] * (errors + COLD_WEIGHT * cold)
            cost += float(self._shares[treated] @ (errors**2 + COLD_WEIGHT * cold**2)) / count
            self._add_transposed(gradient, group, slopes, 0)
            cost += self._worst_case_cost(number, weights, gradient)
        for field, span in self.spans.items():
            roughness, slopes = field.roughness(weights[span])
            gradient[span] += slopes
            cost += roughness
        return cost, gradient

    def _total_cost(self, dose: FloatArray) -> tuple[float, FloatArray]:
        tissue, slopes = self.samples.tissue, 2 * self._sparing * dose
        cost = float(self._sparing @ dose**2)
        for limits, weight in ((self.ceiling, HOT_TISSUE_WEIGHT), (self._fall_off, FALL_OFF_WEIGHT)):
            excesses = np.maximum(dose[tissue] - self.level * limits, 0)
            pulls = weight * self._shares[tissue] * excesses
            slopes[tissue] += 2 * pulls
            cost += float(pulls @ excesses)
        return cost + sum(goal.cost(dose, slopes) for goal in self.goals), slopes

    def _worst_case_cost(self, number: int, weights: FloatArray, gradient: FloatArray) -> float:
        """Adds to `gradient`."""
        group, count, shares = self.groups[number], len(self.groups), self._shares[self.samples.treated]
        if not (scenarios := range(1, len(group[0].scenarios))):
            return 0.0
        doses = count * np.array([self._dose(number, weights, scenario) for scenario in scenarios])
        cold = np.minimum(doses - COLD_UNDER_ERROR * self.level, 0)
        hot = np.maximum(doses - HOT_UNDER_ERROR * self.level, 0)
        costs = (COLD_WEIGHT * cold**2 + HOT_WEIGHT * hot**2) @ shares
        if not (worst := float(np.mean(costs**MINIMAX_POWER)) ** (1 / MINIMAX_POWER)):
            return 0.0
        influences = (costs / worst) ** (MINIMAX_POWER - 1) / len(costs)
        slopes = 2 * influences[:, None] * shares * (COLD_WEIGHT * cold + HOT_WEIGHT * hot)
        for scenario, influence, slope in zip(scenarios, influences, slopes, strict=True):
            if influence > NEGLIGIBLE_SCENARIO:
                self._add_transposed(gradient, group, slope, scenario)
        return worst / count

    def _dose(self, number: int, weights: FloatArray, scenario: int) -> FloatArray:
        correction = self.corrections[number, self.samples.treated if scenario else slice(None)]
        if self.groups[number][0].scenarios[scenario].is_overridden:
            correction = correction + self.override_corrections[number]
        return sum((field.dose(weights[self.spans[field]], scenario) for field in self.groups[number]), correction)

    def _add_transposed(self, gradient: FloatArray, group: Sequence[Field], slopes: FloatArray, scenario: int) -> None:
        for field in group:
            gradient[self.spans[field]] += field.transposed(slopes, scenario)
