"""Where the test CT lies in the reference's coordinates, and what is carried there with it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.field_of_view import find_field_of_view
from DoseEvaluationLib.solids import solid_of
from DoseEvaluationLib.structure_warping import drawn_mask, fine_grid, warped
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    bounding_box,
    coverage,
    image_like,
    index_to_patient,
    mask_of,
    moved_points,
    resample,
    resample_mask,
    spacing_zyx_mm,
    transform_points,
    values_of,
)
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.registration.ct_to_ct import register_cts
from DoseReadyLib.registration.starts import body_points_mm
from DoseReadyLib.registration.stored import Registration
from DoseReadyLib.structures import Structure, StructureSet

MARGIN_MM = 25.0
WHOLLY = 0.99


@dataclass(frozen=True, eq=False)
class Outlined:
    ct: sitk.Image
    body: sitk.Image


@dataclass(frozen=True, eq=False)
class Placement:
    test: Outlined
    """In its own coordinates."""
    field_of_view: sitk.Image | None = None
    """A mask in those coordinates of where it has data. None means all of its box."""
    registration: Registration | None = None

    @property
    def transform(self) -> sitk.Transform | None:
        return self.registration.transform if self.registration else None

    def has_data(self, grid: sitk.Image) -> BoolArray:
        """Which voxels of a grid in the reference's coordinates are interpolated from the test CT's data alone."""
        found = coverage(self.test.ct, grid, self.transform)
        if self.field_of_view is not None:
            found &= _wholly_in(self.field_of_view, grid, self.transform)
        if self.registration and self.registration.defined is not None:
            found &= _wholly_in(self.registration.defined, grid, None)
        return found


def place(
    reference: Outlined, test: Outlined, align: str, given: Registration | None, field_of_view: sitk.Image | None
) -> Placement:
    def seen(to_reference: sitk.Transform | None) -> sitk.Image | None:
        if field_of_view is not None:
            return field_of_view
        return find_field_of_view(test.ct, test.body, reference.ct, reference.body, to_reference)

    if given:
        return Placement(test, seen(_nearest_affine(given, reference, test).GetInverse()), given)
    if align == "none":
        return Placement(test, seen(None))
    # The test CT is the fixed one here, so that the parts of the reference that it lacks are not compared.
    with progress.stage("", 0.0, 0.3):
        to_reference = register_cts(test.ct, reference.ct, deformable=False).transform
    if (data := seen(to_reference)) is not None:
        with progress.stage("", 0.3, 0.5):
            has_data = resample_mask(data, test.ct)
            to_reference = register_cts(test.ct, reference.ct, deformable=False, fixed_has_data=has_data).transform
    rigid = Placement(test, data, Registration(to_reference.GetInverse()))
    with progress.stage("", 0.5, 1.0):
        return _deformed(rigid, to_reference, reference) if align == "deformable" else rigid


def carried_structures(structures: StructureSet, placement: Placement, reference: sitk.Image) -> StructureSet:
    """From the test CT to the reference. A rigid motion keeps contours as they are; a deformation makes masks."""
    assert placement.transform
    matrix = rigid_matrix(placement.transform)
    carried = (
        _warped(structure, placement, reference) if matrix is None else _moved(structure, np.linalg.inv(matrix))
        for structure in progress.each(structures.structures)
    )
    frame = provenance_of(reference).frame_of_reference_uid
    return StructureSet(tuple(carried), replace(structures.provenance, frame_of_reference_uid=frame))


def carried_dose(dose: sitk.Image, placement: Placement, reference_dose: sitk.Image) -> sitk.Image:
    """A dose calculated on the test CT, in the reference's coordinates."""
    assert placement.transform
    if (matrix := rigid_matrix(placement.transform)) is not None:
        carried = _posed(dose, np.linalg.inv(matrix))
    else:
        reached = coverage(dose, reference_dose, placement.transform)
        if not reached.any():
            raise InputError(
                f"The {named(dose, 'test dose')} misses the reference dose. Check that it is the test CT's."
            )
        carried = resample(dose, reference_dose[bounding_box(reached)[::-1]], 0.0, placement.transform)
    return with_provenance(carried, frame_of_reference_uid=provenance_of(reference_dose).frame_of_reference_uid)


