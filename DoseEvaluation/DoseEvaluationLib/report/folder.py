"""An evaluation's output folder. The page is made from results.json and figures/, so it is cheap to make again."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from DoseEvaluationLib.cross_check import CrossCheck
from DoseEvaluationLib.dvh_table import write_dvh_table
from DoseEvaluationLib.earlier_outputs import of_earlier_report
from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.report.page import render
from DoseEvaluationLib.result_tables import tables_of
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.images import mask_of
from DoseReadyLib.itk_files import write_transform
from DoseReadyLib.outputs import new_output
from DoseReadyLib.spreadsheets import write_rows

REPORT = "report.html"
RESULTS = "results.json"
FIGURES = "figures"


def write_evaluation(evaluation: Evaluation, folder: Path, overwrite: bool = False) -> Path:
    """Write the report and all that it rests on, and return the report's path."""
    from DoseEvaluationLib.plans import write_plan
    from DoseEvaluationLib.report.figures import draw_figures
    from DoseEvaluationLib.report.range_folder import spot_rows

    results = evaluation.summary()
    results["created"] = datetime.now().astimezone().isoformat(" ", "minutes")
    with new_output(folder, overwrite, of_earlier_report(folder)) as draft:
        (draft / FIGURES).mkdir(parents=True)
        with progress.stage("Drawing the report", 0.0, 0.8):
            results["figures"] = draw_figures(evaluation, draft / FIGURES)
        with progress.stage("Writing the results", 0.8, 1.0):
            images = {
                "reference_dose": evaluation.reference_dose,
                "test_dose": evaluation.test_dose,
                "ct_difference": evaluation.ct_difference,
                "dose_difference": evaluation.dose_difference,
                "gamma": evaluation.gammas[0].map,
            }
            if mask_of(evaluation.like_for_like.filled).any():
                images["filled"] = evaluation.like_for_like.filled
            if evaluation.reproduction:
                images["planning_system_gamma"] = evaluation.reproduction.gammas[0].map
            if transform := evaluation.like_for_like.transform:
                write_transform(transform, draft / "transform.h5")
            for name, image in progress.each(images.items()):
                write_image(image, draft / f"{name}.nrrd")
            if evaluation.plan and evaluation.plan_is_ours:
                write_plan(evaluation.plan, draft / "plan.dcm")
            write_dvh_table(evaluation.reference_dvhs, evaluation.settings.dvh, draft / "reference_dvh.csv")
            write_dvh_table(evaluation.test_dvhs, evaluation.settings.dvh, draft / "test_dvh.csv")
            for name, rows in ({"checks": results["checks"]} | tables_of(results)).items():
                write_rows(rows, draft / f"{name}.csv")
            beams = evaluation.ranges.beams if evaluation.ranges else ()
            if spots := [row for beam in beams if beam.spots for row in spot_rows(beam, has_test=True)]:
                write_rows(spots, draft / "spots.csv")
            _write_results_and_page(results, draft / FIGURES, draft)
    return folder / REPORT


def add_cross_check(folder: Path, cross_check: CrossCheck) -> dict[str, Any]:
    """Put another tool's figures into a written evaluation, in place of any earlier ones, and return the comparison."""
    if not (folder / RESULTS).is_file():
        raise InputError(f'Folder "{folder}" has no {RESULTS}. Give the output folder of an evaluation.')
    results = json.loads((folder / RESULTS).read_text(encoding="utf-8"))
    comparison = cross_check.beside(results)
    with new_output(folder, overwrite=True) as draft:
        draft.mkdir()
        _write_results_and_page(results | {"cross_check": comparison}, folder / FIGURES, draft)
    return comparison


def _write_results_and_page(results: dict[str, Any], figures: Path, folder: Path) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=2, allow_nan=False), encoding="utf-8")
    (folder / REPORT).write_text(render("report.html", _with_later_entries(results), figures), encoding="utf-8")


def _with_later_entries(results: dict[str, Any]) -> dict[str, Any]:
    """A folder from before photon plans lacks these. None stands for "not recorded"."""
    page = dict.fromkeys(("calculation", "noise_floor", "planning_system", "robustness")) | results
    if plan := results["plan"]:
        beams = [{"has_range_shifter": None} | beam for beam in plan["beams"]]
        page["plan"] = {"radiation": "proton"} | plan | {"beams": beams}
    if ranges := results["range"]:
        page["range"] = ranges | {"beams": [{"bragg_peaks": None} | beam for beam in ranges["beams"]]}
    return page
