"""`doseready cone-beam-check`"""

import argparse
from pathlib import Path
from typing import Any

from doseready import mr_only_options
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    reported,
)
from DoseReadyLib import progress
from SyntheticCTLib.mr_only.settings import ConeBeamSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="the synthetic CT that was planned on")
    parser.add_argument("cone_beam", type=Path, metavar="CBCT", help="the first day's cone-beam CT")
    parser.add_argument(
        "--cone-beam-curve", type=Path, metavar="TABLE", help="that scanner's own table from HU to density"
    )
    parser.add_argument(
        "--registration", type=Path, metavar="REG", help="the day's rigid match; by default one is found"
    )
    parser.add_argument(
        "--field-of-view", type=Path, metavar="MASK", help="where the cone-beam CT has data; by default that is found"
    )
    mr_only_options.add_treatment_and_report(parser)
    add_evaluation_settings(parser, ConeBeamSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, ConeBeamSettings)
    inputs = ("ct", "cone_beam", "cone_beam_curve", "registration", "field_of_view", "plan", "structures")
    check_report_folder(arguments, [getattr(arguments, name) for name in inputs])
    from DoseEvaluationLib.engines.calibration_tables import read_calibration
    from DoseReadyLib.files import read_image, read_mask
    from DoseReadyLib.provenance import provenance_of
    from DoseReadyLib.registration.stored import read_registration
    from SyntheticCTLib.mr_only.cone_beam import check_against_cone_beam

    with progress.stage("Reading", 0.0, 0.05):
        ct, cone_beam = read_image(arguments.ct, "CT"), read_image(arguments.cone_beam, "CT")
        given: dict[str, Any] = mr_only_options.read_treatment(arguments, ct) | {
            "curve": arguments.cone_beam_curve and read_calibration(arguments.cone_beam_curve),
            "field_of_view": arguments.field_of_view and read_mask(arguments.field_of_view),
            "registration": arguments.registration
            and read_registration(arguments.registration, provenance_of(ct), provenance_of(cone_beam)),
        }
    with progress.stage("Evaluating", 0.05, 0.8):
        findings = check_against_cone_beam(ct, cone_beam, settings, **given)
    return reported(findings, arguments)
