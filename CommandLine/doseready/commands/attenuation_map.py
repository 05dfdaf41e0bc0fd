"""`doseready attenuation-map`"""

import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output
from SyntheticCTLib.mr_only.settings import AttenuationSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a synthetic or real CT")
    parser.add_argument("--pet", type=Path, help="a PET, as an image file or DICOM folder, whose grid the map gets")
    add_output(parser, "MAP", "a .mha, .nrrd or .nii.gz file of attenuation at 511 keV, in 1/cm")
    add_settings(parser, AttenuationSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib.files import read_image, write_image
    from DoseReadyLib.image_files import WRITTEN_SUFFIXES, image_suffix
    from SyntheticCTLib.mr_only.attenuation import attenuation_map
    from SyntheticCTLib.mr_only.pet_grid import read_pet_grid

    settings = settings_from(arguments, AttenuationSettings)
    if image_suffix(arguments.out) not in WRITTEN_SUFFIXES:
        raise InputError(
            f"Output {arguments.out} must be a .mha, .nrrd, .nii or .nii.gz file. As DICOM it could pass for a CT."
        )
    check_output(arguments.out, arguments.overwrite, [arguments.ct, arguments.pet])
    grid = read_pet_grid(arguments.pet) if arguments.pet else None
    result = attenuation_map(read_image(arguments.ct, "CT"), settings, grid)
    write_image(result.image, arguments.out, arguments.overwrite)
    text = f"Wrote the attenuation map to {arguments.out}."
    return Outcome({"map": str(arguments.out)} | result.summary(), text, result.notes)
