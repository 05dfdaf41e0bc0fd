"""What a volume node holds and where it came from: an earlier job, Slicer's DICOM database, or a file."""

import dataclasses
import itertools
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
import slicer
import vtk
from pydicom.pixels import apply_modality_lut

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers, parsing, read_dataset
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.pixels import stored_values
from DoseReadyLib.dicom.stacking import PlaneGeometry, is_even, position_mm
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, read_image
from DoseReadyLib.image_files import image_suffix
from DoseReadyLib.images import index_to_patient, transform_points
from DoseReadyLib.provenance import METADATA_KEY, Provenance, labelled, provenance_of, with_provenance
from DoseReadyLib.scene import hierarchy
from DoseReadyLib.scene.motion import RAS_TO_LPS, Motion, image_from_vtk

PROVENANCE_ATTRIBUTE = "DoseReady.Provenance"
CORNERS_ATTRIBUTE = "DoseReady.Corners"
DOSE_ATTRIBUTE = "DicomRtImport.DoseVolume"
SAME_PLACE_MM = 0.2


def record_provenance(volumeNode: Any, image: sitk.Image) -> None:
    """With the corners of the first slice, by which a transform that is hardened later shows."""
    volumeNode.SetAttribute(PROVENANCE_ATTRIBUTE, dataclasses.replace(provenance_of(image), source="").to_json())
    volumeNode.SetAttribute(CORNERS_ATTRIBUTE, json.dumps(_corner_voxels_mm(image)[:4].tolist()))


def parent_transform(node: Any) -> Any:
    """The transform that Slicer adds to straighten a DICOM series counts, unless it is idle or the files replace it."""
    parent = node.GetParentTransformNode()
    if _is_acquisition_transform(parent) and (not _is_straightened(node) or _is_a_series_of_slices(node)):
        return parent.GetParentTransformNode()
    return parent


def own_image(volumeNode: Any, role: str) -> sitk.Image:
    """The node's voxels in the coordinates under `parent_transform`, with all that is known of them."""
    image = voxels_of(volumeNode, role)
    if recorded := volumeNode.GetAttribute(PROVENANCE_ATTRIBUTE):
        corners_mm = np.array(json.loads(volumeNode.GetAttribute(CORNERS_ATTRIBUTE)))
        image = _attributed(image, Provenance.from_json(recorded), _lies_at(image, corners_mm), role)
    elif files := hierarchy.slice_files(volumeNode):
        headers = [_header(file) for file in files]
        if headers[0].get("Modality") == "RTDOSE":
            image = _imported_dose(image, files, role)
        else:
            image = _imported_series(volumeNode, image, headers, role)
    elif volumeNode.GetAttribute(DOSE_ATTRIBUTE):
        files = hierarchy.series_files(volumeNode)
        note = f"The {role} has no file in the DICOM database, and is taken as Gy for all fractions."
        image = _imported_dose(image, files, role) if files else with_provenance(image, notes=(note,))
    elif hierarchy.instance_uids(volumeNode):
        note = f"The {role}'s DICOM files are not in the database, so its patient and frame of reference are unknown."
        image = with_provenance(image, notes=(note,))
    else:
        image = _with_header_of_file(volumeNode, image, role)
    return labelled(image, dataclasses.replace(provenance_of(image), source=volumeNode.GetName()))


def voxels_of(volumeNode: Any, role: str) -> sitk.Image:
    if not isinstance(volumeNode, slicer.vtkMRMLScalarVolumeNode):
        raise InputError(
            f"The {role} has to be a volume node, not {described(volumeNode)}. Load it, and give its node."
        )
    imageData = volumeNode.GetImageData()
    if not imageData or not imageData.GetNumberOfPoints():
        raise InputError(f'The {role} "{volumeNode.GetName()}" holds no voxels. Choose another volume.')
    if imageData.GetNumberOfScalarComponents() != 1:
        raise InputError(f'The {role} "{volumeNode.GetName()}" has several values in each voxel. Give a scalar volume.')
    ijkToRas = vtk.vtkMatrix4x4()
    volumeNode.GetIJKToRASMatrix(ijkToRas)
    return image_from_vtk(imageData, ijkToRas)


