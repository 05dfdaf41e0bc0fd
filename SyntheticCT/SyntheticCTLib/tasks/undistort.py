from pathlib import Path
from typing import Any

import SimpleITK as sitk

from SyntheticCTLib.mr_only.measured_fields import read_field
from SyntheticCTLib.mr_only.settings import UndistortionSettings
from SyntheticCTLib.mr_only.undistortion import undistort


def run(
    folder: Path, image: sitk.Image, field: Path | None, b0_hz: sitk.Image | None, settings: dict[str, Any]
) -> dict[str, Any]:
    parsed = UndistortionSettings.from_values(settings)
    result = undistort(image, parsed, read_field(field, parsed) if field else None, b0_hz)
    return {"image": result.image, "summary": result.summary(), "headline": result.headline}
