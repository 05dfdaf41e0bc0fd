from pathlib import Path
from typing import Any

from DoseEvaluationLib.engines.calibration_tables import read_calibration
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib import progress
from SyntheticCTLib.mr_only.cone_beam import check_against_cone_beam
from SyntheticCTLib.mr_only.settings import ConeBeamSettings
from SyntheticCTLib.tasks.findings import for_scene


def run(
    folder: Path, curve: Path | None, plan: Path | str | None, settings: dict[str, Any], **inputs: Any
) -> dict[str, Any]:
    with progress.stage("Evaluating", 0.0, 0.8):
        findings = check_against_cone_beam(
            settings=ConeBeamSettings.from_values(settings),
            curve=read_calibration(curve) if curve else None,
            plan=given_plan(plan, folder) if plan else None,
            **inputs,
        )
    return for_scene(findings, folder)
