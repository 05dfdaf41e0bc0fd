from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.tasks.plan_text import as_text, given_plan
from DoseReadyLib import progress
from DoseReadyLib.structures import StructureSet
from ScatterCorrectionLib.comparison.report import PLAN, write_comparison
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.study import compare_corrections
from ScatterCorrectionLib.inputs import open_model, open_scan
from ScatterCorrectionLib.tasks.sent import breathing_values


def run(
    folder: Path,
    scan: Path,
    prior: list[sitk.Image],
    model: Path | None,
    plan: Path | str | None,
    structures: StructureSet | None,
    reference: list[sitk.Image] | None,
    keeps_folder: bool,
    settings: dict[str, Any],
) -> dict[str, Any]:
    chosen, network = ComparisonSettings.from_values(settings), open_model(model)
    given = given_plan(plan, folder) if plan else None
    with progress.stage("Reading the scan", 0.0, 0.03):
        opened = open_scan(
            scan, chosen.day.reading, None if chosen.couch_shift else given, chosen.volume.water_mu_per_mm
        )
    with progress.stage("", 0.03, 0.96):
        comparison = compare_corrections(
            opened,
            prior,
            chosen,
            network,
            structures=structures,
            plan=given,
            reference=reference,
            prescription_gy=settings.get("prescription_gy"),
        )
    with progress.stage("Writing the report", 0.96, 1.0):
        report = write_comparison(comparison, folder / "comparison", with_images=keeps_folder)
    return {
        "report": report,
        "summary": comparison.summary(),
        "plan": as_text(report.with_name(PLAN)) if report.with_name(PLAN).exists() else None,
        "series": {name: made.phases for name, made in comparison.reconstructions.items()},
        "field_of_view": comparison.field_of_view,
        "breathing": breathing_values(comparison.reconstructions["prior"].day),
    }
