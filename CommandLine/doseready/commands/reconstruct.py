import argparse
from pathlib import Path

from doseready import cone_beam_options as shared
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from ScatterCorrectionLib.settings import WAYS, ReconstructionSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", type=Path, metavar="SCAN", help=shared.SCAN)
    add_output(parser, "CT", shared.CT_OUTPUT)
    shared.add_prior(parser)
    shared.add_model(parser)
    shared.add_placing_plan(parser)
    add_settings(parser, ReconstructionSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, ReconstructionSettings)
    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib.phases import read_phases
    from ScatterCorrectionLib.inputs import open_model, open_scan
    from ScatterCorrectionLib.pipeline import reconstruct
    from ScatterCorrectionLib.result_files import check_ct_output, write_reconstruction

    check_ct_output(arguments.out, arguments.overwrite, shared.input_paths(arguments))
    with progress.stage("Reading", 0.0, 0.03):
        model, plan = open_model(arguments.model), arguments.plan and read_plan(arguments.plan)
        prior = arguments.prior and read_phases(arguments.prior)
        check_ct_output(arguments.out, arguments.overwrite, (), prior)
    with progress.stage("Reading the scan", 0.03, 0.1):
        scan = open_scan(arguments.scan, settings.projections.day.reading, plan, settings.volume.water_mu_per_mm)
    with progress.stage("", 0.1, 0.97):
        result = reconstruct(scan, settings, prior, model)
    with progress.stage("Writing", 0.97, 1.0):
        files, notes = write_reconstruction(result, arguments.out, arguments.overwrite)
    summary = result.summary()
    corrected = f", corrected by {WAYS[result.correction]}" * (result.correction != "none")
    lines = [f"Wrote {shared.grid_text(summary)} to {arguments.out}, by {result.method}{corrected}."]
    lines += [shared.shift_text(summary)] if prior else []
    lines += [f"Field of view: {files['field_of_view']}"]
    lines += [f"Check the breathing in {files['breathing_plot']}."] if files["breathing_plot"] else []
    return Outcome(files | summary, "\n".join(lines), result.notes + notes)
