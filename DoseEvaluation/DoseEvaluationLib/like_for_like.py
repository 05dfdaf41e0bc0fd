"""Makes two CTs comparable: aligned, filled and matched as the user asks, with a record of what that changed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.evaluation_results import LikeForLike, Step
from DoseEvaluationLib.evaluation_settings import LikeForLikeSettings
from DoseEvaluationLib.matching import with_matched_gas, with_matched_outline
from DoseEvaluationLib.placement import Outlined, Placement, place, rigid_matrix
from DoseEvaluationLib.shared_anatomy import SharedAnatomy, outlined, share_placed
from DoseReadyLib import progress
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    AIR_HU,
    coverage,
    hu_of,
    image_like,
    mask_of,
    moved_points,
    require_overlap,
    resample,
    voxel_volume_cc,
)
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.registration.starts import body_points_mm
from DoseReadyLib.registration.stored import Registration

ALIGNMENT, FILLING, OUTLINE, GAS = "Alignment", "Filling", "Outline matching", "Gas matching"
LEAST_SHARED_BODY = 0.8
"""Of the test CT's body, the share that an alignment must put inside the reference's."""
WORSE_BY = 1.2


@dataclass(frozen=True, eq=False)
class AlikePair:
    anatomy: SharedAnatomy
    placement: Placement
    record: LikeForLike


def make_alike(
    reference_ct: sitk.Image,
    test_ct: sitk.Image,
    settings: LikeForLikeSettings,
    registration: Registration | None = None,
    field_of_view: sitk.Image | None = None,
) -> AlikePair:
    if settings.align == "none" and not registration:
        require_overlap(reference_ct, "reference CT", test_ct, "test CT")
    with progress.stage("Outlining both CTs", 0.0, 0.15):
        reference = outlined(reference_ct, "reference CT")
    with progress.stage("Outlining both CTs", 0.15, 0.3):
        test = outlined(test_ct, "test CT")
    with progress.stage("Placing the test CT", 0.3, 0.8):
        placement = place(reference, test, settings.align, registration, field_of_view)
    with progress.stage("Putting both CTs on one grid", 0.8, 1.0):
        anatomy = share_placed(reference, placement, settings.fill)
        alignment = Step(ALIGNMENT, False, "The CTs were compared where they lie.")
        if placement.transform:
            _require_aligned(anatomy, reference, test)
            how = "by the given registration" if registration else f"by {settings.align} registration"
            alignment = _alignment_step(anatomy, placement, how)
        steps = [alignment, _filling_step(anatomy, placement, is_stated=field_of_view is not None)]
        matches: list[tuple[str, bool, Callable[[SharedAnatomy], SharedAnatomy], str]] = [
            (OUTLINE, settings.match_outline, with_matched_outline, "outline"),
            (GAS, settings.match_gas, with_matched_gas, "gas"),
        ]
        for name, is_wanted, match, what in matches:
            before, anatomy = anatomy, match(anatomy) if is_wanted else anatomy
            unapplied = Step(name, False, f"Differences in {what} count as errors of the test CT.")
            steps.append(_matching_step(name, before, anatomy) if is_wanted else unapplied)
    filled = with_provenance(image_like(anatomy.filled, anatomy.reference), provenance_of(reference_ct).derived())
    record = LikeForLike(tuple(steps), placement.transform, filled, _notes(steps, placement))
    return AlikePair(anatomy, placement, record)


def _require_aligned(anatomy: SharedAnatomy, reference: Outlined, test: Outlined) -> None:
    shown = mask_of(anatomy.test_body) & ~anatomy.borrowed
    share = np.count_nonzero(shown & mask_of(anatomy.reference_body)) / np.count_nonzero(shown)
    if share < LEAST_SHARED_BODY:
        raise InputError(
            f"After alignment only {share:.0%} of the body in the {named(test.ct, 'test CT')} lies in that of the "
            f"{named(reference.ct, 'reference CT')}, where {LEAST_SHARED_BODY:.0%} is needed. Check that they show "
            "the same patient, and that a given registration is not the wrong way round."
        )


def _alignment_step(anatomy: SharedAnatomy, placement: Placement, how: str) -> Step:
    assert placement.transform
    grid, test = anatomy.reference, placement.test.ct
    shown = mask_of(anatomy.reference_body) & ~anatomy.borrowed
    points_mm = body_points_mm(shown, grid)
    shifts_mm = np.linalg.norm(moved_points(placement.transform, points_mm) - points_mm, axis=1)
    figures = {"mean_shift_mm": float(shifts_mm.mean()), "largest_shift_mm": float(shifts_mm.max())}
    effect = f"Moved {how}: by {shifts_mm.mean():.1f} mm on average and {shifts_mm.max():.1f} mm at most"
    if (matrix := rigid_matrix(placement.transform)) is not None:
        figures["rotation_deg"] = float(np.degrees(Rotation.from_matrix(matrix[:3, :3]).magnitude()))
        effect += f", with a turn of {figures['rotation_deg']:.1f}°"
    effect += "."
    if (in_both := shown & coverage(test, grid)).sum() > 0.5 * shown.sum():
        reference_hu = hu_of(grid)[in_both]
        for key, ct in [("mae_before_hu", resample(test, grid, AIR_HU)), ("mae_after_hu", anatomy.test)]:
            figures[key] = float(np.abs(hu_of(ct)[in_both] - reference_hu).mean())
        effect += _error_change(figures)
    return Step(ALIGNMENT, True, effect, figures)


def _filling_step(anatomy: SharedAnatomy, placement: Placement, is_stated: bool) -> Step:
    if not anatomy.filled.any():
        cut = f"Both CTs were cut to the {percent_text(anatomy.covered_fraction)} of the body that they share."
        return Step(FILLING, False, cut if anatomy.covered_fraction < 1 else "The test CT covers the whole body.")
    volume_cc, share = anatomy.filled.sum() * voxel_volume_cc(anatomy.reference), 1 - anatomy.covered_fraction
    where = "beyond the test CT's box"
    if placement.field_of_view is not None:
        where = "outside the given field of view" if is_stated else "beyond the edge found in the test CT's data"
    effect = (
        f"{volume_cc:,.0f} cc, or {percent_text(share)} of the body, lies {where} and was taken from the reference."
    )
    return Step(FILLING, True, effect, {"volume_cc": float(volume_cc), "body_percent": 100 * share})


def _matching_step(name: str, before: SharedAnatomy, after: SharedAnatomy) -> Step:
    before_hu, after_hu, voxel_cc = hu_of(before.test), hu_of(after.test), voxel_volume_cc(before.test)
    was_tissue, is_tissue = before_hu > SKIN_HU, after_hu > SKIN_HU
    figures = {
        "added_cc": float((is_tissue & ~was_tissue).sum() * voxel_cc),
        "removed_cc": float((was_tissue & ~is_tissue).sum() * voxel_cc),
        "mae_before_hu": _mae_hu(before),
        "mae_after_hu": _mae_hu(after),
    }
    effect = (
        f"{figures['added_cc']:,.1f} cc of tissue was added to the test CT and {figures['removed_cc']:,.1f} cc removed."
    )
    return Step(name, True, effect + _error_change(figures), figures)


def _mae_hu(anatomy: SharedAnatomy) -> float:
    shown = mask_of(anatomy.reference_body) & ~anatomy.borrowed
    return float(np.abs(hu_of(anatomy.test) - hu_of(anatomy.reference))[shown].sum() / max(shown.sum(), 1))


def _error_change(figures: dict[str, float]) -> str:
    return f" The mean absolute error went from {figures['mae_before_hu']:.1f} to {figures['mae_after_hu']:.1f} HU."


def _notes(steps: list[Step], placement: Placement) -> tuple[str, ...]:
    by_name, notes = {step.name: step for step in steps}, []
    figures = by_name[ALIGNMENT].figures
    if figures.get("mae_after_hu", 0) > WORSE_BY * figures.get("mae_before_hu", np.inf) + 10:
        notes.append("The CTs agree less after alignment than before. Check the registration and its direction.")
    if placement.transform and rigid_matrix(placement.transform) is None:
        notes.append("The test CT was deformed, so errors of its outline and geometry are no part of this verdict.")
    if by_name[OUTLINE].applied:
        notes.append("The test CT was given the reference's outline, so its own is no part of this verdict.")
    if by_name[GAS].applied:
        notes.append("The test CT was given the reference's gas pockets, so its own are no part of this verdict.")
    return tuple(notes)