def rigid_matrix(transform: sitk.Transform) -> FloatArray | None:
    """The 4 × 4 matrix of a transform that only turns and shifts."""
    if not transform.IsLinear():
        return None
    origin, *ends = moved_points(transform, np.eye(4, 3, -1))
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (ends - origin).T, origin
    return matrix if np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=1e-4) else None


def _wholly_in(mask: sitk.Image, grid: sitk.Image, transform: sitk.Transform | None) -> BoolArray:
    return values_of(resample(image_like(mask_of(mask), mask), grid, 0.0, transform)) >= WHOLLY


def _nearest_affine(registration: Registration, reference: Outlined, test: Outlined) -> sitk.Transform:
    """Close enough to tell which parts of the test CT lie deep in the reference's body, and it has an inverse."""
    shared = mask_of(reference.body) & Placement(test, None, registration).has_data(reference.ct)
    if not shared.any():
        raise InputError(
            f"With this registration, the {named(test.ct, 'test CT')} and the {named(reference.ct, 'reference CT')} "
            "do not overlap. Check that it belongs to them, and that it is not the wrong way round."
        )
    points_mm = body_points_mm(shared, reference.ct)
    moved_mm = moved_points(registration.transform, points_mm)
    change = np.linalg.lstsq(np.c_[points_mm, np.ones(len(points_mm))], moved_mm - points_mm, rcond=None)[0].T
    return sitk.AffineTransform((np.eye(3) + change[:, :3]).ravel().tolist(), change[:, 3].tolist())


def _deformed(rigid: Placement, to_reference: sitk.Transform, reference: Outlined) -> Placement:
    matrix, has_data = rigid_matrix(to_reference), rigid.has_data(reference.ct)
    assert matrix is not None
    shared = has_data & mask_of(reference.body)
    if not shared.any():
        return rigid
    box = bounding_box(shared, np.ceil(MARGIN_MM / spacing_zyx_mm(reference.ct)))
    fixed = with_provenance(reference.ct[box[::-1]], provenance_of(reference.ct))
    found = register_cts(
        fixed, _posed(rigid.test.ct, matrix), deformable=True, same_pose=True, fixed_has_data=has_data[box]
    )
    whole = sitk.CompositeTransform([to_reference.GetInverse(), found.transform])
    return replace(rigid, registration=Registration(whole))


def _posed(image: sitk.Image, matrix: FloatArray) -> sitk.Image:
    """The same voxels, moved rigidly."""
    posed = sitk.Image(image)
    posed.SetOrigin(transform_points(matrix, image.GetOrigin()).tolist())
    posed.SetDirection((matrix[:3, :3] @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return posed


def _moved(structure: Structure, matrix: FloatArray) -> Structure:
    if structure.mask is not None:
        return replace(structure, mask=_posed(structure.mask, matrix))
    return replace(structure, contours_mm=tuple(transform_points(matrix, points) for points in structure.contours_mm))


def _warped(structure: Structure, placement: Placement, reference: sitk.Image) -> Structure:
    """Onto a grid a little larger than the reference, so that a structure which leaves it is seen to."""
    assert placement.transform
    if solid_of(structure).volume_cc == 0:
        return structure
    drawn, grid = drawn_mask(structure, placement.test.ct), sitk.ConstantPad(reference, [3] * 3, [3] * 3)
    # The box round it is thickened first, so that a thin structure cannot slip between the reference's voxels.
    box = drawn[bounding_box(mask_of(drawn))[::-1]] if mask_of(drawn).any() else drawn
    pads = [math.ceil(2 * max(grid.GetSpacing()) / mm) for mm in drawn.GetSpacing()]
    reached = coverage(sitk.ConstantPad(box, pads, pads), grid, placement.transform)
    region = grid[(bounding_box(reached) if reached.any() else (slice(0, 1),) * 3)[::-1]]
    ends_mm = transform_points(index_to_patient(region), [(0.25,) * 3, np.subtract(region.GetSize(), 1.25)])
    return warped(structure, drawn, fine_grid(grid, ends_mm), placement.transform)
