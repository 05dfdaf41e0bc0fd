"""`doseready evaluate`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from doseready.commands import Outcome
from doseready.evaluation_options import add_evaluation_settings, check_report_folder, evaluation_settings_from
from doseready.options import add_output
from doseready.tables import text_table
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError

if TYPE_CHECKING:
    import SimpleITK as sitk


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
    inputs = [arguments.reference, arguments.test, arguments.plan, arguments.structures, arguments.mask]
    inputs += [arguments.registration, arguments.field_of_view, arguments.planned_dose, *(arguments.doses or ())]
    check_report_folder(arguments, inputs)
    from DoseEvaluationLib.evaluation import evaluate
    from DoseEvaluationLib.evaluation_inputs import structures_owner
    from DoseEvaluationLib.plans import read_plan
    from DoseEvaluationLib.report import write_evaluation
    from DoseReadyLib.files import read_dose, read_mask, read_structures
    from DoseReadyLib.provenance import provenance_of
    from DoseReadyLib.registration.stored import read_registration

    with progress.stage("Reading", 0.0, 0.05):
        reference, test = (
            _read_ct(getattr(arguments, role), settings.holds_stopping_power(role)) for role in ("reference", "test")
        )
        plan = arguments.plan and read_plan(arguments.plan)
        doses = arguments.doses and (read_dose(arguments.doses[0]), read_dose(arguments.doses[1]))
        owner = structures_owner(reference, test, settings.alike, plan, doses)
        planned_dose = arguments.planned_dose and read_dose(arguments.planned_dose, owner)
        structures = arguments.structures and read_structures(arguments.structures, belonging_to=owner)
        mask = arguments.mask and read_mask(arguments.mask)
        field_of_view = arguments.field_of_view and read_mask(arguments.field_of_view)
        registration = arguments.registration and read_registration(
            arguments.registration, provenance_of(reference), provenance_of(test)
        )
    with progress.stage("Evaluating", 0.05, 0.8):
        evaluation = evaluate(
            reference,
            test,
            settings,
            plan=plan,
            doses=doses,
            structures=structures,
            mask=mask,
            registration=registration,
            field_of_view=field_of_view,
            planned_dose=planned_dose,
            prescription_gy=arguments.prescription_gy,
        )
    with progress.stage("Writing the report", 0.8, 1.0):
        report = write_evaluation(evaluation, arguments.out, arguments.overwrite)

    checks = [[check.name, check.measured, check.tolerance, check.outcome] for check in evaluation.checks]
    lines = [
        f"Verdict: {evaluation.verdict}. {' '.join(evaluation.reasons)}",
        *evaluation.basis,
        f"Target: {evaluation.target.structure.name} ({evaluation.target.found_as})",
        *(f"{step.name}: {step.effect}" for step in evaluation.like_for_like.steps if step.applied),
        text_table([["check", "measured", "tolerance", "result"], *checks]),
        f"Report: {report}",
    ]
    return Outcome({"report": str(report)} | evaluation.summary(), "\n".join(lines), evaluation.notes)


def _read_ct(path: Path, is_stopping_power: bool) -> "sitk.Image":
    from DoseReadyLib.files import read_image, read_stopping_power
    from DoseReadyLib.phases import is_4d

    try:
        return read_stopping_power(path) if is_stopping_power else read_image(path, "CT")
    except InputError as error:
        if is_4d(path):
            way_out = "Use `doseready evaluate-4d`, or name one phase."
            raise InputError(f'"{path}" holds several breathing phases. {way_out}') from error
        raise
