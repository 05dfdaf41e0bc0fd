"""Images, doses, masks and structures, read from and written to whatever form they come in."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.uid import RTDoseStorage, RTStructureSetStorage

from DoseReadyLib import progress
from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES, read_rt_dose
from DoseReadyLib.dicom.matching import Study
from DoseReadyLib.dicom.series import read_series
from DoseReadyLib.dicom.series_search import MODALITIES
from DoseReadyLib.dicom.structure_set import read_structure_set
from DoseReadyLib.dicom.structure_set_writing import write_structure_set
from DoseReadyLib.dicom.writing import DOSE_FILE_NAME, is_our_file, write_rt_dose, write_series
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_finite, require_kind, require_size_within_limit, shows_air_in_hu
from DoseReadyLib.image_files import WRITTEN_SUFFIXES, image_suffix, read_image_file, write_image_file
from DoseReadyLib.images import AIR_HU, image_like
from DoseReadyLib.label_maps import read_label_map, read_mask_file
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.planning_grid import for_planning
from DoseReadyLib.provenance import Provenance, named, provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.regridding import is_sheared, without_shear
from DoseReadyLib.stopping_power import marked_as_stopping_power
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
_OTHER_STRUCTURES_NOTE = "This is not the structure set that the plan was made on. Check that it is the one you mean."


def read_image(
    path: Path | str, kind: str = "", series: str = "", belonging_to: Provenance | None = None
) -> sitk.Image:
    """An image file, a DICOM folder, or the series that one slice belongs to.

    `kind` ("CT" or "MR") picks that modality in a mixed folder and refuses any other; without it a dose is read
    too. `series` picks by UID, number or description; `belonging_to` picks the series that an RT object was made on.
    """
    path = search.meant_by(path)
    if _is_image_file(path):
        image = _upright(read_image_file(path))
        if (method := provenance_of(image).synthetic_method) and image_suffix(path).startswith(".nii"):
            image = with_provenance(image, notes=(f"The CT is synthetic ({method}). NIfTI has not kept its notes.",))
    else:
        headers = search.scan(path)
        if belonging_to and not series and path.is_dir():
            series = Study(headers, belonging_to).series_uid(kind)
        is_dose = not kind and _is_rt_dose(path, headers)
        image = read_rt_dose(path, headers) if is_dose else read_series(path, headers, kind, series)
    image = marked_as_stopping_power(image) if provenance_of(image).is_stopping_power else image
    return _as_kind(image, kind) if kind else image


def read_stopping_power(path: Path | str) -> sitk.Image:
    """An image that the user says is one of stopping power, as plain ratios to water or as 1000 × (ratio − 1)."""
    return _as_kind(marked_as_stopping_power(read_image(path, "" if image_suffix(Path(path)) else "CT")), "CT")


def read_dose(path: Path | str, belonging_to: Provenance | None = None) -> sitk.Image:
    """Float32 Gy, from an image file, an RT Dose, or the RT Dose files of one plan in a folder."""
    path = search.meant_by(path)
    if not _is_image_file(path):
        headers = search.scan(path)
        return read_rt_dose(path, Study(headers, belonging_to).narrowed([RTDoseStorage]) if belonging_to else headers)
    dose = _as_kind(_upright(read_image_file(path)), "RTDOSE")
    return with_provenance(sitk.Cast(dose, sitk.sitkFloat32), provenance_of(dose))


def read_mask(path: Path | str) -> sitk.Image:
    """Ones inside, as uint8: all labels of a label map, or a structure set's only structure or external contour."""
    path = Path(path)
    return with_provenance(*read_mask_file(path)) if _is_image_file(path) else _outline(read_structure_set(path))


def read_structures(path: Path | str, belonging_to: Provenance | None = None) -> StructureSet:
    """Of a folder's several structure sets, the one that belongs to the given dose, plan or image."""
    path = Path(path)
    if _is_image_file(path):
        return read_label_map(path)
    if not belonging_to:
        return read_structure_set(path)
    study = Study(search.scan(path), belonging_to)
    return _checked_against_plan(read_structure_set(path, study.narrowed([RTStructureSetStorage])), study)


