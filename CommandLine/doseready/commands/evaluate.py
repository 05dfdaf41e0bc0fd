"""`doseready evaluate`"""

import argparse
from pathlib import Path

from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    reported,
)
from doseready.options import add_output
from DoseReadyLib import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reference", type=Path, required=True, metavar="CT", help="the CT taken as true")
    parser.add_argument(
        "--test", type=Path, required=True, metavar="CT", help="the CT to judge, such as a synthetic one"
    )
    dose = parser.add_mutually_exclusive_group()
    dose.add_argument(
        "--plan", type=Path, help="a photon or proton plan to calculate on both CTs; by default one is made"
    )
    dose.add_argument(
        "--doses", type=Path, nargs=2, metavar=("A", "B"), help="one plan's doses on the reference and on the test CT"
    )
    parser.add_argument(
        "--planned-dose",
        type=Path,
        metavar="DOSE",
        help="the planning system's dose of the plan on the reference CT, to show how well DoseReady reproduces it",
    )
    parser.add_argument(
        "--structures", type=Path, metavar="S", help="an RT Structure Set, label map or mask that holds the target"
    )
    parser.add_argument(
        "--mask", type=Path, metavar="BODY", help="where to take the image metrics; by default the reference's body"
    )
    parser.add_argument(
        "--registration",
        type=Path,
        metavar="REG",
        help="a DICOM Spatial Registration of the two CTs, or an ITK transform from reference to test points",
    )
    parser.add_argument(
        "--field-of-view", type=Path, metavar="MASK", help="where the test CT has data; by default that is found in it"
    )
    add_output(parser, "DIR", "the folder for the report and its results")
    add_evaluation_settings(parser, EvaluationSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, EvaluationSettings)
    given = vars(arguments) | dict(zip(("reference_dose", "test_dose"), arguments.doses or (), strict=False))
    paths = {role: path for role, path in given.items() if isinstance(path, Path) and role != "out"}
    check_report_folder(arguments, paths.values())

    from DoseEvaluationLib.evaluation import evaluate
    from DoseEvaluationLib.evaluation_files import read_inputs

    with progress.stage("Reading", 0.0, 0.05):
        inputs = read_inputs(paths, settings)
    with progress.stage("Evaluating", 0.05, 0.8):
        evaluation = evaluate(**inputs, prescription_gy=arguments.prescription_gy)
    target = f"Target: {evaluation.target.structure.name} ({evaluation.target.found_as})"
    changes = (f"{step.name}: {step.effect}" for step in evaluation.like_for_like.steps if step.applied)
    return reported(evaluation, arguments, target, *changes)
