from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.range_analysis import analyse_range
from DoseEvaluationLib.range_settings import RangeSettings
from DoseEvaluationLib.report.range_folder import map_image, maps_of, spot_rows, write_range_folder
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path,
    plan: Path | str,
    ct: sitk.Image,
    test: sitk.Image | None,
    structures: StructureSet | None,
    settings: dict[str, Any],
    with_folder: bool,
) -> dict[str, Any]:
    analysis = analyse_range(given_plan(plan, folder), ct, test, structures, RangeSettings.from_values(settings))
    if with_folder:
        write_range_folder(analysis, folder / "range")
    beams, has_test = analysis.ranges.beams, analysis.has_test
    return {
        "folder": folder / "range",
        "summary": analysis.summary(),
        "notes": analysis.notes,
        "maps": [
            {name: sitk.JoinSeries([map_image(beam, values_mm)]) for name, values_mm in maps_of(beam, has_test).items()}
            for beam in beams
        ],
        "spots": [row for beam in beams for row in spot_rows(beam, has_test)],
    }
