from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib import progress
from ScatterCorrectionLib.inputs import open_model, open_scan
from ScatterCorrectionLib.pipeline import reconstruct
from ScatterCorrectionLib.settings import ReconstructionSettings
from ScatterCorrectionLib.tasks.sent import reconstruction_values


def run(
    folder: Path,
    scan: Path,
    prior: list[sitk.Image] | None,
    model: Path | None,
    plan: Path | str | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    chosen, network = ReconstructionSettings.from_values(settings), open_model(model)
    with progress.stage("Reading the scan", 0.0, 0.1):
        placing = given_plan(plan, folder) if plan else None
        opened = open_scan(scan, chosen.projections.day.reading, placing, chosen.volume.water_mu_per_mm)
    with progress.stage("", 0.1, 1.0):
        return reconstruction_values(reconstruct(opened, chosen, prior, network))
