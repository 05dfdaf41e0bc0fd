"""An evaluation with figures of the job that it was made for."""

from dataclasses import dataclass, fields
from typing import Any

from DoseEvaluationLib.evaluation_results import Evaluation


@dataclass(frozen=True, eq=False)
class Findings(Evaluation):
    further: dict[str, Any]

    @classmethod
    def of(cls, evaluation: Evaluation, further: dict[str, Any], sentences: list[str]) -> "Findings":
        values = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)}
        values["notes"] = (*sentences, *evaluation.notes)
        return cls(**values, further=further)

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.further
