from pathlib import Path
from typing import Any

from DoseEvaluationLib.commissioning.fitting import fit_machine
from DoseEvaluationLib.commissioning.settings import MachineFitSettings


def run(folder: Path, scans: list[Path], settings: dict[str, Any]) -> dict[str, Any]:
    fitted = fit_machine(scans, folder / "machine.json", MachineFitSettings.from_values(settings))
    return {
        "machine": fitted.file,
        "plot": fitted.plot,
        "summary": fitted.summary,
        "lines": fitted.lines,
        "notes": fitted.notes,
    }
