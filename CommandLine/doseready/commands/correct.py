import argparse
from pathlib import Path

from doseready import cone_beam_options as shared
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from ScatterCorrectionLib.settings import WAYS, CorrectionSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", type=Path, metavar="SCAN", help=shared.SCAN)
    add_output(parser, "SCAN2", "a folder for the corrected line integrals, in RTK's form")
    either = parser.add_mutually_exclusive_group()
    shared.add_prior(either)
    shared.add_model(either)
    shared.add_placing_plan(parser)
    add_settings(parser, CorrectionSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, CorrectionSettings)
    shared.check_scan_output(arguments)
    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib.phases import read_phases
    from ScatterCorrectionLib.correction import correct
    from ScatterCorrectionLib.inputs import open_model, open_scan
    from ScatterCorrectionLib.result_files import write_correction

    with progress.stage("Reading", 0.0, 0.05):
        model, plan = open_model(arguments.model), arguments.plan and read_plan(arguments.plan)
        prior = arguments.prior and read_phases(arguments.prior)
    with progress.stage("Reading the scan", 0.05, 0.15):
        scan = open_scan(arguments.scan, settings.day.reading, plan)
    with progress.stage("", 0.15, 0.95):
        corrected = correct(scan, settings, prior, model)
    with progress.stage("Writing", 0.95, 1.0):
        files = write_correction(corrected, arguments.out, arguments.overwrite)
    text = f"Wrote {len(scan.geometry)} frames to {arguments.out}, with {WAYS[corrected.way]} for their scatter."
    text += f"\nCheck the breathing in {files['breathing_plot']}." * bool(files["breathing_plot"])
    return Outcome(files | corrected.summary(), text, corrected.notes)
