import argparse

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib.outputs import check_folder_output, new_output
from ScatterCorrectionLib.settings import LungCaseSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "DIR", "the folder for the scan, the planning 4DCT with its ITV, and the day's true 4DCT")
    add_settings(parser, LungCaseSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings, folder = settings_from(arguments, LungCaseSettings), arguments.out
    check_folder_output(folder, arguments.overwrite)
    from ScatterCorrectionLib.lung_case import generate_lung_case, write_lung_case

    with new_output(folder, arguments.overwrite) as draft:
        write_lung_case(generate_lung_case(settings), draft)
    values = {"case": str(folder), "simulated": True, "settings": settings.values()}
    return Outcome(values, f"Wrote a simulated lung patient of {settings.phases} phase(s) to {folder}.")
