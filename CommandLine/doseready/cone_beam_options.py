"""What the commands on cone-beam scans have in common."""

import argparse
from pathlib import Path
from typing import Any

from DoseReadyLib.outputs import check_folder_output
from ScatterCorrectionLib.settings import PATH_SETTINGS

SCAN = "an Elekta or Varian export folder, or a folder with RTK's geometry.xml and projections.mha"
CT_OUTPUT = (
    "a .mha, .nrrd or .nii.gz file, or a folder for DICOM; in 4D ct.mha becomes ct_phase00.mha and so on, "
    "and a .seq.nrrd one Slicer sequence"
)


def add_prior(parser: Any, required: bool = False) -> None:
    parser.add_argument(
        "--prior", type=Path, required=required, metavar="CT", help="the patient's planning CT or 4DCT, in any position"
    )


def add_model(parser: Any) -> None:
    parser.add_argument("--model", type=Path, help="a ScatterNet made by train-scatter")


def add_placing_plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plan", type=Path, help="the DICOM plan, which gives the scan its isocentre, patient and frame of reference"
    )


def input_paths(arguments: argparse.Namespace) -> list[Path]:
    names = ("scan", "ct", "prior", "model", "plan", "structures", "reference", *PATH_SETTINGS)
    return [Path(value) for name in names if (value := getattr(arguments, name, None))]


def check_scan_output(arguments: argparse.Namespace) -> None:
    check_folder_output(arguments.out, arguments.overwrite, input_paths(arguments))


def grid_text(summary: dict[str, Any]) -> str:
    size, spacing = " × ".join(map(str, summary["size"])), " × ".join(f"{mm:.3g}" for mm in summary["spacing_mm"])
    return f"{summary['phases']} phases of " * (summary["phases"] > 1) + f"{size} voxels of {spacing} mm"


def shift_text(summary: dict[str, Any]) -> str:
    shift = ", ".join(f"{mm:z.1f}" for mm in summary["shift_mm"])
    return f"The day's patient lies ({shift}) mm (LPS) from the prior."
