"""The steps of an evaluation in the scene: ours, SlicerRT's cross-check, and the nodes."""

import dataclasses
from pathlib import Path
from typing import Any

from DoseEvaluationLib import tasks
from DoseEvaluationLib.earlier_outputs import of_earlier_report
from DoseEvaluationLib.headline_figures import verdict_line
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.result_tables import tables_of
from DoseEvaluationLib.scene import figures
from DoseEvaluationLib.scene.arguments import keep_folder
from DoseEvaluationLib.scene.image_figures import add_image_figures
from DoseEvaluationLib.scene.plans import add_plan
from DoseEvaluationLib.scene.slicer_rt_engine import SecondOpinion
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, JobFailed, Steps
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.results import Outputs

_VOLUMES = {
    "gamma": Look.GAMMA,
    "dose_difference": Look.DOSE_DIFFERENCE,
    "ct_difference": Look.CT_DIFFERENCE,
    "reference_dose": Look.DOSE,
    "test_dose": Look.DOSE,
}


def cross_checked(evaluation: dict[str, Any], settings: GammaSettings) -> Steps[dict[str, Any]]:
    """The comparison with SlicerRT, which the report then shows too."""
    summary, opinion = evaluation["summary"], SecondOpinion()
    for which in ("reference", "test"):
        ours = {name: both[which] for name, both in summary["structures"].items()}
        opinion.add_dvhs(which, evaluation[f"{which}_dose"], evaluation["structures"], ours)
    doses = evaluation["reference_dose"], evaluation["test_dose"]
    opinion.add_gamma(
        doses, evaluation["gamma"], summary["gamma"][0], **settings.values() | {"physical_dose_rbe": None}
    )
    cross_check = opinion.cross_check()
    try:
        arguments = {"report": evaluation["report"], "cross_check": dataclasses.asdict(cross_check)}
        return (yield Call(tasks.ADD_CROSS_CHECK, arguments))
    except (InputError, JobFailed):
        notes = (*cross_check.notes, "The cross-check could not be added to the report.")
        return dataclasses.replace(cross_check, notes=notes).beside(summary)


def keep_report_folder(evaluation: dict[str, Any], folder: Path | None, overwrite: bool) -> list[str]:
    """Copies the job's report folder and names it in the summary. Returns a note if that fails."""
    failures = keep_folder(evaluation["report"].parent, folder, overwrite, of_earlier_report(folder)) if folder else []
    if folder and not failures:
        evaluation["summary"]["report"] = str(folder / evaluation["report"].name)
    return failures


def add_evaluation(module: str, frame: Frame, name: str, evaluation: dict[str, Any], notes: list[str]) -> Outputs:
    summary = evaluation["summary"]
    comparison, steps = summary.get("cross_check"), summary["like_for_like"]["steps"]
    changes = [f"{step['name']}: {step['effect']}" for step in steps if step["applied"]]
    notes = [*figures.cross_check_notes(comparison), *evaluation["basis"], *changes, *summary["notes"], *notes]
    outputs = Outputs(module, frame, verdict_line(summary), notes, f"{name} evaluation")
    for role, look in _VOLUMES.items():
        outputs.volume(role, f"{label_for(role)} of {name}", evaluation[role], look, over=frame.anchorNode)
    if evaluation["test_ct"] is not None:
        judged = with_provenance(evaluation["test_ct"], notes=(*provenance_of(evaluation["test_ct"]).notes, *changes))
        outputs.volume("test_ct", f"{name} as judged", judged, Look.CT, over=frame.anchorNode)
    if evaluation["filled"] is not None:
        outputs.mask("filled", f"Filled part of {name}", evaluation["filled"])
    figures.add_checks(outputs, name, summary)
    figures.add_report(outputs, name, evaluation["report"])
    if evaluation["plan"]:
        add_plan(outputs, f"Test plan of {name}", evaluation["plan"], frame.anchorNode)
    curves = {f", {which}": curves for which, curves in evaluation["curves"].items()}
    figures.add_dvh_charts(outputs, name, curves, evaluation["structures"])
    figures.add_cross_check_table(outputs, name, comparison)
    figures.add_dose_differences(outputs, "dvh_table", name, summary)
    figures.add_gamma_figures(outputs, "gamma_table", name, summary["gamma"])
    add_image_figures(outputs, "image_table", name, summary["images"], summary["image_details"])
    for role, rows in tables_of(summary).items():
        figures.add_records(outputs, role, f"{label_for(role)} of {name}", rows)
    for side, edges in evaluation["bands"].items():
        title = f"DVH under errors of {name}, {side}"
        figures.add_band_chart(outputs, f"{side}_bands_chart", title, edges, evaluation["structures"])
    if (gamma := evaluation["planning_system_gamma"]) is not None:
        title = f"Gamma against the planning system of {name}"
        outputs.volume("planning_system_gamma", title, gamma, Look.GAMMA, over=frame.anchorNode)
    return outputs