def read_dose_and_structures(dose_path: Path | str, structures_path: Path | str) -> tuple[sitk.Image, StructureSet]:
    """Either may be a study folder with several, and the other then says which is meant."""
    if search.meant_by(dose_path).is_dir() and search.meant_by(structures_path).is_file():
        structures = read_structures(structures_path)
        dose = read_dose(dose_path, structures.provenance)
        return dose, _checked_against_plan(structures, Study([], provenance_of(dose)))
    dose = read_dose(dose_path)
    return dose, read_structures(structures_path, provenance_of(dose))


def holds_structures(path: Path | str) -> bool:
    """Whether the file is an RT Structure Set or a Slicer segmentation."""
    path = Path(path)
    header = None if image_suffix(path) else search.read_header(path)
    return header.sop_class_uid == RTStructureSetStorage if header else path.name.lower().endswith(".seg.nrrd")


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


def _checked_against_plan(structures: StructureSet, study: Study) -> StructureSet:
    planned, provenance = study.planned_structure_sets(), structures.provenance
    if not (planned and provenance.instance_uids) or planned & set(provenance.instance_uids):
        return structures
    notes = (*provenance.notes, _OTHER_STRUCTURES_NOTE)
    return dataclasses.replace(structures, provenance=dataclasses.replace(provenance, notes=notes))


def _is_image_file(path: Path) -> bool:
    search.require_readable(path)
    if path.is_file() and not image_suffix(path) and not search.read_header(path):
        raise InputError(
            f'"{path}" is not DICOM, or is truncated, and is not named as an image file (.mha, .mhd, .nrrd, .nhdr, '
            ".nii or .nii.gz). Check the path, or export it again."
        )
    return path.is_file() and bool(image_suffix(path))


def _is_rt_dose(path: Path, headers: list[search.Header]) -> bool:
    """Whether the dose is meant, which it is unless an image series lies there too."""
    classes = [header.sop_class_uid for header in headers]
    if path.is_file() and len(classes) == 1 and classes[0] in PLAN_CLASSES:
        return True
    return RTDoseStorage in classes and sum(h.frames for h in headers if h.sop_class_uid in MODALITIES) < 2


def _upright(image: sitk.Image) -> sitk.Image:
    return without_shear(image, AIR_HU if shows_air_in_hu(image) else 0.0) if is_sheared(image) else image


def _as_kind(image: sitk.Image, kind: str) -> sitk.Image:
    require_kind(image, kind)
    return image if provenance_of(image).modality else with_provenance(image, modality=kind)


def _outline(structures: StructureSet) -> sitk.Image:
    candidates = [one for one in structures.structures if one.kind == "EXTERNAL"] or structures.structures
    if len(candidates) > 1:
        raise InputError(
            f'Structure set "{structures.provenance.source}" has no single external contour to serve as a mask. '
            "Export the structure that you mean as a label map."
        )
    points = np.concatenate(candidates[0].contours_mm)
    spacing = np.array([1.0, 1.0, candidates[0].slice_thickness_mm])
    size = [math.ceil(count) + 3 for count in np.ptp(points, axis=0) / spacing]
    require_size_within_limit(size, structures.provenance.source)
    grid = sitk.Image(size, sitk.sitkUInt8)
    grid.SetSpacing(spacing.tolist())
    grid.SetOrigin((points.min(axis=0) - spacing * (0.5, 0.5, 1)).tolist())
    provenance = structures.provenance.derived(source=structures.provenance.source)
    return with_provenance(image_like(structure_mask(candidates[0], grid), grid), provenance)


def _for_dicom(image: sitk.Image, path: Path, is_file: bool) -> sitk.Image:
    """The image with a modality that is true of it, on a grid that planning systems take."""
    provenance = provenance_of(image)
    require_finite(sitk.GetArrayViewFromImage(image), provenance.source or str(path))
    modality = provenance.modality or ("CT" if provenance.synthetic_method else "")
    if not modality and shows_air_in_hu(image):
        image, modality = _as_kind(image, "CT"), "CT"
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
        image, modality = _as_kind(image, "RTDOSE"), "RTDOSE"
    if modality not in ("CT", "MR", "RTDOSE"):
        raise InputError(
            f"The {named(image, 'image')} does not say what it is, and its values are not a CT's. "
            "DICOM has to state it: convert with --modality MR, CT or dose."
        )
    image = with_provenance(image, modality=modality)
    return for_planning(image) if modality == "CT" and provenance.synthetic_method else _upright(image)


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
