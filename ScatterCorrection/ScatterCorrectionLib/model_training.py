"""Training ScatterNet for a file, as the command line and Slicer do."""

from pathlib import Path

from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output, remove_scratch
from ScatterCorrectionLib.scatter.model import ScatterModel, save_model
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.training import train_scatter


def train_into(path: Path, overwrite: bool, cohort: Path, settings: ScatterTrainingSettings) -> ScatterModel:
    """Unless the user names a folder, checkpoints lie beside the model until it has been written."""
    check_output(path, overwrite, [cohort])
    if path.is_dir():
        raise InputError(f"Output {path} is a folder. Name the model's file, such as lung.scatternet.")
    if path.exists() and cohort.is_dir() and cohort.resolve() in path.resolve().parents[1:]:
        raise InputError(f"Output {path} would replace a patient's file. Choose another output.")
    beside = path.with_name(f"{path.name}.checkpoints")
    checkpoints = {"checkpoints": settings.budget.checkpoints or str(beside)}
    model = train_scatter(cohort, ScatterTrainingSettings.from_values(settings.values() | checkpoints))
    save_model(model, path, overwrite)
    if not settings.budget.checkpoints:
        remove_scratch(beside)
    return model
