from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.tasks.plan_text import plan_file
from SyntheticCTLib.mr_only.drr import make_drrs
from SyntheticCTLib.mr_only.drr_files import write_drrs
from SyntheticCTLib.mr_only.settings import DrrSettings
from SyntheticCTLib.mr_only.views import read_plan_views


def run(
    folder: Path, ct: sitk.Image, plan: Path | str | None, reference: sitk.Image | None, settings: dict[str, Any]
) -> dict[str, Any]:
    views = read_plan_views(plan_file(plan, folder)) if plan else None
    drrs = make_drrs(ct, DrrSettings.from_values(settings), views, reference)
    write_drrs(drrs, folder / "drrs")
    return {
        "folder": folder / "drrs",
        "images": {drr.view.name: drr.image for drr in drrs.drrs},
        "bones": {drr.view.name: drr.bone for drr in drrs.drrs},
        "summary": drrs.summary(),
        "headline": drrs.headline,
        "notes": drrs.notes,
    }