def described(value: Any) -> str:
    return f'the {value.GetNodeTagName()} "{value.GetName()}"' if isinstance(value, slicer.vtkMRMLNode) else repr(value)


def _imported_series(volumeNode: Any, image: sitk.Image, headers: list[Any], role: str) -> sitk.Image:
    file = Path(headers[0].filename)
    provenance = dataclasses.replace(
        provenance_from(headers[0], file), instance_uids=tuple(hierarchy.instance_uids(volumeNode))
    )
    if "PerFrameFunctionalGroupsSequence" in headers[0]:
        return _attributed(image, provenance, _lies_at(image, _corner_voxels_mm(read_image(file))[:4]), role)
    with parsing(file):
        is_in_place = any(_lies_at(image, _plane_corners_mm(header)) for header in (headers[0], headers[-1]))
        places_mm = np.array([position_mm(header) for header in headers]) @ PlaneGeometry.of(*[headers[0]] * 2).axes
    is_regular = is_even(np.sort(places_mm[:, 2])) and np.ptp(places_mm[:, :2], axis=0).max() < SAME_PLACE_MM
    if len(headers) > 1 and (_is_straightened(volumeNode) or (is_in_place and not is_regular)):
        if not _is_as_stored(image, [headers[index] for index in np.argsort(places_mm[:, 2])]):
            raise InputError(
                f'The {role} "{volumeNode.GetName()}" has irregular or tilted slices, and was changed after its '
                "import. Import it again; or make a regular image of it with `doseready convert`, and change that."
            )
        series = read_image(file)
        note = f"The {role}'s slices are irregular or tilted, so it was read from its DICOM files."
        return with_provenance(series, notes=(*provenance_of(series).notes, note))
    return _attributed(image, provenance, is_in_place, role)


def _is_as_stored(image: sitk.Image, headers: list[Any]) -> bool:
    """Whether the voxels are those of the files, in this order or the reverse. Whole numbers may have been rounded."""
    voxels, slices = sitk.GetArrayViewFromImage(image), []
    for file in (Path(header.filename) for header in headers):
        dataset = read_dataset(file)
        with parsing(file):
            slices.append(apply_modality_lut(stored_values(dataset, file)[0], dataset).astype(np.float32))
    tolerance = 0.999 if voxels.dtype.kind in "iu" else 0.01
    return voxels.shape == (len(slices), *slices[0].shape) and any(
        all(np.allclose(ours, theirs, atol=tolerance, rtol=0) for ours, theirs in zip(voxels, order, strict=True))
        for order in (slices, slices[::-1])
    )


def _imported_dose(image: sitk.Image, candidates: list[Path], role: str) -> sitk.Image:
    """SlicerRT imports the stored numbers. Units, fractions and plane offsets are taken as from the file."""
    voxels = sitk.GetArrayViewFromImage(image)
    for file in candidates:
        dataset = read_dataset(file)
        if "Rows" not in dataset:
            continue
        with parsing(file):
            stored, scaling = stored_values(dataset, file), numbers(dataset, "DoseGridScaling")[0]
            is_in_place = _lies_at(image, _plane_corners_mm(dataset))
        # Without SlicerRT, Slicer can load the numbers unscaled.
        if is_in_place and any(_holds(voxels, stored * factor) for factor in (scaling, 1.0)):
            return read_dose(file)
    whole = read_dose(candidates[0]) if len(candidates) == 1 else None
    if whole is None or not np.isclose(sitk.GetArrayViewFromImage(whole).max(), scaling * stored.max(), rtol=0.05):
        raise InputError(
            f"The {role} was changed after its import, and its DICOM series does not show it to be Gy for all "
            "fractions. Import it again, and move it by a transform that is not hardened."
        )
    provenance = provenance_of(whole)
    notes = (*provenance.notes, f"The {role} was changed after its import, and is taken as it is now.")
    # With no stated modality, its values have to look like Gy.
    return _attributed(image, dataclasses.replace(provenance, modality="", notes=notes), is_in_place, role)


