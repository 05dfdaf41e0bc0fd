import argparse
from contextlib import ExitStack
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output, new_output
from SyntheticCTLib.settings import SynthesisSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "mrs",
        type=Path,
        nargs="+",
        metavar="MR",
        help="an image file or DICOM folder for each contrast; for a cone-beam model, the cone-beam CT",
    )
    add_output(parser, "CT", "a .mha, .nrrd or .nii.gz file, or a folder for DICOM")
    parser.add_argument("--uncertainty-out", type=Path, metavar="MAP", help="an image file for the expected error")
    parser.add_argument(
        "--model", help="a model made by train, or a published one: its folder, or hf:owner/name[@revision]"
    )
    parser.add_argument(
        "--description", type=Path, metavar="FILE", help="of a published model that has none of its own"
    )
    parser.add_argument("--trust-model", action="store_true", help="allow a TorchScript model, which can run any code")
    parser.add_argument(
        "--mask", type=Path, metavar="BODY", help="the body's outline, in place of the one found in the MR"
    )
    parser.add_argument("--structures", type=Path, help="segments drawn on the MR, for bulk to fill with tissues")
    add_settings(parser, SynthesisSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib.files import read_image, read_mask, read_structures, write_image
    from SyntheticCTLib.synthesis import modality_for, open_model, synthesize

    settings, map_path = settings_from(arguments, SynthesisSettings), arguments.uncertainty_out
    _check_outputs(arguments)
    model = open_model(arguments.model, arguments.description, arguments.trust_model)
    try:
        mrs = [read_image(path, modality_for(model)) for path in arguments.mrs]
    except InputError as error:
        if modality_for(model) == "MR":
            raise
        raise InputError(f"The model takes a cone-beam CT. {error}") from error
    structures = read_structures(arguments.structures) if arguments.structures else None
    result = synthesize(mrs, settings, model, read_mask(arguments.mask) if arguments.mask else None, structures)
    with ExitStack() as finish:  # The map appears only if the CT does.
        if map_path:
            write_image(result.uncertainty, finish.enter_context(new_output(map_path, arguments.overwrite)))
        writing_notes = write_image(result.ct, arguments.out, arguments.overwrite)
    return Outcome(
        {"ct": str(arguments.out), "uncertainty": map_path and str(map_path)} | result.summary(),
        f"Wrote the synthetic CT ({result.method}) to {arguments.out}.",
        result.notes + writing_notes,
    )


def _check_outputs(arguments: argparse.Namespace) -> None:
    from DoseReadyLib.files import check_image_output
    from DoseReadyLib.image_files import image_suffix

    inputs = [*arguments.mrs, arguments.model and Path(arguments.model), arguments.description]
    for path in filter(None, (arguments.out, map_path := arguments.uncertainty_out)):
        check_image_output(path)
        check_output(path, arguments.overwrite, [*inputs, arguments.mask, arguments.structures])
    if map_path and (not image_suffix(map_path) or map_path.resolve().is_relative_to(arguments.out.resolve())):
        raise InputError(f"Output {map_path} has to be a .mha, .nrrd or .nii.gz file of its own, apart from the CT.")
