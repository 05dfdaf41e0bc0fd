from pathlib import Path
from typing import Any

from DoseReadyLib.outputs import check_output
from SyntheticCTLib.cohort import read_cohort, without
from SyntheticCTLib.model import save_model
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.training import checkpoints_beside, train


def run(
    folder: Path, cohort: Path, leave_out: tuple[str, ...], destination: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    """The caller moves the model to `destination`, which must be none of the cohort's files."""
    cases = read_cohort(cohort)
    table = Path(settings["ct_calibration"]) if settings.get("ct_calibration") else None
    check_output(
        destination, True, [cohort, table, *(path for case in cases for path in (*case.mrs, case.ct, case.mask))]
    )
    with checkpoints_beside(destination, TrainingSettings.from_values(settings)) as resumable:
        model = train(without(cases, leave_out), resumable)
        save_model(model, folder / "model")
    return {"model": folder / "model", "summary": model.summary()}
