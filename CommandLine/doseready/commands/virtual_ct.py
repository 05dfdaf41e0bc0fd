import argparse
from pathlib import Path

from doseready import cone_beam_options as shared
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from ScatterCorrectionLib.settings import DeformationSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scan", type=Path, metavar="CBCT", help="a reconstructed 3D or 4D cone-beam CT, or a scan's projections"
    )
    shared.add_prior(parser, required=True)
    add_output(parser, "CT", shared.CT_OUTPUT)
    shared.add_placing_plan(parser)
    add_settings(parser, DeformationSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, DeformationSettings)
    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib.phases import read_phases
    from ScatterCorrectionLib.inputs import open_cone_beam
    from ScatterCorrectionLib.pipeline import deform_prior
    from ScatterCorrectionLib.result_files import check_ct_output, write_reconstruction

    check_ct_output(arguments.out, arguments.overwrite, shared.input_paths(arguments))
    with progress.stage("Reading", 0.0, 0.05):
        prior, plan = read_phases(arguments.prior), arguments.plan and read_plan(arguments.plan)
    with progress.stage("Reading", 0.05, 0.12):
        cone_beam = open_cone_beam(arguments.scan, settings.day.reading, plan)
    check_ct_output(arguments.out, arguments.overwrite, (), prior + (cone_beam if isinstance(cone_beam, list) else []))
    with progress.stage("", 0.12, 0.96):
        result = deform_prior(cone_beam, prior, settings)
    with progress.stage("Writing", 0.96, 1.0):
        files, notes = write_reconstruction(result, arguments.out, arguments.overwrite)
    summary = result.summary()
    lines = [f"Wrote the virtual CT, {shared.grid_text(summary)}, to {arguments.out}.", shared.shift_text(summary)]
    lines += [f"Check the breathing in {files['breathing_plot']}."] if files["breathing_plot"] else []
    return Outcome(files | summary, "\n".join(lines), result.notes + notes)
