"""Images, doses and structures, written in the form that the output's name asks for."""

from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.dicom.series_search import MODALITIES
from DoseReadyLib.dicom.structure_set_writing import write_structure_set
from DoseReadyLib.dicom.writing import DOSE_FILE_NAME, is_our_file, write_rt_dose, write_series
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import as_kind, require_finite, shows_air_in_hu
from DoseReadyLib.image_files import WRITTEN_SUFFIXES, image_suffix, write_image_file
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.planning_grid import for_planning
from DoseReadyLib.provenance import Provenance, named, provenance_of, with_provenance
from DoseReadyLib.regridding import unsheared
from DoseReadyLib.structure_export import for_export
from DoseReadyLib.structures import StructureSet

_NO_PATIENT_NOTE = (
    "The input names no patient, so the DICOM files carry a made-up name and ID. "
    "To file them under a patient, use convert with --patient-from."
)
_NO_SERIES_NOTE = (
    "The structure set refers to no image series, and most planning systems need one. "
    "To tie it to its CT, use convert with --patient-from."
)


def check_structures_output(path: Path | str) -> None:
    if Path(path).suffix.lower() != ".dcm" or Path(path).is_dir():
        raise InputError(f"Output {path} is to be an RT Structure Set, which is one file. Give a file name in .dcm.")


def write_structures(
    structures: StructureSet, path: Path | str, overwrite: bool = False, drawn_on: sitk.Image | None = None
) -> tuple[str, ...]:
    """Write an RT Structure Set, in the patient, study and frame of `drawn_on`. Returns notes on what was changed."""
    path = Path(path)
    check_structures_output(path)
    check_output(path, overwrite)
    with progress.stage("Outlining", 0.0, 0.5):
        prepared = for_export(structures, drawn_on)
    image = Provenance() if drawn_on is None else provenance_of(drawn_on)
    is_series = bool(image.series_uid and image.instance_uids and image.sop_class_uid in MODALITIES)
    with progress.stage("Writing", 0.5, 1.0), new_output(path, overwrite) as draft:
        write_structure_set(prepared, draft, drawn_on if is_series else None)
    missing = (_NO_SERIES_NOTE,) * (not is_series) + (_NO_PATIENT_NOTE,) * (not prepared.provenance.identity)
    return prepared.provenance.notes + missing


def check_image_output(path: Path | str) -> None:
    """Refuse a name that says no format that we write."""
    path = Path(path)
    suffix = image_suffix(path) or path.suffix.lower()
    is_folder_name = path.is_dir() or not suffix[1:2].isalpha()
    if suffix in (*WRITTEN_SUFFIXES, ".dcm") and path.is_dir():
        raise InputError(f"Output {path} is a folder, but is named like a file. Choose another name.")
    if is_folder_name and path.is_file():
        raise InputError(f"Output {path} is a file, but is named like a DICOM folder. Choose another name.")
    if not is_folder_name and suffix not in (*WRITTEN_SUFFIXES, ".dcm"):
        raise InputError(
            f"Output {path} cannot be written as {suffix}. End its name in .mha, .nrrd, .nii or .nii.gz, in .dcm for "
            "an RT Dose, or in no suffix for a DICOM folder."
        )


def write_image(image: sitk.Image, path: Path | str, overwrite: bool = False) -> tuple[str, ...]:
    """Write by suffix; none means a DICOM folder. Returns notes on what had to be changed or assumed."""
    path = Path(path)
    check_image_output(path)
    check_output(path, overwrite)
    if image_suffix(path):
        with new_output(path, overwrite) as draft:
            write_image_file(image, draft, image_suffix(path))
        return ()
    is_file = path.suffix.lower() == ".dcm"
    prepared = _for_dicom(image, path, is_file)
    if is_file:
        with new_output(path, overwrite) as draft:
            write_rt_dose(prepared, draft)
    else:
        _write_dicom_folder(prepared, path, overwrite)
    given = provenance_of(image)
    return provenance_of(prepared).notes[len(given.notes) :] + (() if given.identity else (_NO_PATIENT_NOTE,))


def _for_dicom(image: sitk.Image, path: Path, is_file: bool) -> sitk.Image:
    """The image with a modality that is true of it, on a grid that planning systems take."""
    provenance = provenance_of(image)
    require_finite(sitk.GetArrayViewFromImage(image), provenance.source or str(path))
    modality = provenance.modality or ("CT" if provenance.synthetic_method else "")
    if not modality and shows_air_in_hu(image):
        image, modality = as_kind(image, "CT"), "CT"
    if is_file and modality in ("CT", "MR"):
        raise InputError(
            f"Output {path} would be one RT Dose file, but a DICOM {modality} is a folder of slices. Leave out .dcm."
        )
    if provenance.is_partial_dose:
        raise InputError(
            f"The {named(image, 'dose')} lacks beams of its plan, but an RT Dose would be marked as the plan's. "
            "Write it as .nrrd or .mha, or convert the folder that holds all the beams' doses."
        )
    if is_file and not modality and sitk.GetArrayViewFromImage(image).dtype.kind != "f":
        raise InputError(
            f"The {named(image, 'image')} holds whole numbers, and could be a label map or a dose. "
            "Say which: convert with --modality structures or dose."
        )
    if is_file and not modality:
        image, modality = as_kind(image, "RTDOSE"), "RTDOSE"
    if modality not in ("CT", "MR", "RTDOSE"):
        raise InputError(
            f"The {named(image, 'image')} does not say what it is, and its values are not a CT's. "
            "DICOM has to state it: convert with --modality MR, CT or dose."
        )
    image = with_provenance(image, modality=modality)
    return for_planning(image) if modality == "CT" and provenance.synthetic_method else unsheared(image)


def _write_dicom_folder(image: sitk.Image, folder: Path, overwrite: bool) -> None:
    """Replaces the series or dose that we wrote there before, and nothing else."""
    is_dose = provenance_of(image).modality == "RTDOSE"
    ours = {file.name for file in folder.iterdir() if is_our_file(file)} if folder.is_dir() else set()
    with new_output(folder, overwrite, replacing=() if is_dose else ours - {DOSE_FILE_NAME}) as draft:
        draft.mkdir()
        if is_dose:
            write_rt_dose(image, draft / DOSE_FILE_NAME)
        else:
            write_series(image, draft)
        written = {file.name for file in draft.iterdir()}
        if foreign := sorted(name for name in written - ours if (folder / name).exists()):
            raise InputError(
                f"Output {folder} holds {foreign[0]}, which DoseReady did not write and will not replace. "
                "Choose another folder."
            )
