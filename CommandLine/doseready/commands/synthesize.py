import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib.outputs import check_output
from SyntheticCTLib.settings import SynthesisSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "mrs", type=Path, nargs="+", metavar="MR", help="an image file or DICOM folder for each contrast"
    )
    add_output(parser, "CT", "a .mha, .nrrd or .nii.gz file, or a folder for DICOM")
    parser.add_argument("--model", type=Path, help="a model made by train")
    parser.add_argument(
        "--mask", type=Path, metavar="BODY", help="the body's outline, in place of the one found in the MR"
    )
    parser.add_argument("--structures", type=Path, help="segments drawn on the MR, for bulk to fill with tissues")
    add_settings(parser, SynthesisSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib.files import check_image_output, read_image, read_mask, read_structures, write_image
    from SyntheticCTLib.model import load_model
    from SyntheticCTLib.synthesis import synthesize

    settings = settings_from(arguments, SynthesisSettings)
    check_image_output(arguments.out)
    check_output(
        arguments.out, arguments.overwrite, [*arguments.mrs, arguments.model, arguments.mask, arguments.structures]
    )
    model = load_model(arguments.model) if arguments.model else None
    mrs = [read_image(path, "MR") for path in arguments.mrs]
    structures = read_structures(arguments.structures) if arguments.structures else None
    result = synthesize(mrs, settings, model, read_mask(arguments.mask) if arguments.mask else None, structures)
    writing_notes = write_image(result.ct, arguments.out, arguments.overwrite)
    return Outcome(
        {"ct": str(arguments.out), "method": result.method},
        f"Wrote the synthetic CT ({result.method}) to {arguments.out}.",
        result.notes + writing_notes,
    )
