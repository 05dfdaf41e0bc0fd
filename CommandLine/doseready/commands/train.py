import argparse
import os
import statistics
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from SyntheticCTLib.settings import TrainingSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cohort", type=Path, help="a folder of patient folders, each with mr (or cbct) and ct, or a CSV list"
    )
    add_output(parser, "MODEL", "the model file, such as pelvis.doseready")
    parser.add_argument(
        "--leave-out", action="append", default=[], metavar="PATIENT", help="a patient to keep for testing; repeatable"
    )
    add_settings(parser, TrainingSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from SyntheticCTLib.cohort import read_cohort, without
    from SyntheticCTLib.model import save_model
    from SyntheticCTLib.training import check_model_output, checkpoints_beside, train

    settings = settings_from(arguments, TrainingSettings)
    cases = read_cohort(arguments.cohort)
    check_model_output(arguments.out, arguments.overwrite, arguments.cohort, cases, settings)
    with checkpoints_beside(arguments.out, settings) as resumable:
        model = train(without(cases, tuple(arguments.leave_out)), resumable)
        if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
            raise SystemExit(0)  # Of torchrun's processes, the first writes the model.
        save_model(model, arguments.out, arguments.overwrite)
    text = f"Trained {model.method} on {model.patients} patient(s) and wrote {arguments.out}."
    if errors_hu := model.fitted.held_out_mae_hu:
        text += (
            f"\nThe part of the model that did not see a patient has an MAE of {statistics.mean(errors_hu):.0f} HU "
            f"on them ({min(errors_hu):.0f} to {max(errors_hu):.0f})."
        )
    return Outcome({"model": str(arguments.out)} | model.summary(), text, (model.training_cts.note(),))