def _holds(voxels: FloatArray, stored: FloatArray) -> bool:
    return voxels.shape == stored.shape and any(np.allclose(voxels, order) for order in (stored, stored[::-1]))


def _with_header_of_file(volumeNode: Any, image: sitk.Image, role: str) -> sitk.Image:
    """Slicer's readers drop the provenance that the command line keeps in a file's header."""
    storageNode = volumeNode.GetStorageNode()
    file = Path((storageNode and storageNode.GetFileName()) or "")
    with suppress(InputError, RuntimeError):  # The file may have gone or changed since it was loaded.
        if image_suffix(file) and _has_our_header(file):
            stored = read_image(file)
            return _attributed(image, provenance_of(stored), _lies_at(image, _corner_voxels_mm(stored)[:4]), role)
    return image


def _has_our_header(file: Path) -> bool:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(file))
    reader.ReadImageInformation()
    return any(
        key == METADATA_KEY or reader.GetMetaData(key).startswith(METADATA_KEY) for key in reader.GetMetaDataKeys()
    )


def _attributed(image: sitk.Image, provenance: Provenance, is_in_place: bool, role: str) -> sitk.Image:
    """`image` is a copy of the node's voxels, and may be changed."""
    if is_in_place or not provenance.frame_of_reference_uid:
        return labelled(image, provenance)
    note = f"The {role} was moved or resampled in Slicer, so it has left its DICOM frame of reference."
    return with_provenance(image, provenance, frame_of_reference_uid="", notes=(*provenance.notes, note))


def _header(file: Path) -> Any:
    with parsing(file):
        return pydicom.dcmread(file, stop_before_pixels=True, force=True)


def _is_acquisition_transform(transformNode: Any) -> bool:
    return bool(transformNode) and " acquisition transform" in (transformNode.GetName() or "")


def _is_straightened(node: Any) -> bool:
    """Slicer adds an acquisition transform for errors as small as the rounding of the files' positions."""
    parent, bounds = node.GetParentTransformNode(), [0.0] * 6
    if not _is_acquisition_transform(parent):
        return False
    node.GetBounds(bounds)
    lattice = itertools.product(*[np.linspace(low, high, 9) for low, high in np.reshape(bounds, (3, 2))])
    points_mm = transform_points(RAS_TO_LPS, list(lattice))
    moved_mm = Motion(parent, parent.GetParentTransformNode()).points(points_mm)
    return bool(np.linalg.norm(moved_mm - points_mm, axis=1).max() > SAME_PLACE_MM)


def _is_a_series_of_slices(node: Any) -> bool:
    """Whether `own_image` can read it from its files."""
    if node.GetClassName() != "vtkMRMLScalarVolumeNode" or node.GetAttribute(PROVENANCE_ATTRIBUTE):
        return False
    return len(set(hierarchy.slice_files(node))) > 1


def _plane_corners_mm(header: Any) -> FloatArray:
    geometry = PlaneGeometry.of(header, header)
    corners = np.array(list(itertools.product((0, header.Rows - 1), (0, header.Columns - 1))))[:, ::-1]
    return position_mm(header) + corners * geometry.pixel_mm @ geometry.axes[:, :2].T


def _corner_voxels_mm(image: sitk.Image) -> FloatArray:
    """Those of the first slice come first."""
    corners = np.array(list(itertools.product(*[(0, size - 1) for size in image.GetSize()[::-1]])))
    return transform_points(index_to_patient(image), corners[:, ::-1])


def _lies_at(image: sitk.Image, slice_corners_mm: FloatArray) -> bool:
    """Whether that is the first or last slice: Slicer reverses the slices of a left-handed volume."""
    ends_mm = _corner_voxels_mm(image).reshape(2, 4, 3)
    return bool(np.linalg.norm(ends_mm - slice_corners_mm, axis=2).max(axis=1).min() < SAME_PLACE_MM)
