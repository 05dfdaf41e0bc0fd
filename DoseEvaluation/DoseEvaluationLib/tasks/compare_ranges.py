from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.range_analysis import analyse_range
from DoseEvaluationLib.range_settings import RangeSettings
from DoseEvaluationLib.report.range_folder import write_range_folder
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path,
    plan: Path | str,
    ct: sitk.Image,
    test: sitk.Image | None,
    structures: StructureSet | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    analysis = analyse_range(given_plan(plan, folder), ct, test, structures, RangeSettings.from_values(settings))
    write_range_folder(analysis, folder / "range")
    return {"folder": folder / "range", "summary": analysis.summary(), "notes": analysis.notes}
