"""What the commands for a patient without a CT have in common."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doseready.options import add_output
from SyntheticCTLib.mr_only.settings import DistortionSettings

if TYPE_CHECKING:
    import SimpleITK as sitk


def add_measurements(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field", type=Path, help="a table of markers' true and measured positions, or an image of vectors in mm"
    )
    parser.add_argument("--b0", type=Path, metavar="MAP", help="this patient's B0 map, unwrapped and in Hz")


def read_measurements(arguments: argparse.Namespace, settings: DistortionSettings) -> dict[str, Any]:
    from DoseReadyLib.files import read_image
    from SyntheticCTLib.mr_only.measured_fields import read_field

    return {
        "field": read_field(arguments.field, settings) if arguments.field else None,
        "b0_hz": read_image(arguments.b0) if arguments.b0 else None,
    }


def add_treatment_and_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plan", type=Path, help="a photon or proton plan on that CT; by default one is made")
    parser.add_argument("--structures", type=Path, metavar="S", help="structures on that CT, with the target")
    add_output(parser, "DIR", "the folder for the report and its results")


def read_treatment(arguments: argparse.Namespace, ct: "sitk.Image") -> dict[str, Any]:
    from DoseEvaluationLib.plans import read_plan
    from DoseReadyLib.files import read_structures
    from DoseReadyLib.provenance import provenance_of

    plan = read_plan(arguments.plan) if arguments.plan else None
    owner = plan.provenance if plan else provenance_of(ct)
    structures = read_structures(arguments.structures, belonging_to=owner) if arguments.structures else None
    return {"plan": plan, "structures": structures, "prescription_gy": arguments.prescription_gy}
