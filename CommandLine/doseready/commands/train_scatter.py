import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, help="a folder of patient folders, each with scan and ct, or a CSV list")
    add_output(parser, "MODEL", "the model file, such as lung.scatternet")
    add_settings(parser, ScatterTrainingSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, ScatterTrainingSettings)
    from ScatterCorrectionLib.model_training import train_into

    model = train_into(arguments.out, arguments.overwrite, arguments.cohort, settings)
    text = (
        f"Trained ScatterNet on {model.training_patients} patient(s) for {model.steps} steps, and wrote "
        f"{arguments.out}.\nIn the {model.validation_patients} patient(s) kept aside, its line integrals are "
        f"{model.validation_loss**0.5:.3f} (root mean square) from those of the prior-based correction."
    )
    notes = ("The scans were simulated, so the model is unproven on a real scanner.",) * model.simulated
    return Outcome({"model": str(arguments.out)} | model.summary(), text, notes)
