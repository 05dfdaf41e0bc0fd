from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.report import write_evaluation
from DoseEvaluationLib.tasks.curves import band_curves, curves_of
from DoseEvaluationLib.tasks.plan_text import as_text, given_plan
from DoseReadyLib import progress
from DoseReadyLib.images import mask_of
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.registration.stored import Registration, read_registration
from DoseReadyLib.worker.transforms import PlainTransform, as_plain, from_plain


def run(
    folder: Path,
    reference: sitk.Image,
    test: sitk.Image,
    plan: Path | str | None,
    registration: Path | PlainTransform | None,
    settings: dict[str, Any],
    **inputs: Any,
) -> dict[str, Any]:
    with progress.stage("Evaluating", 0.0, 0.8):
        evaluation = evaluate(
            reference,
            test,
            EvaluationSettings.from_values(settings),
            plan=given_plan(plan, folder) if plan else None,
            registration=_given(registration, reference, test),
            **inputs,
        )
    with progress.stage("Writing the report", 0.8, 1.0):
        report = write_evaluation(evaluation, folder / "evaluation")
    alike = evaluation.like_for_like
    is_new = isinstance(registration, Path | None) and alike.transform is not None
    return {
        "transform": as_plain(alike.transform, reference) if is_new else None,
        "filled": alike.filled if mask_of(alike.filled).any() else None,
        "test_ct": evaluation.test if any(step.applied for step in alike.steps) else None,
        "report": report,
        "summary": evaluation.summary(),
        "structures": evaluation.structures,
        "plan": as_text(report.with_name("plan.dcm")) if evaluation.plan_is_ours else None,
        "gamma": evaluation.gammas[0].map,
        "ct_difference": evaluation.ct_difference,
        "dose_difference": evaluation.dose_difference,
        "reference_dose": evaluation.reference_dose,
        "test_dose": evaluation.test_dose,
        "basis": evaluation.basis,
        "planning_system_gamma": evaluation.reproduction and evaluation.reproduction.gammas[0].map,
        "bands": {side: band_curves(bands) for side, bands in evaluation.bands.items()},
        "curves": {"reference": curves_of(evaluation.reference_dvhs), "test": curves_of(evaluation.test_dvhs)},
    }


def _given(registration: Path | PlainTransform | None, reference: sitk.Image, test: sitk.Image) -> Registration | None:
    if isinstance(registration, Path):
        return read_registration(registration, provenance_of(reference), provenance_of(test))
    return None if registration is None else Registration(from_plain(registration))
