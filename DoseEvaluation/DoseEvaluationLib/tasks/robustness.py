from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.plan_settings import RobustnessSettings
from DoseEvaluationLib.robustness import dvh_bands
from DoseEvaluationLib.tasks.curves import band_curves
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path, plan: Path | str, ct: sitk.Image, structures: StructureSet, settings: dict[str, Any]
) -> dict[str, Any]:
    bands = dvh_bands(given_plan(plan, folder), ct, structures, RobustnessSettings.from_values(settings))
    return {"summary": bands.summary(), "curves": band_curves(bands), "notes": bands.notes}
