"""The steps of a range analysis in the scene."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib import tasks
from DoseEvaluationLib.earlier_outputs import of_earlier_ranges
from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.range_settings import RangeSettings
from DoseEvaluationLib.result_tables import range_rows
from DoseEvaluationLib.scene.arguments import checked_folder, for_worker, keep_folder
from DoseEvaluationLib.scene.figures import add_records
from DoseEvaluationLib.scene.inputs import ct_for_dose
from DoseEvaluationLib.scene.plans import plan_for_task, plan_notes
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.results import Outputs, Result

MAPS = "The maps are beam's-eye views that show in the axial view, apart from the patient. Beside the field they are 0."


def compare_ranges(
    module: str,
    plan: Any,
    ctNodes: tuple[Any, Any],
    structuresNode: Any,
    out: Path | str | None,
    overwrite: bool,
    values: dict[str, Any],
) -> Steps[Result]:
    (ctNode, testNode), values = ctNodes, for_worker(values)
    settings, frame = RangeSettings.from_values(values).dose, Frame(ctNode)
    arguments = {
        "plan": plan_for_task(plan, frame),
        "ct": ct_for_dose(frame, ctNode, "CT", settings.says_stopping_power),
        "test": testNode and ct_for_dose(frame, testNode, "test CT", settings.says_stopping_power),
        "structures": structuresNode and frame.structures(structuresNode),
    }
    folder = checked_folder(out, overwrite, [arguments["plan"], *files_in(values).values()]) if out else None
    name, notes = (testNode or ctNode).GetName(), plan_notes(plan, frame)
    found = yield Call(tasks.COMPARE_RANGES, arguments | {"settings": values, "with_folder": bool(folder)})
    summary = found["summary"]
    failures = keep_folder(found["folder"], folder, overwrite, of_earlier_ranges(folder)) if folder else []
    outputs = Outputs(module, frame, _headline(summary), [*failures, *found["notes"], *notes, MAPS], f"{name} range")
    add_records(outputs, "figures", f"Range in {name}", range_rows(summary))
    add_records(outputs, "spots", f"Bragg peaks in {name}", found["spots"])
    for number, (beam, maps) in enumerate(zip(summary["beams"], found["maps"], strict=True), 1):
        for key, image in maps.items():
            look = Look.RANGE_SHIFT if key.endswith(("shift", "difference")) else Look.RANGE
            title = f"{label_for(key)} of {beam['name']} in {name}"
            outputs.volume(f"{key}_{number}", title, _upright(image), look).SetAndObserveTransformNodeID(None)
    return outputs.result(summary | ({"folder": str(folder)} if folder and not failures else {}))


def _headline(summary: dict[str, Any]) -> str:
    beams = summary["beams"]
    if "median_shift_mm" in beams[0]:
        return "Median R80 shift: " + ", ".join(f"{beam['median_shift_mm']:+z.1f} mm" for beam in beams)
    return "Median R80: " + ", ".join(f"{beam['r80_mm']:.1f} mm" for beam in beams)


def _upright(view: sitk.Image) -> sitk.Image:
    """With gantry y upwards in an axial view, and without the NaN that Slicer cannot show."""
    shown, (x_mm, y_mm, _) = image_like(np.nan_to_num(values_of(view)), view), view.GetOrigin()
    shown.SetOrigin((x_mm, -y_mm, 0.0))
    shown.SetDirection(np.diag([1.0, -1.0, -1.0]).ravel().tolist())
    return shown
