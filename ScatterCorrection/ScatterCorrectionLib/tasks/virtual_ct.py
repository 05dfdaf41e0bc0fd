from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib import progress
from ScatterCorrectionLib.inputs import open_cone_beam
from ScatterCorrectionLib.pipeline import deform_prior
from ScatterCorrectionLib.settings import DeformationSettings
from ScatterCorrectionLib.tasks.sent import reconstruction_values


def run(
    folder: Path,
    cone_beam: Path | list[sitk.Image],
    prior: list[sitk.Image],
    plan: Path | str | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    chosen = DeformationSettings.from_values(settings)
    day: Any = cone_beam
    with progress.stage("Reading the scan", 0.0, 0.1):
        if isinstance(cone_beam, Path):
            day = open_cone_beam(cone_beam, chosen.day.reading, given_plan(plan, folder) if plan else None)
    with progress.stage("", 0.1, 1.0):
        return reconstruction_values(deform_prior(day, prior, chosen))
