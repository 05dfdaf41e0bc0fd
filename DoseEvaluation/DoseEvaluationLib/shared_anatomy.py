"""Two CTs made alike for comparison: on one grid, filled or cut where the test CT has no data, and without a couch."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.placement import Outlined, Placement
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    AIR_HU,
    bounding_box,
    coverage,
    highest_hu,
    image_like,
    mask_of,
    resample,
    resample_mask,
    spacing_zyx_mm,
    values_of,
    voxel_volume_cc,
)
from DoseReadyLib.no_data import no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance

LEAST_THICKNESS_MM = 10.0
AIR_KEPT_MM = 25.0
NOTED_COVERAGE, NOTED_MISSING_PERCENT = 0.999, 10.0
PREFERENCE_FOR_REFERENCE_GRID = 1.05


@dataclass(frozen=True, eq=False)
class SharedAnatomy:
    """All on one grid, whose edge is the only place where either body is cut. Each CT keeps its own outline."""

    reference: sitk.Image
    test: sitk.Image
    reference_body: sitk.Image
    test_body: sitk.Image
    covered_fraction: float
    """The share of the reference's body for which the test CT has data on the grid."""
    filled: BoolArray
    """Where the test CT's body is the reference's, for lack of its own or by matching."""
    unseen: BoolArray
    """Where either CT has no data, in the body or outside it."""
    borrowed: BoolArray
    """Every voxel that says nothing of the test CT: the unseen ones, and those matched to the reference."""

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.covered_fraction < NOTED_COVERAGE:
            covers = f"The test CT covers {percent_text(self.covered_fraction)} of the body in the reference CT"
            filled = "The rest was filled from the reference, and counts in no image metric and not in gamma."
            was_filled = (self.filled & self.unseen).any()
            notes.append(f"{covers}. {filled}" if was_filled else f"{covers}, and both were cut to that part.")
        shown = mask_of(self.reference_body) & ~self.filled
        missing_percent = 100 * (~mask_of(self.test_body)[shown]).mean()
        if missing_percent > NOTED_MISSING_PERCENT:
            notes.append(
                f"{missing_percent:.0f}% of the reference's body lies outside the test CT's outline, and counts as "
                "error. If the test CT has no data there, give that with --field-of-view; if it is out of line, "
                "pass --align rigid."
            )
        return tuple(notes)

    def body_for_planning(self) -> sitk.Image:
        """The reference's body, cut wherever the grid's edge cuts either body, so that a plan suits both CTs."""
        on_faces = mask_of(self.test_body)
        on_faces[1:-1, 1:-1, 1:-1] = False
        return image_like(mask_of(self.reference_body) | on_faces, self.reference)


def outlined(ct: sitk.Image, role: str) -> Outlined:
    highest_hu(ct, role)
    return Outlined(ct, ct_body(ct))


def share_placed(reference: Outlined, placement: Placement, fill: bool) -> SharedAnatomy:
    """Where the test CT has no data, it is filled from the reference, or else both are cut."""
    test, transform = placement.test, placement.transform
    both = f"the {named(reference.ct, 'reference CT')} and the {named(test.ct, 'test CT')}"
    in_body, has_data = mask_of(reference.body), placement.has_data(reference.ct)
    fill = fill and bool((in_body & ~has_data).any())
    grid, shared = (reference.body, has_data & in_body) if fill else _cut_grid(reference, placement, has_data)
    if not shared.any() or min(_extents_mm(shared, grid)) < LEAST_THICKNESS_MM:
        raise InputError(
            f"T{both[1:]} do not overlap over as much as {LEAST_THICKNESS_MM:g} mm of the body. "
            "Check that they show the same patient, and register them first."
        )

    missing = ~(has_data if fill else placement.has_data(grid))
    body, test_body = resample_mask(reference.body, grid), resample_mask(test.body, grid, transform) & ~missing
    if not (body & test_body).any():
        raise InputError(
            f"The bodies in {both} do not overlap. Check that they show the same patient, and register them first."
        )
    box = _box_with_air(body | test_body, grid)
    grid, body, test_body, missing = grid[box[::-1]], body[box], test_body[box], missing[box]
    reference_ct = _patient_on(grid, reference, None)
    # What only the test CT shows cannot be judged, so it is left out of both.
    unknown = no_data(reference_ct) & ~body
    test_hu = np.where(
        unknown | (missing & fill), values_of(reference_ct), values_of(_patient_on(grid, test, transform))
    )
    frame = provenance_of(reference.ct if transform else test.ct).frame_of_reference_uid
    return SharedAnatomy(
        reference=reference_ct,
        test=with_provenance(image_like(test_hu, grid), provenance_of(test.ct), frame_of_reference_uid=frame),
        reference_body=image_like(body, grid),
        test_body=image_like((test_body & ~unknown) | (body & missing), grid),
        covered_fraction=float((has_data if fill else coverage(grid, reference.ct))[in_body].mean()),
        filled=body & missing,
        unseen=missing | unknown,
        borrowed=missing | unknown,
    )


