"""What the commands that evaluate have in common."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.headline_figures import verdict_line
from DoseEvaluationLib.plan_settings import PlanSettings
from doseready.commands import Outcome
from doseready.options import SettingsType, add_settings, settings_from
from doseready.tables import text_table
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_folder_output
from DoseReadyLib.settings import Settings

if TYPE_CHECKING:
    from DoseEvaluationLib.evaluation_results import Evaluation


def add_evaluation_settings(parser: argparse.ArgumentParser, settings_type: type[Settings]) -> None:
    """`prescription_gy` is left None unless it is stated: its default says nothing of another's plan or doses."""
    add_settings(parser, settings_type)
    parser.set_defaults(prescription_gy=None)


def evaluation_settings_from(arguments: argparse.Namespace, settings_type: type[SettingsType]) -> SettingsType:
    default = {"prescription_gy": PlanSettings().prescription_gy} if arguments.prescription_gy is None else {}
    return settings_from(argparse.Namespace(**vars(arguments) | default), settings_type)


def check_report_folder(arguments: argparse.Namespace, inputs: Iterable[Path | None]) -> None:
    check_folder_output(arguments.out, arguments.overwrite, [*inputs, *files_in(vars(arguments)).values()])


def reported(evaluation: "Evaluation", arguments: argparse.Namespace, *remarks: str) -> Outcome:
    from DoseEvaluationLib.report import write_evaluation

    with progress.stage("Writing the report", 0.8, 1.0):
        report = write_evaluation(evaluation, arguments.out, arguments.overwrite)
    checks = [[check.name, check.measured, check.tolerance, check.outcome] for check in evaluation.checks]
    table = text_table([["check", "measured", "tolerance", "result"], *checks])
    return verdict_outcome(evaluation.summary(), report, *evaluation.basis, *remarks, table)


def verdict_outcome(summary: dict[str, Any], report: Path, *lines: str) -> Outcome:
    text = "\n".join([verdict_line(summary), *lines, f"Report: {report}"])
    return Outcome({"report": str(report)} | summary, text, tuple(summary["notes"]))
