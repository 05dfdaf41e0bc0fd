"""Clinical goals as costs. Doses are fractions of the prescription."""

from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.goal_text import INDICES, VOLUMES, Goal
from DoseEvaluationLib.optimisation.samples import Samples
from DoseReadyLib.arrays import FloatArray

SAFETY = 0.01
"""Of a limit: how far inside it the optimiser aims."""
FIRST_WEIGHT, MOST_WEIGHT, WEIGHT_STEP = 1.0, 30.0, 2.5
FURTHEST_AIM = 0.15
"""How far beyond its limit a goal is chased. With the weight's bound, it stops an impossible goal ruining the plan."""
LEAST_DOSE = 1e-3


@dataclass
class GoalCost:
    """A limit on a generalised mean dose, or on the dose that the hottest fraction of a structure gets."""

    structure: str
    points: slice
    shares: FloatArray
    """Each point's share of the structure's volume."""
    sign: int
    """1 for an upper limit, -1 for a lower one."""
    limit: float
    hottest_fraction: float | None
    exponent: float
    emphasis: float
    """Keeps a hot spot in a large organ from counting for less than one in the target."""
    weight: float = FIRST_WEIGHT
    overshoot: float = 0.0
    bias: float = 0.0
    """What the DVH gives, less what the points give."""

    def value(self, dose: FloatArray) -> float:
        own = dose[self.points]
        if self.hottest_fraction is None:
            return self._mean(own)[0]
        order = np.argsort(-own)
        return float(np.interp(self.hottest_fraction, np.cumsum(self.shares[order]), own[order]))

    def miss(self, dose: FloatArray) -> float:
        """Positive where the goal is not met."""
        return self.sign * (self.value(dose) + self.bias - self.limit)

    def cost(self, dose: FloatArray, gradient: FloatArray) -> float:
        """Adds to `gradient`."""
        own = dose[self.points]
        aim = self.limit - self.bias - self.sign * (SAFETY * self.limit + self.overshoot)
        if self.hottest_fraction is None:
            mean, slopes = self._mean(own)
            excess = max(self.sign * (mean - aim), 0.0)
            gradient[self.points] += 2 * self.weight * excess * self.sign * slopes
            return self.weight * excess**2
        # The volume that may break the limit is the part that breaks it most, and costs nothing.
        free = self.hottest_fraction if self.sign > 0 else 1 - self.hottest_fraction
        order, counted = np.argsort(-self.sign * own), np.empty(len(own))
        counted[order] = np.clip(np.cumsum(self.shares[order]) - free, 0, self.shares[order])
        excesses = np.maximum(self.sign * (own - aim), 0)
        pulls = self.weight * self.emphasis * counted * excesses
        gradient[self.points] += 2 * self.sign * pulls
        return float(pulls @ excesses)

    def tighten(self, dose: FloatArray) -> bool:
        """A quadratic cost settles beyond its aim, so the aim moves by the miss. False once met, or given up."""
        miss = self.miss(dose) + SAFETY * self.limit
        is_pursued = miss > SAFETY * self.limit / 2 and (self.weight < MOST_WEIGHT or self.overshoot < FURTHEST_AIM)
        self.overshoot = float(np.clip(self.overshoot + miss, 0, FURTHEST_AIM))
        if is_pursued:
            self.weight = min(self.weight * WEIGHT_STEP, MOST_WEIGHT)
        return is_pursued

    def measured_gy(self, dvh: Dvh) -> float:
        if self.hottest_fraction is None:
            return dvh.geud_gy(self.exponent) or 0.0
        return dvh.dose_at_percent(100 * self.hottest_fraction) or 0.0

    def calibrate(self, dose: FloatArray, dvh: Dvh, prescription_gy: float) -> None:
        """`dvh` is of the same dose. The points miss a structure's very hottest and coldest spots."""
        self.bias = self.measured_gy(dvh) / prescription_gy - self.value(dose)

    def _mean(self, own: FloatArray) -> tuple[float, FloatArray]:
        """The generalised mean, and its gradient."""
        positive = np.maximum(own, LEAST_DOSE) if self.exponent != 1 else own
        scale = float(positive.max() if self.exponent > 0 else positive.min()) or 1.0
        mean = scale * float(self.shares @ (positive / scale) ** self.exponent) ** (1 / self.exponent)
        return mean, self.shares * (positive / (mean or 1.0)) ** (self.exponent - 1)


def goal_cost(goal: Goal, samples: Samples, prescription_gy: float) -> GoalCost | None:
    """None for a goal that can only be checked: an index, or one on a structure outside the image."""
    if goal.quantity in INDICES or goal.structure not in samples.structures:
        return None
    points = samples.structures[goal.structure]
    volume_cc = float(samples.volumes_cc[points].sum())
    is_volume, is_cold = goal.quantity in VOLUMES, goal.quantity in ("DC", "CV")
    amounts = (goal.at, goal.at_unit), (goal.limit, goal.unit)
    (dose, dose_unit), (volume, volume_unit) = amounts if is_volume else amounts[::-1]
    fraction = min(volume / (100 if volume_unit == "%" else volume_cc), 1.0)
    named = {"Dmax": 0.0, "Dmin": 1.0, "Dmean": None, "gEUD": None}
    return GoalCost(
        goal.structure,
        points,
        samples.volumes_cc[points] / volume_cc,
        1 if goal.relation.startswith("<") != (goal.quantity == "CV") else -1,
        dose / (100 if dose_unit == "%" else prescription_gy),
        named.get(goal.quantity, 1 - fraction if is_cold else fraction),
        (goal.at or 0.01) if goal.quantity == "gEUD" else 1.0,
        max(volume_cc / samples.treated_cc, 1.0),
    )
