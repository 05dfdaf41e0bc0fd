from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.recalculated_plan import dose_of
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path, plan: Path | str, ct: sitk.Image | None, structures: StructureSet | None, settings: dict[str, Any]
) -> dict[str, Any]:
    result = dose_of(given_plan(plan, folder), ct, structures, DoseSettings.from_values(settings))
    headline = result.headline[0].upper() + result.headline[1:]
    return {"dose": result.dose, "notes": result.notes, "headline": headline, "summary": result.summary()}
