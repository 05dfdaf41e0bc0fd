"""ScatterNet, trained once on the simulated cohort and kept. The cohort never holds the lung 4D CT."""

from ScatterCorrectionLib.scatter.model import load_model, save_model
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.training import train_scatter
from Testing.Accuracy._scatter_cases import FOLDER, training_cohort

MODEL_PATH = FOLDER / "scatternet.doseready"
SETTINGS = ScatterTrainingSettings.from_values(
    {
        "steps": 1200,
        "validation_share": 0.16,
        "virtual_spacing_mm": 3.0,
        "registration_spacing_mm": 4.5,
        "checkpoints": str(FOLDER / "scatternet.checkpoints"),
    }
)


def trained_model():
    if not MODEL_PATH.exists():
        save_model(train_scatter(training_cohort(), SETTINGS), MODEL_PATH)
    return load_model(MODEL_PATH)
