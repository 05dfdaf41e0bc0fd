from pathlib import Path
from typing import Any

import SimpleITK as sitk

from SyntheticCTLib.mr_only.attenuation import attenuation_map
from SyntheticCTLib.mr_only.settings import AttenuationSettings


def run(folder: Path, ct: sitk.Image, pet: sitk.Image | None, settings: dict[str, Any]) -> dict[str, Any]:
    result = attenuation_map(ct, AttenuationSettings.from_values(settings), pet)
    return {"map": result.image, "summary": result.summary()}
