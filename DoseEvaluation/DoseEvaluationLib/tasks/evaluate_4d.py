from functools import partial
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.phase_evaluation import evaluate_phases
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.report.phase_report import write_phase_evaluation
from DoseEvaluationLib.tasks.plan_text import as_text, given_plan
from DoseReadyLib import progress
from DoseReadyLib.phases import Phase
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path,
    reference: dict[str, sitk.Image],
    test: dict[str, sitk.Image],
    plan: Path | str | None,
    structures: StructureSet | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    with progress.stage("Evaluating", 0.0, 0.97):
        evaluation = evaluate_phases(
            _phases(reference),
            _phases(test),
            PhaseSettings.from_values(settings),
            plan=given_plan(plan, folder) if plan else None,
            structures=structures,
            prescription_gy=settings.get("prescription_gy"),
        )
    with progress.stage("Writing the report", 0.97, 1.0):
        report = write_phase_evaluation(evaluation, folder / "evaluation")
    return {
        "report": report,
        "summary": evaluation.summary(),
        "table": evaluation.table(),
        "plan": as_text(report.with_name("plan.dcm")) if evaluation.plan_is_ours else None,
        "reference_dose": evaluation.reference_dose,
        "test_dose": evaluation.test_dose,
        "interplay_dose": evaluation.interplay and evaluation.interplay.dose,
    }


def _phases(images: dict[str, sitk.Image]) -> list[Phase]:
    return [Phase(name, partial(sitk.Image, image)) for name, image in images.items()]
