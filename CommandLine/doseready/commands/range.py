"""`doseready range`."""

import argparse
from pathlib import Path
from typing import Any

from DoseEvaluationLib.range_settings import RangeSettings
from doseready.commands import Outcome
from doseready.evaluation_options import check_report_folder
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figure, text_table
from DoseReadyLib import progress

SHOWN = {
    "r80_mm": "R80",
    "r90_mm": "R90",
    "water_thickness_mm": "water thickness",
    "margin_mm": "usual margin (3.5% + 1 mm)",
    "median_shift_mm": "R80 shift",
    "r90_median_shift_mm": "R90 shift",
    "water_median_difference_mm": "water thickness change",
    "peak_shift_mm": "Bragg peak shift",
    "p95_absolute_shift_mm": "size of R80 shift, 95th percentile",
    "deviation_mm": "deviation",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN", help="an RT Ion Plan: a file or a DICOM folder")
    parser.add_argument("ct", type=Path, metavar="CT", help="an image file or a DICOM folder")
    test = parser.add_argument("test", type=Path, metavar="[TEST]", help="a CT aligned with the first, to compare")
    test.required = False  # With nargs="?", argparse would not find one that follows an option.
    parser.add_argument(
        "--structures", type=Path, metavar="S", help="an RT Structure Set with overrides, couch, bolus and the target"
    )
    add_output(parser, "DIR", "a folder for the maps, their pictures and the table of spots", required=False)
    add_settings(parser, RangeSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, RangeSettings)
    if arguments.out:
        check_report_folder(arguments, [arguments.plan, arguments.ct, arguments.test, arguments.structures])

    from DoseEvaluationLib.plans import read_plan
    from DoseEvaluationLib.range_analysis import analyse_range
    from DoseEvaluationLib.stopping_power_images import read_ct
    from DoseReadyLib import files

    with progress.stage("Reading", 0.0, 0.2):
        plan = read_plan(arguments.plan)
        structures = arguments.structures and files.read_structures(arguments.structures, plan.provenance)
        ct, test = (
            path and read_ct(path, settings.dose.says_stopping_power) for path in (arguments.ct, arguments.test)
        )
    with progress.stage("", 0.2, 0.9):
        analysis = analyse_range(plan, ct, test, structures, settings)
    values = analysis.summary()
    text = _table(values["beams"])
    if arguments.out:
        from DoseEvaluationLib.report.range_folder import write_range_folder

        write_range_folder(analysis, arguments.out, arguments.overwrite)
        values, text = values | {"folder": str(arguments.out)}, f"{text}\n\nWrote {arguments.out}"
    return Outcome(values, text, analysis.notes)


def _table(beams: list[dict[str, Any]]) -> str:
    beams = [b | {"peak_shift_mm": b["bragg_peaks"]["median_shift_mm"]} if "bragg_peaks" in b else b for b in beams]
    rows = [[title, *(figure(beam[key], 1) for beam in beams)] for key, title in SHOWN.items() if key in beams[0]]
    return text_table([["mm, median of rays or spots", *(beam["name"] for beam in beams)], *rows])
