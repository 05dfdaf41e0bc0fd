"""Registrations made elsewhere: DICOM Spatial Registration objects, rigid or deformable, and ITK transform files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import DeformableSpatialRegistrationStorage, SpatialRegistrationStorage

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import FURTHEST_MM, numbers, parsing
from DoseReadyLib.dicom.search import read_object
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import is_known_frame
from DoseReadyLib.images import empty_grid, image_like
from DoseReadyLib.itk_files import name_for_itk
from DoseReadyLib.provenance import Provenance

ITK_SUFFIXES = (".h5", ".tfm")


@dataclass(frozen=True, eq=False)
class Registration:
    transform: sitk.Transform
    """From points of the reference to points of the test image, as resampling the test image takes it."""
    defined: sitk.Image | None = None
    """A mask of the reference's points at which it holds. None means everywhere."""


def read_registration(path: Path | str, reference: Provenance, test: Provenance) -> Registration:
    """A DICOM object's direction follows from the images or frames that it names. An ITK file is taken as it is."""
    path = Path(path)
    if path.suffix.lower() in ITK_SUFFIXES:
        return Registration(_itk_transform(path))
    classes = (SpatialRegistrationStorage, DeformableSpatialRegistrationStorage)
    dataset = read_object(path, classes, "Spatial Registration")
    with parsing(path):
        if dataset.SOPClassUID == SpatialRegistrationStorage:
            return _by_matrices(dataset, path, reference, test)
        return _by_deformation(dataset, path, reference, test)


def _itk_transform(path: Path) -> sitk.Transform:
    try:
        transform = sitk.ReadTransform(name_for_itk(path))
    except RuntimeError as error:
        raise InputError(f'Registration "{path}" is missing or is no ITK transform file. Export it again.') from error
    if transform.GetDimension() != 3:
        raise InputError(f'Registration "{path}" is not three-dimensional. Give one between the two volumes.')
    return transform


def _by_matrices(dataset: pydicom.Dataset, path: Path, reference: Provenance, test: Provenance) -> Registration:
    """Each item's matrices take its own frame to the object's (PS3.3 C.20.2.1.1)."""
    items = dataset.RegistrationSequence
    found = [_item_for(image, items, "FrameOfReferenceUID", path) for image in (reference, test)]
    in_own_frame = [image.frame_of_reference_uid == dataset.FrameOfReferenceUID for image in (reference, test)]
    if found[0] == found[1] or any(index is None and not own for index, own in zip(found, in_own_frame, strict=True)):
        raise _unrelated(path, reference, test)
    from_reference, from_test = (
        np.eye(4) if index is None else _product(items[index].MatrixRegistrationSequence[0], "MatrixSequence")
        for index in found
    )
    return Registration(_affine(np.linalg.inv(from_test) @ from_reference))


def _by_deformation(dataset: pydicom.Dataset, path: Path, reference: Provenance, test: Provenance) -> Registration:
    """Unlike a matrix item, each item here takes the object's frame to its own (PS3.3 C.20.3.1.1)."""
    items = [item for item in dataset.DeformableRegistrationSequence if item.get("DeformableRegistrationGridSequence")]
    of_reference, of_test = (_item_for(image, items, "SourceFrameOfReferenceUID", path) for image in (reference, test))
    is_backwards = of_test is None or (_lists(items[of_test], reference) and not _lists(items[of_test], test))
    if is_backwards and of_reference is not None and test.frame_of_reference_uid == dataset.FrameOfReferenceUID:
        raise InputError(
            f'Registration "{path}" deforms the reference CT onto the test CT, and a deformation has no exact '
            "inverse. Export the registration in the other direction, or use --align deformable instead."
        )
    if of_test is None or reference.frame_of_reference_uid != dataset.FrameOfReferenceUID:
        raise _unrelated(path, reference, test)
    item = items[of_test]
    description = item.DeformableRegistrationGridSequence[0]
    byte_order = "<" if dataset.original_encoding[1] else ">"
    offsets_mm = np.frombuffer(description.VectorGridData, f"{byte_order}f4")
    offsets_mm = offsets_mm.reshape(*description.GridDimensions[::-1], 3)
    grid, defined = _grid(description), np.isfinite(offsets_mm).all(axis=-1)
    before, after = (_product(item, f"{when}DeformationMatrixRegistrationSequence") for when in ("Pre", "Post"))
    # The matrices stand outside the field, so that they still hold beyond its grid, where ITK takes a field as zero.
    ahead_mm = np.where(defined[..., None], offsets_mm, 0) @ np.linalg.inv(before[:3, :3]).T
    field = sitk.DisplacementFieldTransform(image_like(np.ascontiguousarray(ahead_mm, float), grid))
    return Registration(sitk.CompositeTransform([_affine(after @ before), field]), image_like(defined, grid))


def _affine(matrix: FloatArray) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def _grid(description: pydicom.Dataset) -> sitk.Image:
    row, column = numbers(description, "ImageOrientationPatient").reshape(2, 3)
    spacing_mm = np.array(description.GridResolution, float).reshape(3)
    is_square = np.allclose([row @ row, column @ column, row @ column], (1, 1, 0), atol=1e-2)
    if not (is_square and 1e-3 < spacing_mm.min() <= spacing_mm.max() < FURTHEST_MM):
        raise ValueError("its deformation grid has no volume")
    origin_mm = numbers(description, "ImagePositionPatient").reshape(3)
    axes = np.column_stack([row, column, np.cross(row, column)])
    return empty_grid(list(description.GridDimensions), origin_mm, spacing_mm, axes)


def _item_for(image: Provenance, items: list[pydicom.Dataset], frame_keyword: str, path: Path) -> int | None:
    """By the images that it lists, and else by its frame: a synthetic CT has the frame of its MR, but new images."""
    frame = image.frame_of_reference_uid
    found = [index for index, item in enumerate(items) if _lists(item, image)]
    found = found or [index for index, item in enumerate(items) if frame and item.get(frame_keyword) == frame]
    if len(found) > 1:
        raise InputError(
            f'Registration "{path}" holds several transforms that could be meant for "{image.source}". '
            "Export one that links only the two CTs."
        )
    return found[0] if found else None


def _lists(item: pydicom.Dataset, image: Provenance) -> bool:
    listed = {entry.get("ReferencedSOPInstanceUID") for entry in item.get("ReferencedImageSequence") or ()}
    return not listed.isdisjoint(image.instance_uids)


def _product(item: pydicom.Dataset, keyword: str) -> FloatArray:
    """The first matrix of a sequence acts first."""
    product = np.eye(4)
    for entry in item.get(keyword) or ():
        matrix = numbers(entry, "FrameOfReferenceTransformationMatrix").reshape(4, 4)
        if not np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-6) or np.linalg.det(matrix) <= 0:
            raise ValueError("a matrix is transposed, flat or mirrored")
        product = matrix @ product
    return product


def _unrelated(path: Path, reference: Provenance, test: Provenance) -> InputError:
    if unknown := [f'"{image.source}"' for image in (reference, test) if not is_known_frame(image)]:
        return InputError(
            f'No frame of reference is known for {" or ".join(unknown)}, so the direction of registration "{path}" '
            "cannot be told. Give the CTs as the DICOM series that were registered."
        )
    return InputError(
        f'Registration "{path}" does not link "{reference.source}" to "{test.source}": it names other images or '
        "frames of reference. Give the registration of these two CTs, or use --align instead."
    )
