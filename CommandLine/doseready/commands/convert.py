"""`doseready convert`."""

import argparse
from pathlib import Path

from doseready.commands import Outcome
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="an image, dose or structures: a file or a DICOM folder")
    parser.add_argument(
        "output",
        type=Path,
        metavar="OUT",
        help="a .mha, .nrrd, .nii or .nii.gz file, a .dcm file for an RT Dose or RT Structure Set, or a name with no "
        "suffix for a DICOM series",
    )
    parser.add_argument(
        "--modality",
        choices=("CT", "MR", "dose", "structures", "stopping-power"),
        type=lambda word: word.upper() if word.upper() in ("CT", "MR") else word.lower(),
        help="what IN is, where its file does not say or its folder holds several kinds",
    )
    parser.add_argument(
        "--patient-from",
        type=Path,
        metavar="DICOM",
        help="a DICOM series in the same coordinates, whose patient, study and frame of reference OUT is given",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def run(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib import files
    from DoseReadyLib.frames import require_same_frame
    from DoseReadyLib.images import require_overlap
    from DoseReadyLib.provenance import provenance_of, with_provenance

    if arguments.modality == "structures" or (not arguments.modality and files.holds_structures(arguments.input)):
        return _convert_structures(arguments)
    files.check_image_output(arguments.output)
    check_output(arguments.output, arguments.overwrite, [arguments.input, arguments.patient_from])
    with progress.stage("Reading", 0.0, 0.4):
        takes_only_a_dose = arguments.output.suffix.lower() == ".dcm" and arguments.input.is_dir()
        if arguments.modality == "dose" or (takes_only_a_dose and not arguments.modality):
            image = files.read_dose(arguments.input)
        elif arguments.modality == "stopping-power":
            image = files.read_stopping_power(arguments.input)
        else:
            image = files.read_image(arguments.input, arguments.modality or "")
        if arguments.patient_from:
            donor = files.read_image(arguments.patient_from)
            patient = provenance_of(donor)
            require_same_frame(provenance_of(image), "image", patient, "series")
            require_overlap(image, "image", donor, "series")
            image = with_provenance(
                image,
                identity=patient.identity,
                frame_of_reference_uid=patient.frame_of_reference_uid,
                patient_position=patient.patient_position,
            )
    with progress.stage("Writing", 0.4, 1.0):
        notes = files.write_image(image, arguments.output, arguments.overwrite)
    size, spacing = image.GetSize(), image.GetSpacing()
    grid = f"{' × '.join(map(str, size))} voxels of {' × '.join(f'{step:.3g}' for step in spacing)} mm"
    modality = provenance_of(image).modality
    return Outcome(
        {"output": str(arguments.output), "modality": modality, "size": size, "spacing_mm": spacing},
        f"Read {modality or 'an image'} of {grid} and wrote {arguments.output}.",
        provenance_of(image).notes + notes,
    )


def _convert_structures(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib import files
    from DoseReadyLib.provenance import provenance_of

    files.check_structures_output(arguments.output)
    check_output(arguments.output, arguments.overwrite, [arguments.input, arguments.patient_from])
    with progress.stage("Reading", 0.0, 0.4):
        series = files.read_image(arguments.patient_from) if arguments.patient_from else None
        structures = files.read_structures(arguments.input, None if series is None else provenance_of(series))
    with progress.stage("Writing", 0.4, 1.0):
        notes = files.write_structures(structures, arguments.output, arguments.overwrite, series)
    names = [structure.name for structure in structures.structures]
    return Outcome(
        {"output": str(arguments.output), "modality": "RTSTRUCT", "structures": names},
        f"Read {', '.join(names)} and wrote {arguments.output}.",
        structures.provenance.notes + notes,
    )
