from pathlib import Path
from typing import Any

from ScatterCorrectionLib.lung_case import generate_lung_case
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.settings import LungCaseSettings


def run(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    case = generate_lung_case(LungCaseSettings.from_values(settings))
    write_scan(case.scan, folder / "scan")
    images = {"prior": case.prior, "truth": case.truth, "structures": case.structures}
    return images | {"scan": folder / "scan", "summary": case.scan.summary(), "notes": case.scan.provenance.notes}
