"""The steps of fitting a machine, from the scene."""

import shutil
from pathlib import Path
from typing import Any

from DoseEvaluationLib import tasks
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.results import Outputs, Result


def fit_machine(module: str, scans: list[Path], out: Path, overwrite: bool, values: dict[str, Any]) -> Steps[Result]:
    MachineFitSettings.from_values(values)
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"Output {out} is to hold a machine file. Give a file name in .json.")
    plot = out.with_suffix(".png")
    for output in (out, plot):
        check_output(output, overwrite, scans)
    fitted = yield Call(tasks.FIT_MACHINE, {"scans": scans, "settings": values})
    with new_output(out, overwrite) as machine_draft, new_output(plot, overwrite) as plot_draft:
        shutil.copyfile(fitted["machine"], machine_draft)
        shutil.copyfile(fitted["plot"], plot_draft)
    notes = (*fitted["notes"], f'Look at the residuals in "{plot}", and then choose "{out}" as a job\'s machine.')
    outputs = Outputs(module, None, f"Fitted the machine {out.name}", notes)
    outputs.table("figures", f"{out.stem} fit", {"Agreement with the measurements": fitted["lines"]})
    return outputs.result({"machine": str(out), "plot": str(plot)} | fitted["summary"])
