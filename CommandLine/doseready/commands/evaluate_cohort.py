"""`doseready evaluate-cohort`"""

import argparse
import sys
from pathlib import Path

from DoseEvaluationLib.cohort_settings import CohortSettings
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    verdict_outcome,
)
from doseready.options import add_output
from doseready.tables import text_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cohort",
        type=Path,
        nargs="+",
        metavar="COHORT",
        help="a folder of patient folders, a CSV list with the columns reference and test, or folders from `evaluate`",
    )
    add_output(parser, "DIR", "the folder for the cohort's report and tables, and each patient's own")
    add_evaluation_settings(parser, CohortSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, CohortSettings)
    check_report_folder(arguments, arguments.cohort)
    from DoseEvaluationLib.cohort_evaluation import evaluate_cohort
    from DoseEvaluationLib.report.folder import REPORT

    cohort = evaluate_cohort(arguments.cohort, settings, arguments.out, arguments.overwrite, arguments.prescription_gy)
    for problem in cohort.problems:
        print(f"\rdoseready evaluate-cohort: {problem}", file=sys.stderr)
    not_passed: dict[str, list[str]] = {}
    for patient in cohort.patients:
        if patient.verdict != "pass":
            not_passed.setdefault(" ".join([f"{patient.verdict}.", *patient.reasons]), []).append(patient.name)
    lines = [text_table(cohort.table()), *(f"{', '.join(names)}: {why}" for why, names in not_passed.items())]
    return verdict_outcome(cohort.summary(), arguments.out / REPORT, "\n".join(lines))
