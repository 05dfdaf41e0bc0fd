"""`doseready convert`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from doseready.commands import Outcome
from DoseReadyLib import progress
from DoseReadyLib.outputs import check_output

if TYPE_CHECKING:
    import SimpleITK as sitk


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
    from DoseReadyLib.dicom.search import meant_by

    arguments.input = meant_by(arguments.input)
    if arguments.modality in (None, "CT") and _is_4d(arguments.input, arguments.output):
        return _convert_phases(arguments)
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
        (image,) = _under_patient([image], arguments.patient_from)
    with progress.stage("Writing", 0.4, 1.0):
        notes = files.write_image(image, arguments.output, arguments.overwrite)
    return _outcome([image], arguments.output, notes)


def _is_4d(source: Path, output: Path) -> bool:
    """Several series in a folder may be unrelated, unless we wrote them or a sequence is asked for."""
    from DoseReadyLib.phase_output import SEQUENCE_SUFFIX
    from DoseReadyLib.phases import is_4d

    is_meant = not source.is_dir() or (source / "phase00").is_dir() or output.name.lower().endswith(SEQUENCE_SUFFIX)
    return is_meant and is_4d(source)


def _convert_phases(arguments: argparse.Namespace) -> Outcome:
    from DoseReadyLib.phase_output import check_phases_output, write_phases
    from DoseReadyLib.phases import phase_files_of, read_phases

    inputs = [arguments.input, *phase_files_of(arguments.input), arguments.patient_from]
    check_phases_output(arguments.output, arguments.overwrite, inputs)
    with progress.stage("Reading", 0.0, 0.4):
        phases = _under_patient(read_phases(arguments.input), arguments.patient_from)
    with progress.stage("Writing", 0.4, 1.0):
        notes = write_phases(phases, arguments.output, arguments.overwrite)
    return _outcome(phases, arguments.output, notes)


def _under_patient(images: "list[sitk.Image]", series: Path | None) -> "list[sitk.Image]":
    from DoseReadyLib.files import read_image
    from DoseReadyLib.frames import require_same_frame
    from DoseReadyLib.images import require_overlap
    from DoseReadyLib.provenance import provenance_of, with_provenance

    if series is None:
        return images
    donor = read_image(series)
    patient = provenance_of(donor)
    require_same_frame(provenance_of(images[0]), "image", patient, "series")
    require_overlap(images[0], "image", donor, "series")
    taken = {name: getattr(patient, name) for name in ("identity", "frame_of_reference_uid", "patient_position")}
    return [with_provenance(image, **taken) for image in images]


def _outcome(images: "list[sitk.Image]", output: Path, notes: tuple[str, ...]) -> Outcome:
    from DoseReadyLib.provenance import provenance_of

    known, size, spacing = provenance_of(images[0]), images[0].GetSize(), images[0].GetSpacing()
    grid = f"{' × '.join(map(str, size))} voxels of {' × '.join(f'{step:.3g}' for step in spacing)} mm"
    phases = f"{len(images)} phases of " * (len(images) > 1)
    return Outcome(
        {"output": str(output), "modality": known.modality, "size": size, "spacing_mm": spacing, "phases": len(images)},
        f"Read {known.modality or 'an image'} of {phases}{grid} and wrote {output}.",
        known.notes + notes,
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
