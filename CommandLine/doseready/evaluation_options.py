"""What the commands that evaluate have in common."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.plan_settings import PlanSettings
from doseready.options import SettingsType, add_settings, settings_from
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output
from DoseReadyLib.settings import Settings


def add_evaluation_settings(parser: argparse.ArgumentParser, settings_type: type[Settings]) -> None:
    """`prescription_gy` is left None unless it is stated: its default says nothing of another's plan or doses."""
    add_settings(parser, settings_type)
    parser.set_defaults(prescription_gy=None)


def evaluation_settings_from(arguments: argparse.Namespace, settings_type: type[SettingsType]) -> SettingsType:
    default = {"prescription_gy": PlanSettings().prescription_gy} if arguments.prescription_gy is None else {}
    return settings_from(argparse.Namespace(**vars(arguments) | default), settings_type)


def check_report_folder(arguments: argparse.Namespace, inputs: Iterable[Path | None]) -> None:
    check_output(arguments.out, arguments.overwrite, [*inputs, *files_in(vars(arguments)).values()])
    if arguments.out.is_file():
        raise InputError(f"Output {arguments.out} is a file, and the report needs a folder. Choose another name.")
