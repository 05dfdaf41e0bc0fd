"""`doseready drr`"""

import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.evaluation_options import check_report_folder
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figures_table
from SyntheticCTLib.mr_only.settings import DrrSettings

COLUMNS = {
    "gantry_deg": ("gantry", 1),
    "couch_deg": ("couch", 1),
    "bone_dice": ("bone Dice", 3),
    "shift_right_mm": ("right, mm", 2),
    "shift_up_mm": ("up, mm", 2),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a synthetic or real CT")
    parser.add_argument("--plan", type=Path, help="a plan, for its beams, isocentre and patient position")
    parser.add_argument(
        "--reference", type=Path, metavar="CT", help="a real CT aligned to the MR, for bone Dice and set-up error"
    )
    add_output(parser, "DIR", "the folder for each view's image files, picture and DICOM RT Image")
    add_settings(parser, DrrSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, DrrSettings)
    check_report_folder(arguments, [arguments.ct, arguments.plan, arguments.reference])
    from DoseReadyLib.files import read_image
    from SyntheticCTLib.mr_only.drr import make_drrs
    from SyntheticCTLib.mr_only.drr_files import write_drrs
    from SyntheticCTLib.mr_only.views import read_plan_views

    plan = read_plan_views(arguments.plan) if arguments.plan else None
    ct = read_image(arguments.ct, "CT", belonging_to=plan.provenance if plan else None)
    drrs = make_drrs(ct, settings, plan, read_image(arguments.reference, "CT") if arguments.reference else None)
    write_drrs(drrs, arguments.out, arguments.overwrite)
    summary = drrs.summary()
    table = figures_table("view", {view["view"]: view for view in summary["views"]}, COLUMNS)
    text = f"{drrs.headline}\n{table}\nWrote {arguments.out}."
    return Outcome({"folder": str(arguments.out)} | summary, text, drrs.notes)
