"""Images, doses, masks and structures, read from whatever form they come in. It also offers their writers."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.uid import RTDoseStorage, RTStructureSetStorage

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES, read_rt_dose
from DoseReadyLib.dicom.matching import Study
from DoseReadyLib.dicom.series import read_series
from DoseReadyLib.dicom.series_search import MODALITIES
from DoseReadyLib.dicom.structure_set import read_structure_set
from DoseReadyLib.errors import InputError
from DoseReadyLib.file_writing import check_image_output, check_structures_output, write_image, write_structures
from DoseReadyLib.image_checks import as_kind, require_size_within_limit
from DoseReadyLib.image_files import image_suffix, read_image_file
from DoseReadyLib.images import empty_grid, image_like
from DoseReadyLib.label_maps import read_label_map, read_mask_file
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.regridding import unsheared
from DoseReadyLib.stopping_power import marked_as_stopping_power
from DoseReadyLib.structures import StructureSet

__all__ = [
    "check_image_output",
    "check_structures_output",
    "holds_structures",
    "read_dose",
    "read_dose_and_structures",
    "read_image",
    "read_mask",
    "read_stopping_power",
    "read_structures",
    "write_image",
    "write_structures",
]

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
        image = unsheared(read_image_file(path))
        if (method := provenance_of(image).synthetic_method) and image_suffix(path).startswith(".nii"):
            image = with_provenance(image, notes=(f"The CT is synthetic ({method}). NIfTI has not kept its notes.",))
    else:
        headers = search.scan(path)
        if belonging_to and not series and path.is_dir():
            series = Study(headers, belonging_to).series_uid(kind)
        is_dose = not kind and _is_rt_dose(path, headers)
        image = read_rt_dose(path, headers) if is_dose else read_series(path, headers, kind, series)
    image = marked_as_stopping_power(image) if provenance_of(image).is_stopping_power else image
    return as_kind(image, kind) if kind else image


def read_stopping_power(path: Path | str) -> sitk.Image:
    """An image that the user says is one of stopping power, as plain ratios to water or as 1000 × (ratio − 1)."""
    return as_kind(marked_as_stopping_power(read_image(path, "" if image_suffix(Path(path)) else "CT")), "CT")


def read_dose(path: Path | str, belonging_to: Provenance | None = None) -> sitk.Image:
    """Float32 Gy, from an image file, an RT Dose, or the RT Dose files of one plan in a folder."""
    path = search.meant_by(path)
    if not _is_image_file(path):
        headers = search.scan(path)
        return read_rt_dose(path, Study(headers, belonging_to).narrowed([RTDoseStorage]) if belonging_to else headers)
    dose = as_kind(unsheared(read_image_file(path)), "RTDOSE")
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
    grid = empty_grid(size, points.min(axis=0) - spacing * (0.5, 0.5, 1), spacing)
    provenance = structures.provenance.derived(source=structures.provenance.source)
    return with_provenance(image_like(structure_mask(candidates[0], grid), grid), provenance)
