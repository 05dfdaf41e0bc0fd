"""`doseready validate`"""

import argparse
import sys
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figures_table
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.tables import headline

COLUMNS = {
    "patients": ("patients", 0),
    "mae_hu": ("MAE (HU)", 1),
    "bone_dice": ("bone Dice", 3),
    "proton_r80_mm": ("R80 (mm)", 2),
    "photon_dmean_percent": ("photon Dmean (%)", 2),
    "seconds": ("time (s)", 1),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, help="a folder of patient folders, each with mr and ct, or a CSV list")
    add_output(parser, "DIR", "the folder for the report and its tables")
    add_settings(parser, ValidationSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, ValidationSettings)
    from DoseEvaluationLib.report.folder import REPORT
    from SyntheticCTLib.validation.cross_validation import validate

    validation = validate(arguments.cohort, settings, arguments.out, arguments.overwrite)
    for problem in validation.problems:
        print(f"\rdoseready validate: {problem.message}", file=sys.stderr)
    results, report = validation.summary(), arguments.out / REPORT
    table = figures_table("method", results["methods"], COLUMNS)
    return Outcome(
        {"report": str(report)} | results, f"{headline(results)}\n{table}\nReport: {report}", validation.notes
    )
