from pathlib import Path
from typing import Any

from SyntheticCTLib.cohort import read_cohort, without
from SyntheticCTLib.model import save_model
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.training import check_model_output, checkpoints_beside, train


def run(
    folder: Path, cohort: Path, leave_out: tuple[str, ...], destination: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    """The caller moves the model to `destination`, which must be none of the cohort's files."""
    cases, chosen = read_cohort(cohort), TrainingSettings.from_values(settings)
    check_model_output(destination, True, cohort, cases, chosen)
    with checkpoints_beside(destination, chosen) as resumable:
        model = train(without(cases, leave_out), resumable)
        save_model(model, folder / "model")
    return {"model": folder / "model", "summary": model.summary(), "notes": (model.training_cts.note(),)}
