from pathlib import Path
from typing import Any

from DoseEvaluationLib.report.folder import REPORT
from SyntheticCTLib.validation.cross_validation import validate
from SyntheticCTLib.validation.settings import ValidationSettings


def run(folder: Path, cohort: Path, destination: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """It writes to `destination` itself, so that its work outlives a cancelled job."""
    validation = validate(cohort, ValidationSettings.from_values(settings), destination)
    summary = {"report": str(destination / REPORT)} | validation.summary()
    return {"summary": summary, "problems": [problem.message for problem in validation.problems]}
