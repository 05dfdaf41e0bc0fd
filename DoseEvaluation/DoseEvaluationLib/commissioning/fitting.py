"""From measurement files to a machine file and a plot of the residuals, for either radiation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from DoseEvaluationLib.commissioning.photon_fit import PhotonFit, fit_photon_machine
from DoseEvaluationLib.commissioning.scan_files import files_in, read_measurements
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.engines import proton_machine_file
from DoseEvaluationLib.engines.photon import machine_file
from DoseEvaluationLib.machine_files import LONGEST_NAME
from DoseEvaluationLib.proton_fitting import ProtonFit, fit_proton_files
from DoseEvaluationLib.report import machine_plot, proton_machine_plot
from DoseEvaluationLib.report.style import save_figure, styled
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output, new_output


@dataclass(frozen=True)
class FittedMachine:
    file: Path
    plot: Path
    summary: dict[str, Any]
    lines: tuple[str, ...]
    notes: tuple[str, ...]


def fit_machine(
    scans: Sequence[Path], out: Path, settings: MachineFitSettings, overwrite: bool = False
) -> FittedMachine:
    """`scans` are files or folders. The plot is written beside `out`, under its name."""
    if out.suffix.lower() != ".json":
        raise InputError(f"Output {out} is to hold a machine file. End its name in .json.")
    name, files, plot = settings.machine_name, files_in(scans), out.with_suffix(".png")
    if not (name.isprintable() and 0 < len(name.strip()) <= LONGEST_NAME):
        raise InputError(f"The machine's name must be one line of up to {LONGEST_NAME} characters. Give another.")
    for output in (out, plot):
        check_output(output, overwrite, files)
    with progress.stage("Fitting", 0.0, 0.95):
        fit: PhotonFit | ProtonFit = (
            fit_proton_files(files, name)
            if settings.radiation == "proton"
            else fit_photon_machine(read_measurements(files, settings), settings)
        )
    with new_output(plot, overwrite) as draft, styled():
        if isinstance(fit, PhotonFit):
            save_figure(machine_plot.fit_figure(fit.beams), draft)
            machine_file.write_machine(fit.machine, out, overwrite)
        else:
            save_figure(proton_machine_plot.fit_figure(fit), draft)
            proton_machine_file.write_machine(fit.machine, out, overwrite)
    return FittedMachine(out, plot, fit.summary(), tuple(fit.lines()), tuple(fit.notes))
