"""What the scene gets of an evaluation that was made for another job."""

from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.report import write_evaluation
from DoseReadyLib import progress


def for_scene(evaluation: Evaluation, folder: Path) -> dict[str, Any]:
    with progress.stage("Writing the report", 0.8, 1.0):
        report = write_evaluation(evaluation, folder / "evaluation")
    return {
        "report": report,
        "summary": evaluation.summary(),
        "basis": evaluation.basis,
        "dose_difference": evaluation.dose_difference,
        "ct_difference": evaluation.ct_difference,
        "gamma": evaluation.gammas[0].map,
    }
