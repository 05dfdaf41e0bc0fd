from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.standalone import plan_for
from DoseEvaluationLib.tasks.plan_text import as_text
from DoseReadyLib.structures import StructureSet


def run(folder: Path, ct: sitk.Image, structures: StructureSet | None, settings: dict[str, Any]) -> dict[str, Any]:
    made = plan_for(ct, structures, PlanSettings.from_values(settings))
    angles = ", ".join(f"{beam.geometry.gantry_deg:g}°" for beam in made.plan.beams)
    return {
        "text": as_text(write_plan(made.plan, folder / "plan.dcm")),
        "headline": f"{made.headline}, at {angles}",
        "notes": made.notes,
        "summary": made.summary(),
        "dose": made.dose,
    }