def _cut_grid(reference: Outlined, placement: Placement, has_data: BoolArray) -> tuple[sitk.Image, BoolArray]:
    """The box in which both CTs cover all of the body, and the body in it."""
    test = placement.test
    body, volume_cc = _part_covered(has_data, reference.body)
    if not (placement.transform or _parallel(reference.ct, test.ct)) and placement.field_of_view is None:
        # A box on the reference's axes loses the corners of a tilted test CT, which the test's own axes keep.
        tilted, tilted_cc = _part_covered(coverage(reference.ct, test.ct), test.body)
        if tilted_cc > PREFERENCE_FOR_REFERENCE_GRID * volume_cc:
            body, volume_cc = tilted, tilted_cc
    return body, mask_of(body) & (volume_cc > 0)


def _extents_mm(mask: BoolArray, grid: sitk.Image) -> FloatArray:
    return spacing_zyx_mm(grid) * [side.stop - side.start for side in bounding_box(mask)]


def _box_with_air(body: BoolArray, grid: sitk.Image) -> tuple[slice, ...]:
    """Most of a scanner's field of view is air, which costs as much time as tissue."""
    return bounding_box(body, np.ceil(AIR_KEPT_MM / spacing_zyx_mm(grid)))


def _patient_on(grid: sitk.Image, scan: Outlined, transform: sitk.Transform | None) -> sitk.Image:
    box = _box_with_air(mask_of(scan.body), scan.ct)[::-1]
    patient = without_couch(scan.ct[box], scan.body[box])
    return with_provenance(resample(patient, grid, AIR_HU, transform), provenance_of(scan.ct))


def _parallel(first: sitk.Image, second: sitk.Image) -> bool:
    cosines = np.reshape(first.GetDirection(), (3, 3)).T @ np.reshape(second.GetDirection(), (3, 3))
    return bool(np.allclose(np.abs(cosines).max(axis=0), 1, atol=1e-6, rtol=0))


def _part_covered(covered: BoolArray, body: sitk.Image) -> tuple[sitk.Image, float]:
    """A box of the body's grid in which all of the body is covered, and the body's volume in it in cc."""
    inside = mask_of(body)
    if not (covered & inside).any():
        return body, 0.0
    box = _trimmed(bounding_box(covered), inside & ~covered, inside & covered)
    return body[box[::-1]], np.count_nonzero(inside[box]) * voxel_volume_cc(body)


def _trimmed(box: tuple[slice, ...], unwanted: BoolArray, wanted: BoolArray) -> tuple[slice, ...]:
    """Peel off the face with the most unwanted voxels for each wanted one, until none is left in the box."""
    left = np.count_nonzero(unwanted[box])
    while left:
        choices = []
        for axis, side in enumerate(box):
            for index, rest in [
                (side.start, slice(side.start + 1, side.stop)),
                (side.stop - 1, slice(side.start, side.stop - 1)),
            ]:
                face = (*box[:axis], index, *box[axis + 1 :])
                removed, lost = np.count_nonzero(unwanted[face]), np.count_nonzero(wanted[face])
                choices.append(((removed + 1e-3) / (lost + 1), removed, (*box[:axis], rest, *box[axis + 1 :])))
        _, removed, box = max(choices, key=lambda choice: choice[0])
        left -= removed
    return box
