"""ScatterNet, trained once on the simulated cohort and kept. The cohort never holds the lung 4D CT."""

from ScatterCorrectionLib.scatter.model import load_model, save_model
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.training import train_scatter
from Testing.Accuracy._scatter_cases import FOLDER, training_cohort

STEPS = {"small": 1200, "full": 2500}
VALUES = {
    "validation_share": 0.16,
    "virtual_spacing_mm": 3.0,
    "registration_spacing_mm": 4.5,
    "checkpoints": str(FOLDER / "scatternet.checkpoints"),
}


def trained_model(form):
    path = FOLDER / f"scatternet-{form}.doseready"
    if not path.exists():
        settings = ScatterTrainingSettings.from_values(VALUES | {"network_form": form, "steps": STEPS[form]})
        save_model(train_scatter(training_cohort(), settings), path)
    return load_model(path)
