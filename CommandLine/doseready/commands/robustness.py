"""`doseready robustness`."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from DoseEvaluationLib.plan_settings import RobustnessSettings
from doseready.commands import Outcome
from doseready.evaluation_options import check_report_folder
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figure, text_table
from DoseReadyLib import progress

SHOWN = ("d95_gy", "mean_gy", "d2_gy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN", help="an RT Plan or RT Ion Plan: a file or a DICOM folder")
    parser.add_argument("ct", type=Path, metavar="CT", help="an image file or a DICOM folder")
    parser.add_argument(
        "--structures", type=Path, required=True, metavar="S", help="an RT Structure Set or a label map"
    )
    add_output(parser, "DIR", "a folder for the plot of the bands and their tables", required=False)
    add_settings(parser, RobustnessSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, RobustnessSettings)
    if arguments.out:
        check_report_folder(arguments, [arguments.plan, arguments.ct, arguments.structures])

    from DoseEvaluationLib.plans import read_plan
    from DoseEvaluationLib.robustness import dvh_bands
    from DoseEvaluationLib.stopping_power_images import read_ct
    from DoseReadyLib import files

    with progress.stage("Reading", 0.0, 0.05):
        plan, ct = read_plan(arguments.plan), read_ct(arguments.ct, settings.dose.says_stopping_power)
        structures = files.read_structures(arguments.structures, plan.provenance)
    with progress.stage("", 0.05, 1.0):
        bands = dvh_bands(plan, ct, structures, settings)
    values = bands.summary()
    parts = _tables(values)
    if arguments.out:
        from DoseEvaluationLib.report.robustness_plot import write_bands

        write_bands(bands, arguments.out, arguments.overwrite)
        parts.append(f"Wrote {arguments.out}")
    return Outcome(values, "\n\n".join(parts), bands.notes)


def _tables(values: Mapping[str, Any]) -> list[str]:
    count, errors = len(values["scenarios"]), f"{values['setup_error_mm']:g} mm set-up error"
    errors += f" and {values['range_error_percent']:g}% range error" if values["range_error_percent"] else ""
    rows = [
        [name, *("{nominal:.2f} ({lowest:.2f} to {highest:.2f})".format(**figures[key]) for key in SHOWN)]
        for name, figures in values["structures"].items()
    ]
    goals = [_goal_row(goal, count) for goal in values["goals"]]
    return [
        f"Nominal dose, and its span over {count} scenarios with {errors}.",
        text_table([["structure", *SHOWN], *rows]),
        *([text_table([["structure", "goal", "nominal", "worst", "passed", "outcome"], *goals])] if goals else []),
    ]


def _goal_row(goal: Mapping[str, Any], count: int) -> list[str]:
    nominal, worst = (f"{figure(goal[key], 2)} {goal['unit']}" for key in ("nominal", "worst"))
    return [goal["structure"], goal["goal"], nominal, worst, f"{goal['scenarios_passed']} of {count}", goal["outcome"]]
