"""`doseready recalculate`."""

import argparse
from pathlib import Path

from DoseEvaluationLib.dose_settings import DoseSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN", help="an RT Ion Plan: a file or a DICOM folder")
    parser.add_argument("ct", type=Path, metavar="CT", help="an image file or a DICOM folder")
    parser.add_argument(
        "--structures", type=Path, metavar="S", help="an RT Structure Set whose EXTERNAL structure is the body outline"
    )
    add_output(parser, "DOSE", "a .dcm file or a folder for an RT Dose, or a .mha, .nrrd or .nii.gz file")
    add_settings(parser, DoseSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    import SimpleITK as sitk

    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib import files
    from DoseReadyLib.provenance import provenance_of

    settings = settings_from(arguments, DoseSettings)
    calibration = Path(settings.calibration) if settings.calibration else None
    files.check_image_output(arguments.out)
    check_output(arguments.out, arguments.overwrite, [arguments.plan, arguments.ct, arguments.structures, calibration])
    with progress.stage("Reading", 0.0, 0.2):
        plan, ct = read_plan(arguments.plan), files.read_image(arguments.ct, "CT")
        structures = arguments.structures and files.read_structures(arguments.structures)

    from DoseEvaluationLib.standalone import dose_of

    with progress.stage("", 0.2, 0.9):
        dose, body_notes = dose_of(plan, ct, structures, settings)
    with progress.stage("Writing", 0.9, 1.0):
        notes = provenance_of(dose).notes + files.write_image(dose, arguments.out, arguments.overwrite) + body_notes
    max_gy = float(sitk.GetArrayViewFromImage(dose).max())
    return Outcome(
        {"dose": str(arguments.out), "max_gy": max_gy, "fractions": plan.fractions, "beams": len(plan.beams)},
        f"Wrote {arguments.out}: at most {max_gy:.2f} Gy (RBE) over {plan.fractions} fractions.",
        notes,
    )
