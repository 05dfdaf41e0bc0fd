"""MetaImage, NRRD and NIfTI files, and what of the provenance their headers keep."""

import dataclasses
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.file_integrity import require_whole_metaimage, require_whole_nifti, require_whole_nrrd
from DoseReadyLib.image_checks import require_finite, require_size_within_limit
from DoseReadyLib.image_headers import metaimage_header, nifti_byte_order, nrrd_header
from DoseReadyLib.itk_files import name_for_itk, write_whole_image
from DoseReadyLib.provenance import METADATA_KEY, Provenance, provenance_of

_READERS = {
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
}
_CHECKS = {
    "MetaImageIO": (metaimage_header, require_whole_metaimage),
    "NrrdImageIO": (nrrd_header, require_whole_nrrd),
    "NiftiImageIO": (nifti_byte_order, require_whole_nifti),
}
"""Before ITK reads the header, and before it reads the voxels."""
SPACING_RANGE_MM = (1e-4, 1000.0)
FURTHEST_VOXEL_MM = 50_000.0
WRITTEN_SUFFIXES = (".mha", ".nrrd", ".nii", ".nii.gz")

_KEPT_IN_NIFTI = ("modality", "dose_type", "patient_position", "synthetic_method")
"""Its one free field holds 79 characters."""
_MARKS = ("is_stopping_power", "has_assumed_densities")
"""In NIfTI they follow the modality, after a plus sign."""
_KEPT = (
    *_KEPT_IN_NIFTI,
    *_MARKS,
    "frame_of_reference_uid",
    "is_partial_dose",
    "plan_uid",
    "plan_sop_class_uid",
    "technique",
    "notes",
)
_NIFTI_FIELD = "ITK_FileNotes"


def image_suffix(path: Path) -> str:
    """The suffix of an image file, in lower case; empty for any other name."""
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def read_image_file(path: Path, allow_layers: bool = False, components: int = 1) -> sitk.Image:
    """A 3D image with its header's fields and its provenance. `allow_layers` admits a segmentation's components."""
    reader = read_header(path)
    _require_volume(reader, path, allow_layers, components)
    return read_voxels(reader, path)


def read_header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(name_for_itk(path))
    reader.SetImageIO(_READERS[image_suffix(path)])
    with _refused_as_damaged(path):
        _CHECKS[reader.GetImageIO()][0](path)
        reader.ReadImageInformation()
    return reader


def read_voxels(reader: sitk.ImageFileReader, path: Path) -> sitk.Image:
    """Of a 3D image, with any number of values in each."""
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    require_size_within_limit((*size, components) if components > 1 else size, str(path))
    _require_possible_grid(reader, path)
    with _refused_as_damaged(path):
        _CHECKS[reader.GetImageIO()][1](path, reader)
        image = reader.Execute()
        # Set in place: a copy of the image would lose the header's other fields.
        image.SetMetaData(METADATA_KEY, dataclasses.replace(_stored_provenance(image), source=str(path)).to_json())
    require_finite(sitk.GetArrayViewFromImage(image), str(path))
    return image


@contextmanager
def _refused_as_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, OSError, EOFError, ValueError, TypeError, zlib.error) as error:
        raise InputError(
            f'"{path}" is truncated or damaged, or is not a {image_suffix(path)} image. Copy or export it again.'
        ) from error


def write_image_file(image: sitk.Image, path: Path, suffix: str) -> None:
    provenance = provenance_of(image)
    bare = sitk.Image(image)
    bare.MakeUnique()  # Erasing would otherwise strip the caller's image too.
    # Other programs' fields can name the patient.
    for key in bare.GetMetaDataKeys():
        bare.EraseMetaData(key)
    if _READERS[suffix] == "NiftiImageIO":
        fields = [METADATA_KEY, *(getattr(provenance, name) for name in _KEPT_IN_NIFTI)]
        fields[1] += "".join(f"+{name}" for name in _MARKS if getattr(provenance, name))
        bare.SetMetaData(_NIFTI_FIELD, ";".join(fields)[:79])
    elif kept := kept_in_header(provenance):
        bare.SetMetaData(METADATA_KEY, json.dumps(kept))
    # Masks shrink a hundredfold at no cost; scans would take several times as long to write and read.
    compress = image.GetPixelID() == sitk.sitkUInt8
    # ITK knows suffixes only in lower case.
    plain = path.with_name(f"image{suffix}")
    write_whole_image(bare, plain, compress)
    plain.replace(path)


