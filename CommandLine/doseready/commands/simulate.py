import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.cone_beam_options import check_scan_output
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from ScatterCorrectionLib.simulation.settings import SimulationSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a CT, or a 4DCT for a patient who breathes")
    add_output(parser, "SCAN", "a folder for the raw counts, in RTK's form")
    add_settings(parser, SimulationSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, SimulationSettings)
    check_scan_output(arguments)
    from DoseReadyLib.phases import read_phases
    from ScatterCorrectionLib.scanners.rtk import write_scan
    from ScatterCorrectionLib.simulation.simulate import simulate

    with progress.stage("Reading", 0.0, 0.03):
        phases = read_phases(arguments.ct)
    with progress.stage("Simulating", 0.03, 0.96):
        scan = simulate(phases, settings).scan
    with progress.stage("Writing", 0.96, 1.0):
        write_scan(scan, arguments.out, arguments.overwrite)
    frames, rows, columns = scan.line_integrals.shape
    text = f"Wrote {frames} simulated {scan.scanner.title()} frames of {columns} × {rows} pixels to {arguments.out}."
    values = {"scan": str(arguments.out), "simulated": True, "settings": settings.values()}
    return Outcome(values | scan.summary(), text, scan.provenance.notes)
