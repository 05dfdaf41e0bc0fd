"""`doseready recalculate`."""

import argparse
from pathlib import Path

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.evaluation_settings import files_in
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN", help="an RT Plan or RT Ion Plan: a file or a DICOM folder")
    ct = parser.add_argument(
        "ct",
        type=Path,
        metavar="[CT]",
        help="an image file or a DICOM folder; without it, densities are assumed from the structures",
    )
    ct.required = False  # With nargs="?", argparse would not find a CT that follows an option.
    parser.add_argument(
        "--structures",
        type=Path,
        metavar="S",
        help="an RT Structure Set with the body outline, density overrides, couch and bolus",
    )
    add_output(parser, "DOSE", "a .dcm file or a folder for an RT Dose, or a .mha, .nrrd or .nii.gz file")
    add_settings(parser, DoseSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseEvaluationLib.plans import read_plan
    from DoseEvaluationLib.stopping_power_images import read_ct
    from DoseReadyLib import files

    settings = settings_from(arguments, DoseSettings)
    inputs = [arguments.plan, arguments.ct, arguments.structures, *files_in(vars(arguments)).values()]
    files.check_image_output(arguments.out)
    check_output(arguments.out, arguments.overwrite, inputs)
    with progress.stage("Reading", 0.0, 0.2):
        plan = read_plan(arguments.plan)
        structures = arguments.structures and files.read_structures(arguments.structures, plan.provenance)
        ct = arguments.ct and read_ct(arguments.ct, settings.says_stopping_power)

    from DoseEvaluationLib.recalculated_plan import dose_of

    with progress.stage("", 0.2, 0.9):
        result = dose_of(plan, ct, structures, settings)
    with progress.stage("Writing", 0.9, 1.0):
        notes = result.notes + files.write_image(result.dose, arguments.out, arguments.overwrite)
    return Outcome({"dose": str(arguments.out)} | result.summary(), f"Wrote {arguments.out}: {result.headline}.", notes)