def kept_in_header(provenance: Provenance) -> dict[str, Any]:
    return {name: value for name in _KEPT if (value := getattr(provenance, name))}


def _require_volume(reader: sitk.ImageFileReader, path: Path, allow_layers: bool, wanted: int) -> None:
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    if len(size) != 3:
        way_out = "Give the whole volume." if len(size) < 3 else "Save one phase or echo as a file of its own."
        raise InputError(f'"{path}" is a {len(size)}D image, and a 3D one is needed. {way_out}')
    is_complex = reader.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64)
    if wanted > 1 and components != wanted:
        raise InputError(f'"{path}" is no vector field: it has {components} in place of {wanted} values in each voxel.')
    if is_complex or (components > wanted and not (allow_layers and reader.HasMetaDataKey("Segment0_Layer"))):
        raise InputError(
            f'"{path}" has {max(components, 2)} values in each voxel, as a colour image, vector field or sequence has. '
            "Give an image with one."
        )


def _require_possible_grid(reader: sitk.ImageFileReader, path: Path) -> None:
    spacing_mm, axes = np.array(reader.GetSpacing()), np.reshape(reader.GetDirection(), (3, 3))
    reach_mm = np.abs(reader.GetOrigin()) + spacing_mm * reader.GetSize()
    is_sized = SPACING_RANGE_MM[0] <= spacing_mm.min() <= spacing_mm.max() <= SPACING_RANGE_MM[1]
    are_axes = np.allclose(np.linalg.norm(axes, axis=0), 1, atol=0.01) and abs(np.linalg.det(axes)) > 0.1
    if not (is_sized and are_axes and min(reader.GetSize()) and reach_mm.max() <= FURTHEST_VOXEL_MM):
        raise InputError(
            f'"{path}" has an impossible grid: voxels of {" × ".join(f"{mm:.4g}" for mm in spacing_mm)} mm that reach '
            f"{reach_mm.max():.4g} mm from the origin{'' if are_axes else ', along broken axes'}. Check its header, "
            "and that it counts in mm."
        )


def _stored_provenance(image: sitk.Image) -> Provenance:
    if image.HasMetaDataKey(METADATA_KEY):
        stored = json.loads(image.GetMetaData(METADATA_KEY))
        found = Provenance.from_json(json.dumps({name: stored[name] for name in _KEPT if name in stored}))
        has_its_types = all(type(getattr(found, name)) is type(getattr(Provenance(), name)) for name in _KEPT)
        if not (has_its_types and all(isinstance(note, str) for note in found.notes)):
            raise ValueError
        return dataclasses.replace(found, technique={name: float(one) for name, one in found.technique.items()})
    if all(image.HasMetaDataKey(key) and image.GetMetaData(key) == "0" for key in ("qform_code", "sform_code")):
        return Provenance(notes=("A NIfTI file states no orientation, so its axes are taken as the patient's LPS.",))
    mark, *values = (image.GetMetaData(_NIFTI_FIELD) if image.HasMetaDataKey(_NIFTI_FIELD) else "").split(";")
    stored = dict(zip(_KEPT_IN_NIFTI, values, strict=False))
    modality, *marks = stored.get("modality", "").split("+")
    stored |= {"modality": modality} | {name: name in marks for name in _MARKS}
    return Provenance.from_json(json.dumps(stored)) if mark == METADATA_KEY else Provenance()
