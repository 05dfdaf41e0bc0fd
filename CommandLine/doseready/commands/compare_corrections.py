import argparse
from pathlib import Path

from doseready import cone_beam_options as shared
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    verdict_outcome,
)
from doseready.options import add_output
from doseready.tables import text_table
from DoseReadyLib import progress
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.tables import pair_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", type=Path, metavar="SCAN", help=shared.SCAN)
    shared.add_prior(parser, required=True)
    shared.add_model(parser)
    parser.add_argument("--structures", type=Path, metavar="S", help="the target and organs, drawn on the prior")
    parser.add_argument("--plan", type=Path, help="the prior's DICOM plan; by default a robust proton plan is made")
    parser.add_argument(
        "--reference", type=Path, metavar="CT", help="a true CT or 4DCT of the day, such as the one that was simulated"
    )
    add_output(parser, "DIR", "the folder for the report, its tables and the CTs")
    add_evaluation_settings(parser, ComparisonSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, ComparisonSettings)
    check_report_folder(arguments, shared.input_paths(arguments))
    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib.files import read_structures
    from DoseReadyLib.phases import read_phases
    from ScatterCorrectionLib.comparison.report import write_comparison
    from ScatterCorrectionLib.comparison.study import compare_corrections
    from ScatterCorrectionLib.inputs import open_model, open_scan

    with progress.stage("Reading", 0.0, 0.01):
        model, plan = open_model(arguments.model), arguments.plan and read_plan(arguments.plan)
        structures = arguments.structures and read_structures(arguments.structures, plan.provenance if plan else None)
        prior, reference = read_phases(arguments.prior), arguments.reference and read_phases(arguments.reference)
    with progress.stage("Reading the scan", 0.01, 0.03):
        placing = None if settings.couch_shift else plan
        scan = open_scan(arguments.scan, settings.day.reading, placing, settings.volume.water_mu_per_mm)
    with progress.stage("", 0.03, 0.96):
        comparison = compare_corrections(
            scan,
            prior,
            settings,
            model,
            structures=structures,
            plan=plan,
            reference=reference,
            prescription_gy=arguments.prescription_gy,
        )
    with progress.stage("Writing the report", 0.96, 1.0):
        report = write_comparison(comparison, arguments.out, arguments.overwrite)
    summary = comparison.summary()
    rows = pair_rows(summary)
    cells = ([cell if isinstance(cell, str) else f"{cell:z.1f}" for cell in row.values()] for row in rows)
    return verdict_outcome(summary, report, text_table([list(rows[0]), *cells]))
