from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plan_settings import RobustnessSettings
from DoseEvaluationLib.robustness import dvh_bands
from DoseEvaluationLib.tasks.plan_text import given_plan
from DoseReadyLib.structures import StructureSet


def run(
    folder: Path, plan: Path | str, ct: sitk.Image, structures: StructureSet, settings: dict[str, Any]
) -> dict[str, Any]:
    """A curve has two rows: doses in Gy, and the percentage that gets at least each."""
    bands = dvh_bands(given_plan(plan, folder), ct, structures, RobustnessSettings.from_values(settings))
    curves = {
        f", {edge}": {
            name: np.stack([bands.doses_gy, getattr(band, f"{edge}_percent")])
            for name, band in bands.structures.items()
        }
        for edge in ("nominal", "lowest", "highest")
    }
    return {"summary": bands.summary(), "curves": curves, "notes": bands.notes}
