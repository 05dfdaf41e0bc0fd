from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib import progress
from ScatterCorrectionLib.correction import correct
from ScatterCorrectionLib.inputs import open_model, open_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.settings import CorrectionSettings
from ScatterCorrectionLib.tasks.sent import breathing_values


def run(
    folder: Path,
    scan: Path,
    prior: list[sitk.Image] | None,
    model: Path | None,
    plan: Path | str | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    chosen, network = CorrectionSettings.from_values(settings), open_model(model)
    with progress.stage("Reading the scan", 0.0, 0.15):
        opened = open_scan(scan, chosen.day.reading, given_plan(plan, folder) if plan else None)
    with progress.stage("", 0.15, 0.95):
        corrected = correct(opened, chosen, prior, network)
    write_scan(corrected.scan, folder / "scan")
    values = {"summary": corrected.summary(), "notes": corrected.notes, "breathing": breathing_values(corrected.day)}
    return {"scan": folder / "scan"} | values
