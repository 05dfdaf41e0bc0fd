"""The task behind Sample Data."""

from pathlib import Path
from typing import Any

from DoseReadyLib import progress
from DoseReadyLib.phantoms import generate


def run(
    folder: Path, seed: int, spacing_mm: float | list[float], site: str, contrasts: tuple[str, ...]
) -> dict[str, Any]:
    with progress.stage("Generating a patient", 0.0, 1.0):
        patient = generate(site, seed, contrasts, spacing_mm)
    return {"mrs": patient.mrs, "ct": patient.ct, "planning_ct": patient.planning_ct, "structures": patient.structures}
