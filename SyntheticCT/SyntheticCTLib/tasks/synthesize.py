from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.settings import SynthesisSettings
from SyntheticCTLib.synthesis import open_model, synthesize


def run(
    folder: Path,
    mrs: list[sitk.Image],
    model: str,
    description: Path | None,
    trust_model: bool,
    body: sitk.Image | None,
    structures: StructureSet | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    opened = open_model(model, description, trust_model)
    made = synthesize(mrs, SynthesisSettings.from_values(settings), opened, body, structures)
    return {"ct": made.ct, "uncertainty": made.uncertainty, "summary": made.summary()}
