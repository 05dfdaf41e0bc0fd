"""`doseready plan`."""

import argparse
from pathlib import Path

from DoseEvaluationLib.plan_settings import PlanSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="an image file or a DICOM folder")
    parser.add_argument(
        "--structures",
        type=Path,
        metavar="S",
        help="an RT Structure Set or a label map; without it, a test target is chosen in the body",
    )
    add_output(parser, "PLAN", "the RT Ion Plan: a .dcm file, or a folder for it")
    add_settings(parser, PlanSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, PlanSettings)

    from DoseEvaluationLib.plans import plan_file, write_plan
    from DoseReadyLib import files

    calibration = Path(settings.dose.calibration) if settings.dose.calibration else None
    check_output(plan_file(arguments.out), arguments.overwrite, [arguments.ct, arguments.structures, calibration])
    with progress.stage("Reading", 0.0, 0.1):
        ct = files.read_image(arguments.ct, "CT")
        structures = arguments.structures and files.read_structures(arguments.structures)

    from DoseEvaluationLib.standalone import plan_for

    with progress.stage("Planning", 0.1, 1.0):
        made = plan_for(ct, structures, settings)
    plan = made.plan
    file = write_plan(plan, arguments.out, arguments.overwrite)
    beams = [
        {
            "gantry_deg": beam.geometry.gantry_deg,
            "isocentre_mm": beam.geometry.isocentre_mm,
            "layers": len(beam.layers),
            "spots": beam.spot_count,
            "lowest_energy_mev": beam.layers[-1].energy_mev,
            "highest_energy_mev": beam.layers[0].energy_mev,
            "range_shifter_mm": beam.range_shifter.water_thickness_mm if beam.range_shifter else 0.0,
        }
        for beam in plan.beams
    ]
    line = (
        "  gantry {gantry_deg:g}°: {spots} spots in {layers} layers, {lowest_energy_mev:.0f} to "
        "{highest_energy_mev:.0f} MeV, range shifter {range_shifter_mm:g} mm"
    )
    return Outcome(
        {
            "plan": str(file),
            "target": made.target,
            "prescription_gy": plan.prescription_gy,
            "fractions": plan.fractions,
            "beams": beams,
        },
        "\n".join([f"Wrote {file}: {made.headline}.", *(line.format(**beam) for beam in beams)]),
        made.notes,
    )
