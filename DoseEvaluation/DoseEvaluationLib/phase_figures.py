"""What a 4D evaluation keeps of a dose."""

from dataclasses import dataclass
from typing import Any

from DoseEvaluationLib.goals import GoalResult
from DoseReadyLib.arrays import FloatArray

CURVE_PERCENTS = tuple(step / 2 for step in range(201))


@dataclass(frozen=True, eq=False)
class DoseFigures:
    """Of one dose, in the structures as they lie where it was delivered."""

    structures: dict[str, dict[str, float | None]]
    goals: tuple[GoalResult, ...]
    target_curve_gy: FloatArray
    """The target's dose at each of `CURVE_PERCENTS`."""

    def summary(self) -> dict[str, Any]:
        return {"structures": self.structures, "goals": [goal.summary() for goal in self.goals]}
