"""`doseready distortion-dose`"""

import argparse
from pathlib import Path

from doseready import mr_only_options
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    reported,
)
from DoseReadyLib import progress
from SyntheticCTLib.mr_only.settings import DistortionDoseSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a CT in the true geometry, placed as it lay in the MR")
    mr_only_options.add_measurements(parser)
    mr_only_options.add_treatment_and_report(parser)
    add_evaluation_settings(parser, DistortionDoseSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, DistortionDoseSettings)
    check_report_folder(arguments, [arguments.ct, arguments.field, arguments.b0, arguments.plan, arguments.structures])
    from DoseReadyLib.files import read_image
    from SyntheticCTLib.mr_only.distortion_dose import distortion_dose

    with progress.stage("Reading", 0.0, 0.05):
        measurements = mr_only_options.read_measurements(arguments, settings.distortion)
        ct = read_image(arguments.ct, "CT")
        treatment = mr_only_options.read_treatment(arguments, ct)
    with progress.stage("Evaluating", 0.05, 0.8):
        findings = distortion_dose(ct, settings, **measurements, **treatment)
    return reported(findings, arguments)
