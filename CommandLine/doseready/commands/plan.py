"""`doseready plan`."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.plan_settings import PlanSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figures_table, goals_table
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output

BEAM_LINES = {
    "proton": "{spots} spots in {layers} layers, {lowest_energy_mev:.0f} to {highest_energy_mev:.0f} MeV, "
    "range shifter {range_shifter_mm:g} mm",
    "photon": "{energy}, {technique}, {monitor_units:.1f} MU",
}
COLUMNS = {key: (key, 2) for key in ("d98_gy", "d95_gy", "mean_gy", "d2_gy", "max_gy")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="an image file or a DICOM folder")
    parser.add_argument(
        "--structures",
        type=Path,
        metavar="S",
        help="an RT Structure Set or a label map; without it, a test target is chosen in the body",
    )
    add_output(parser, "PLAN", "the RT Plan or RT Ion Plan: a .dcm file, or a folder for it")
    add_settings(parser, PlanSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, PlanSettings)

    from DoseEvaluationLib.plans import plan_file, write_plan
    from DoseEvaluationLib.stopping_power_images import read_ct
    from DoseReadyLib import files
    from DoseReadyLib.provenance import provenance_of

    inputs = [arguments.ct, arguments.structures, *files_in(vars(arguments)).values()]
    check_output(plan_file(arguments.out), arguments.overwrite, inputs)
    with progress.stage("Reading", 0.0, 0.05):
        ct = read_ct(arguments.ct, settings.dose.says_stopping_power)
        structures = arguments.structures and files.read_structures(arguments.structures, provenance_of(ct))

    from DoseEvaluationLib.standalone import plan_for

    with progress.stage("Planning", 0.05, 1.0):
        made = plan_for(ct, structures, settings)
    file, values = write_plan(made.plan, arguments.out, arguments.overwrite), made.summary()
    lines = [f"Wrote {file}: {made.headline}.", *(_beam_line(beam, settings.modality) for beam in values["beams"])]
    parts = [
        "\n".join(lines),
        figures_table("structure", values["structures"], COLUMNS),
        goals_table(values["goals"], 2),
    ]
    return Outcome({"plan": str(file)} | values, "\n\n".join(filter(None, parts)), made.notes)


def _beam_line(beam: Mapping[str, Any], modality: str) -> str:
    couch = f", couch {beam['couch_deg']:g}°" if beam["couch_deg"] else ""
    return f"  gantry {beam['gantry_deg']:g}°{couch}: {BEAM_LINES[modality].format(**beam)}"
