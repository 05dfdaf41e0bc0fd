"""`doseready undistort`"""

import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.mr_only_options import add_measurements, read_measurements
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib.outputs import check_output
from SyntheticCTLib.mr_only.settings import UndistortionSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mr", type=Path, metavar="MR", help="the distorted MR, or a synthetic CT made from it")
    add_measurements(parser)
    add_output(parser, "MR", "a .mha, .nrrd or .nii.gz file, or a folder for DICOM")
    add_settings(parser, UndistortionSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib.files import check_image_output, read_image, write_image
    from SyntheticCTLib.mr_only.undistortion import undistort

    settings = settings_from(arguments, UndistortionSettings)
    check_image_output(arguments.out)
    check_output(arguments.out, arguments.overwrite, [arguments.mr, arguments.field, arguments.b0])
    measurements = read_measurements(arguments, settings)
    result = undistort(read_image(arguments.mr), settings, **measurements)
    notes = write_image(result.image, arguments.out, arguments.overwrite)
    text = f"{result.headline}\nWrote the corrected image to {arguments.out}."
    return Outcome({"image": str(arguments.out)} | result.summary(), text, result.notes + notes)
