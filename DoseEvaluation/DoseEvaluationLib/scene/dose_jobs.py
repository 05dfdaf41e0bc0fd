"""The steps of the jobs round one plan: making it, its dose, and its robustness."""

from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib import tasks
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.plan_settings import PlanSettings, RobustnessSettings
from DoseEvaluationLib.result_tables import band_rows, beam_rows
from DoseEvaluationLib.scene import figures
from DoseEvaluationLib.scene.arguments import for_worker
from DoseEvaluationLib.scene.inputs import ct_for_dose
from DoseEvaluationLib.scene.plans import add_plan, plan_for_task, plan_notes, planning_ct_of
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame, StructuresFrame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.results import Outputs, Result


def make_plan(module: str, ctNode: Any, structuresNode: Any, values: dict[str, Any]) -> Steps[Result]:
    PlanSettings.from_values(values)  # Refuses at once what the worker would.
    frame, name = Frame(ctNode), f"{ctNode.GetName()} test plan"
    ct, structures = _ct(frame, ctNode, values), structuresNode and frame.structures(structuresNode)
    made = yield Call(tasks.PLAN, {"ct": ct, "structures": structures, "settings": for_worker(values)})
    outputs, summary = Outputs(module, frame, made["headline"], made["notes"], name), made["summary"]
    add_plan(outputs, name, made["text"], ctNode)
    outputs.volume("dose", f"Dose of {name}", made["dose"], Look.DOSE, over=ctNode)
    figures.add_records(outputs, "goals", f"Goals of {name}", summary["goals"])
    rows = [{"structure": structure} | row for structure, row in summary["structures"].items()]
    figures.add_records(outputs, "figures", f"DVH figures of {name}", rows)
    figures.add_records(outputs, "beams", f"Beams of {name}", beam_rows(summary))
    return outputs.result(summary)


def recalculate(
    module: str, plan: Any, ctNode: Any, structuresNode: Any, planningCtNode: Any, values: dict[str, Any]
) -> Steps[Result]:
    DoseSettings.from_values(values)
    if not (ctNode or structuresNode):
        raise InputError("A plan needs a CT, or its structures to take densities from. Give either.")
    anchorNode = planningCtNode or planning_ct_of(plan) or ctNode
    frame = Frame(anchorNode) if anchorNode else StructuresFrame(structuresNode)
    ct = _ct(frame, ctNode, values) if ctNode else None
    arguments = {"plan": plan_for_task(plan, frame), "structures": structuresNode and frame.structures(structuresNode)}
    name = f"on {ctNode.GetName()}" if ctNode else f"from the contours of {structuresNode.GetName()}"
    made = yield Call(tasks.RECALCULATE, arguments | {"ct": ct, "settings": for_worker(values)})
    notes = (*made["notes"], *(provenance_of(ct).notes if ctNode else ()), *plan_notes(plan, frame))
    outputs = Outputs(module, frame, made["headline"], notes)
    outputs.volume("dose", f"Dose {name}", made["dose"], Look.DOSE, over=ctNode)
    densities = [{"structure": structure} | row for structure, row in made["summary"]["densities"].items()]
    figures.add_records(outputs, "densities", f"Densities {name}", densities)
    return outputs.result(made["summary"])


def robustness(
    module: str, plan: Any, ctNode: Any, structuresNode: Any, planningCtNode: Any, values: dict[str, Any]
) -> Steps[Result]:
    RobustnessSettings.from_values(values)
    frame = Frame(planningCtNode or planning_ct_of(plan) or ctNode)
    ct, structures = _ct(frame, ctNode, values), frame.structures(structuresNode)
    arguments = {"plan": plan_for_task(plan, frame), "ct": ct, "structures": structures}
    name = ctNode.GetName()
    found = yield Call(tasks.ROBUSTNESS, arguments | {"settings": for_worker(values)})
    summary, notes = found["summary"], (*found["notes"], *plan_notes(plan, frame))
    outputs = Outputs(module, frame, _robustness_headline(summary), notes, f"{name} robustness")
    figures.add_records(outputs, "figures", f"DVH bands on {name}", band_rows(summary))
    figures.add_records(outputs, "goals", f"Goals under errors on {name}", summary["goals"])
    figures.add_band_chart(outputs, "bands_chart", f"DVH under errors on {name}", found["curves"], structures)
    return outputs.result(summary)


def _ct(frame: Frame, ctNode: Any, values: dict[str, Any]) -> sitk.Image:
    return ct_for_dose(frame, ctNode, "CT", values.get("ct_values") == "stopping-power")


def _robustness_headline(summary: dict[str, Any]) -> str:
    headline = f"Under {len(summary['scenarios']) - 1} errors"
    if band := summary["structures"].get(summary["target"]):
        d95 = band["d95_gy"]
        headline += f', the D95 of "{summary["target"]}" falls from {d95["nominal"]:.2f} to {d95["lowest"]:.2f} Gy'
    if outcomes := [goal["outcome"] for goal in summary["goals"]]:
        headline += f". Goals met under all: {outcomes.count('pass')} of {len(outcomes)}"
    return headline
