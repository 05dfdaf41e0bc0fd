import argparse
import itertools
import os
import sys
import webbrowser
from pathlib import Path
from typing import Any

from DoseEvaluationLib.headline_figures import verdict_line
from doseready.commands import Outcome
from doseready.demo_settings import DemoSettings
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_folder_output, new_output
from ScatterCorrectionLib.comparison.tables import REFERENCE, TITLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(
        parser, "DIR", "the folder for the patients, model and report; by default a new one here", required=False
    )
    parser.add_argument("--no-open", action="store_true", help="do not open the report in a browser")
    add_settings(parser, DemoSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from doseready.demonstration import REPORT_FOLDER, demonstrate
    from doseready.lung_demonstration import demonstrate_lung

    settings, folder = settings_from(arguments, DemoSettings), arguments.out or _unused_folder()
    check_folder_output(folder, arguments.overwrite)
    with new_output(folder, arguments.overwrite) as draft:
        with progress.stage("", 0.0, 0.6 if settings.lung else 1.0):
            evaluation = demonstrate(draft, settings)
        with progress.stage("", 0.6 if settings.lung else 1.0, 1.0):
            lung = demonstrate_lung(draft / "lung", settings).summary() if settings.lung else None
    report, lung_report = ((place / REPORT_FOLDER / "report.html").resolve() for place in (folder, folder / "lung"))
    if not (arguments.no_open or arguments.json) and _has_browser():
        webbrowser.open(report.as_uri())
    values = {"report": str(report)} | evaluation.summary()
    lines = [
        f"Trained a forest on {settings.patients} simulated patient(s), and made a CT from the MR of another.",
        f"It differs from that patient's own CT by {evaluation.images.mae_hu:.0f} HU on average.",
        verdict_line(values),
        f"Report: {report}",
    ]
    if lung:
        values["lung"] = {"report": str(lung_report)} | lung
        lines += ["", *_lung_lines(lung), f"Report: {lung_report}"]
    return Outcome(values, "\n".join(lines))


def _lung_lines(lung: dict[str, Any]) -> list[str]:
    judged = (pair for pair in lung["pairs"] if pair["reference"] == REFERENCE)
    errors = ", ".join(f"{TITLES[pair['test']]} {pair['mae_hu']['mean']:.0f} HU" for pair in judged)
    return [
        f"Simulated a lung patient's cone-beam scan, and made a CT of {lung['phases']} phases from it in three ways.",
        f"They differ from the day's true CT by, on average: {errors}.",
        verdict_line(lung),
    ]


def _unused_folder() -> Path:
    names = itertools.chain(["doseready-demo"], (f"doseready-demo-{number}" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())


def _has_browser() -> bool:
    """On Linux without a screen, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
