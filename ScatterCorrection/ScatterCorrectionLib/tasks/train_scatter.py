from pathlib import Path
from typing import Any

from ScatterCorrectionLib.model_training import train_into
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings


def run(folder: Path, cohort: Path, destination: Path, overwrite: bool, settings: dict[str, Any]) -> dict[str, Any]:
    """It works beside `destination`, so that a cancelled job can resume."""
    return train_into(destination, overwrite, cohort, ScatterTrainingSettings.from_values(settings)).summary()
