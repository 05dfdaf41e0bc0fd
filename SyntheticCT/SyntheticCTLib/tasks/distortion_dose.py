from pathlib import Path
from typing import Any

from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib import progress
from SyntheticCTLib.mr_only.distortion_dose import distortion_dose
from SyntheticCTLib.mr_only.measured_fields import read_field
from SyntheticCTLib.mr_only.settings import DistortionDoseSettings
from SyntheticCTLib.tasks.findings import for_scene


def run(
    folder: Path, field: Path | None, plan: Path | str | None, settings: dict[str, Any], **inputs: Any
) -> dict[str, Any]:
    parsed = DistortionDoseSettings.from_values(settings)
    with progress.stage("Evaluating", 0.0, 0.8):
        findings = distortion_dose(
            settings=parsed,
            field=read_field(field, parsed.distortion) if field else None,
            plan=given_plan(plan, folder) if plan else None,
            **inputs,
        )
    return for_scene(findings, folder)
