from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib import progress
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate


def run(folder: Path, phases: list[sitk.Image], settings: dict[str, Any]) -> dict[str, Any]:
    with progress.stage("Simulating", 0.0, 0.96):
        scan = simulate(phases, SimulationSettings.from_values(settings)).scan
    write_scan(scan, folder / "scan")
    return {"scan": folder / "scan", "summary": scan.summary(), "notes": scan.provenance.notes}
