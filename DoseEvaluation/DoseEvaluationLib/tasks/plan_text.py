"""A plan's DICOM file as text, which is how a scene holds it."""

import base64
from pathlib import Path

from DoseEvaluationLib.plans import Plan, read_plan


def as_text(file: Path) -> str:
    return base64.b64encode(file.read_bytes()).decode()


def plan_file(plan: Path | str, folder: Path) -> Path:
    """A path as it is, or the text of a plan in the scene written into the folder."""
    if isinstance(plan, Path):
        return plan
    (folder / "plan.dcm").write_bytes(base64.b64decode(plan))
    return folder / "plan.dcm"


def given_plan(plan: Path | str, folder: Path) -> Plan:
    return read_plan(plan_file(plan, folder))
