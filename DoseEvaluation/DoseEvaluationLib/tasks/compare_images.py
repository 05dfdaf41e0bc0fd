from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.calibration_tables import read_calibration
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.stopping_power_images import on_one_scale
from DoseReadyLib.images import AIR_HU, hu_of, image_like, mask_of, resample


def run(
    folder: Path,
    reference: sitk.Image,
    test: sitk.Image,
    mask: sitk.Image | None,
    calibration: Path | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    table = read_calibration(calibration) if calibration else GENERIC
    comparison = compare_images(reference, test, ImageSettings.from_values(settings), mask, calibration=table)
    reference, test, _ = on_one_scale(reference, test, table)
    difference_hu = hu_of(resample(image_like(hu_of(test), test), reference, AIR_HU)) - hu_of(reference)
    return {
        "figures": comparison.summary(),
        "details": comparison.details(),
        "difference": image_like(np.where(mask_of(comparison.region), difference_hu, np.float32(0)), reference),
        "notes": comparison.notes,
    }
