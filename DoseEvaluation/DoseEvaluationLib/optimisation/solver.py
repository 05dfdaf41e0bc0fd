"""The weights that minimise an objective, by SciPy's L-BFGS-B."""

import itertools

import numpy as np
from scipy import optimize

from DoseEvaluationLib.optimisation.fields import Field
from DoseEvaluationLib.optimisation.objective import Objective
from DoseEvaluationLib.optimisation.samples import Samples
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray

FIRST_GUESS_ITERATIONS = 4
MOST_TIGHTENINGS = 4
PRESCRIBED_PERCENTILES = {"D50": 50, "D95": 5, "D98": 2}


class Solver:
    """Holds the weights, which give the prescription as 1 Gy, from one round of optimisation to the next."""

    def __init__(self, objective: Objective, prescribed_to: str) -> None:
        self.objective, self._prescribed_to = objective, prescribed_to
        starts, sensitivities = zip(*(_first_guess(f, objective.samples) for f in objective.fields), strict=True)
        self.weights, self._sensitivity = np.concatenate(starts) / len(starts), np.concatenate(sensitivities)
        self._bounds = np.zeros(len(self.weights)), np.full(len(self.weights), np.inf)
        # Few photon beams cannot but give the entrance more than the target. It must only get no worse.
        objective.ceiling = np.maximum(objective.ceiling, self.dose()[objective.samples.tissue])

    def dose(self) -> FloatArray:
        return self.objective.group_doses(self.weights).sum(axis=0)

    def prescribed(self, dose: FloatArray) -> float:
        """The figure of the target's dose that the prescription fixes."""
        own = dose[self.objective.samples.target]
        percentile = PRESCRIBED_PERCENTILES.get(self._prescribed_to)
        return float(own.mean() if percentile is None else np.percentile(own, percentile))

    def require_least(self, least: float) -> None:
        """From now on each weight is either zero or at least this."""
        is_kept = self.weights >= least / 2
        self._bounds = np.where(is_kept, least, 0.0), np.where(is_kept, np.inf, 0.0)
        self.weights = np.clip(self.weights, *self._bounds)

    def solve(self, evaluations: int) -> None:
        """Goals that are missed are then tightened, and the optimisation goes on."""
        with progress.stage("", 0.0, 0.5 if self.objective.goals else 1.0):
            self._minimise(evaluations)
        with progress.stage("", 0.5 if self.objective.goals else 1.0, 1.0):
            for _ in progress.each(range(MOST_TIGHTENINGS)):
                dose = self.dose()
                prescribed = self.prescribed(dose)
                self.objective.level /= prescribed
                if not sum(goal.tighten(dose / prescribed) for goal in self.objective.goals):
                    break
                self._minimise(evaluations // 2)

    def _minimise(self, evaluations: int) -> None:
        # Cost and variables are scaled to a curvature near 1, so that large and small weights converge alike.
        start, sensitivity, done = self.weights, self._sensitivity, itertools.count()
        points = self.objective.samples.treated.stop
        scale = np.sqrt((start + 0.1 * start.mean()) / (sensitivity + 0.1 * sensitivity.mean()))

        def scaled(variables: FloatArray) -> tuple[float, FloatArray]:
            progress.report(next(done) / evaluations)
            cost, gradient = self.objective(variables * scale)
            return cost * points / 2, gradient * scale * points / 2

        result = optimize.minimize(
            scaled,
            start / scale,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(self._bounds[0] / scale, self._bounds[1] / scale),
            options={"maxfun": evaluations, "gtol": 0},
        )
        self.weights = result.x * scale


def _first_guess(field: Field, samples: Samples) -> tuple[FloatArray, FloatArray]:
    """Weights for about 1 Gy in every scenario, by multiplicative updates; and each weight's dose to the target."""
    treated = samples.treated

    def transposed(values: FloatArray, scenario: int) -> FloatArray:
        padding = 0 if scenario else len(samples.points_mm) - treated.stop
        return field.transposed(np.pad(values, (0, padding)), scenario) / len(field.scenarios)

    scenarios, weights = range(len(field.scenarios)), np.ones(field.size)
    sensitivity = np.sum([transposed(np.ones(treated.stop), scenario) for scenario in scenarios], axis=0)
    weights /= field.dose(weights, 0)[treated].mean()
    for _ in range(FIRST_GUESS_ITERATIONS):
        shortfalls = [transposed(1 / np.maximum(field.dose(weights, s)[treated], 0.05), s) for s in scenarios]
        weights *= np.sum(shortfalls, axis=0) / np.maximum(sensitivity, 1e-3 * sensitivity.max())
    return weights, sensitivity
