from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.model import load_model
from SyntheticCTLib.settings import SynthesisSettings
from SyntheticCTLib.synthesis import synthesize


def run(
    folder: Path,
    mrs: list[sitk.Image],
    model: Path | None,
    body: sitk.Image | None,
    structures: StructureSet | None,
    settings: dict[str, Any],
) -> sitk.Image:
    return synthesize(
        mrs, SynthesisSettings.from_values(settings), load_model(model) if model else None, body, structures
    ).ct
