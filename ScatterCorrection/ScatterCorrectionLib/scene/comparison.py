"""The steps of comparing the corrections."""

from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.headline_figures import verdict_line
from DoseEvaluationLib.scene.arguments import checked_folder
from DoseEvaluationLib.scene.evaluation import keep_report_folder
from DoseEvaluationLib.scene.figures import add_report
from DoseEvaluationLib.scene.plans import add_plan, plan_for_task, plan_notes
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.scene.sequences import shown_volume
from ScatterCorrectionLib import tasks
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.tables import TITLES, pair_rows, phase_rows
from ScatterCorrectionLib.scene.arguments import ScanJob, checked_settings, images_of
from ScatterCorrectionLib.scene.outputs import add_companions, add_ct
from ScatterCorrectionLib.settings import PATH_SETTINGS


def comparison_steps(
    module: str,
    job: ScanJob,
    structuresNode: Any,
    plan: Any,
    referenceNode: Any,
    out: Path | str | None,
    overwrite: bool,
    settings: dict[str, Any],
) -> Steps[Result]:
    values, frame = checked_settings(ComparisonSettings, settings), job.prior_frame
    if frame is None:
        raise InputError("A comparison needs the planning CT. Give it as the prior.")
    arguments = job.arguments | {
        "plan": plan and plan_for_task(plan, frame),
        "structures": structuresNode and frame.structures(structuresNode),
        "reference": referenceNode and images_of(referenceNode, Frame(shown_volume(referenceNode)), "reference"),
    }
    files = [*files_in(values).values(), *(Path(values[name]) for name in PATH_SETTINGS if values.get(name))]
    folder = checked_folder(out, overwrite, [*arguments.values(), *files]) if out else None
    task = tasks.with_network(tasks.COMPARE_CORRECTIONS, bool(arguments["model"]))
    found = yield Call(task, arguments | {"keeps_folder": bool(folder), "settings": values})
    summary = found["summary"]
    notes = [*keep_report_folder(found, folder, overwrite), *summary["notes"], *plan_notes(plan, frame)]
    outputs = Outputs(module, frame, verdict_line(summary), notes, f"{job.name} corrections")
    cts = {
        name: add_ct(outputs, name, f"{job.name} {TITLES[name]}", found["series"][name])
        for name in sorted(found["series"], key=lambda name: name != "prior")
    }
    for role, title, rows in (("figures", "Pairs", pair_rows(summary)), ("phases", "Phases", phase_rows(summary))):
        outputs.table(role, f"{title} of {job.name}", {column: [row[column] for row in rows] for column in rows[0]})
    add_companions(outputs, job.name, found)
    add_report(outputs, job.name, found["report"])
    if found["plan"]:
        add_plan(outputs, f"Test plan of {job.name}", found["plan"], frame.anchorNode)
    result = outputs.result(summary)
    return Result(summary, result.notes, result.nodes | cts)
