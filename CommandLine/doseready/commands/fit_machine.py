"""`doseready fit-machine`."""

import argparse
from pathlib import Path

from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scans",
        type=Path,
        nargs="+",
        metavar="SCANS",
        help="files or folders of depth doses, profiles and output factors: PTW .mcc, IBA or w2CAD ASCII, or CSV",
    )
    add_output(parser, "MACHINE", "the machine file (.json); a plot of the residuals is written beside it")
    add_settings(parser, MachineFitSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, MachineFitSettings)

    from DoseEvaluationLib.commissioning.fitting import fit_machine

    fitted = fit_machine(arguments.scans, arguments.out, settings, arguments.overwrite)
    return Outcome(
        {"machine": str(fitted.file), "plot": str(fitted.plot), **fitted.summary},
        "\n".join([f"Wrote {fitted.file} and {fitted.plot}.", *fitted.lines]),
        fitted.notes,
    )
