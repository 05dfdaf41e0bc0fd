"""The steps of the evaluations that sum up many: a 4D CT's phases, and a cohort's patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from DoseEvaluationLib import tasks
from DoseEvaluationLib.cohort_settings import CohortSettings
from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.headline_figures import TARGET_DOSES, verdict_line
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.scene.arguments import checked_folder, for_worker
from DoseEvaluationLib.scene.evaluation import keep_report_folder
from DoseEvaluationLib.scene.figures import add_records, add_report
from DoseEvaluationLib.scene.plans import add_plan, plan_for_task, plan_notes
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.charts import Chart
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.scene.sequences import phases_of, shown_volume

_SIDES = ("reference", "test")


def phases(
    module: str,
    ctNodes: tuple[Any, Any],
    plan: Any,
    structuresNode: Any,
    out: Path | str | None,
    overwrite: bool,
    values: dict[str, Any],
) -> Steps[Result]:
    referenceNode, testNode = ctNodes
    frame = Frame(shown_volume(referenceNode), is_registering=values.get("align", "none") != "none")
    values = for_worker(values, frame)
    PhaseSettings.from_values(values)
    arguments = {
        "reference": phases_of(referenceNode, frame, "reference CT"),
        "test": phases_of(testNode, frame, "test CT"),
        "plan": plan and plan_for_task(plan, frame),
        "structures": structuresNode and frame.structures(structuresNode),
    }
    folder = checked_folder(out, overwrite, [arguments["plan"], *files_in(values).values()]) if out else None
    name, notes = testNode.GetName(), plan_notes(plan, frame)
    found = yield Call(tasks.EVALUATE_4D, arguments | {"settings": values})
    summary = found["summary"]
    failures = keep_report_folder(found, folder, overwrite)
    notes = [*failures, summary["calculation"]["statement"], *summary["notes"], *notes]
    outputs = Outputs(module, frame, verdict_line(summary), notes, f"{name} 4D evaluation")
    for side in reversed(_SIDES):
        title = f"Accumulated {side} dose of {name}"
        outputs.volume(f"{side}_dose", title, found[f"{side}_dose"], Look.DOSE, over=frame.anchorNode)
    if found["interplay_dose"] is not None:
        title = f"Dose with interplay of {name}"
        outputs.volume("interplay_dose", title, found["interplay_dose"], Look.DOSE, over=frame.anchorNode)
    _add_text_table(outputs, "figures", f"Figures over the phases of {name}", found["table"])
    _add_phase_figures(outputs, name, summary)
    add_report(outputs, name, found["report"])
    if found["plan"]:
        add_plan(outputs, f"Test plan of {name}", found["plan"], frame.anchorNode)
    return outputs.result(summary)


def cohort(module: str, sources: list[Path], out: Path | str, values: dict[str, Any]) -> Steps[Result]:
    CohortSettings.from_values(values)
    folder = absolute(out)
    # Only the worker finds the patients' files, which a folder that is replaced could hold.
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"Output {folder} already exists. Choose a new or empty folder.")
    checked_folder(folder, False, sources)
    found = yield Call(tasks.EVALUATE_COHORT, {"sources": sources, "settings": values})
    summary, name = found["summary"], folder.name
    where = keep_report_folder(found, folder, False) or [f"Each patient's own report opens from {summary['report']}."]
    notes = [*found["problems"], *summary["calculations"], *summary["notes"], *where]
    outputs = Outputs(module, None, verdict_line(summary), notes, f"{name} cohort")
    _add_text_table(outputs, "figures", f"Acceptance rule of {name}", found["table"])
    patients = [
        {"patient": one["name"], "verdict": one["verdict"], "radiation": one["radiation"]} | one["figures"]
        for one in summary["patients"]
    ]
    add_records(outputs, "patients", f"Patients of {name}", patients)
    add_records(outputs, "doses", f"Dose statistics of {name}", summary["doses"])
    spreads = [{"figure": figure} | spread for figure, spread in summary["statistics"].items()]
    add_records(outputs, "statistics", f"Other statistics of {name}", spreads)
    add_records(outputs, "correlations", f"Correlations of {name}", summary["correlations"])
    add_report(outputs, name, found["report"])
    return outputs.result(summary)


def _add_text_table(outputs: Outputs, role: str, name: str, rows: Sequence[Sequence[str]]) -> None:
    outputs.table(role, name, {title[0].upper() + title[1:]: cells for title, *cells in zip(*rows, strict=True)})


def _add_phase_figures(outputs: Outputs, name: str, summary: Mapping[str, Any]) -> None:
    each, target = summary["phases"], summary["target"]["name"]
    rows = [{"phase": phase["name"], "verdict": phase["verdict"]} | phase["figures"] for phase in each]
    add_records(outputs, "phases", f"Phases of {name}", rows)
    doses = [
        {"phase": phase["name"], "structure": structure, "dose": side} | figures
        for phase in each
        for side in _SIDES
        for structure, figures in phase["structures"][side].items()
    ]
    doses += [
        {"phase": "accumulated", "structure": structure, "dose": side}
        | {key: row[f"accumulated_{side}"] for key, row in figures.items()}
        for side in _SIDES
        for structure, figures in summary["structures"].items()
    ]
    add_records(outputs, "dvh_table", f"DVH figures of {name}", doses)
    goals = [{"phase": phase["name"]} | goal for phase in each for goal in phase["goals"]["test"]]
    goals += [{"phase": "accumulated"} | goal["test"]["accumulated"] for goal in summary["goals"]]
    add_records(outputs, "goals", f"Goals of {name}", goals)
    chart = Chart(outputs, "phase_chart", f"Target dose by phase of {name}", "Phase", "Dose (Gy)")
    for key in TARGET_DOSES:
        reference, test = ([phase["structures"][side][target][key] for phase in each] for side in _SIDES)
        chart.add_pair([float(phase["name"]) for phase in each], reference, test, label_for(key.removesuffix("_gy")))
