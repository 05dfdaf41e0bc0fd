"""Finds a couch top that the patient lies on directly, which no threshold can tell from skin."""

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.morphology import filled
from DoseReadyLib.parts import Parts

STEADY_SHARE = 0.85
"""A couch is the same in every slice; anatomy is not."""
MIN_BARE_WIDTH_MM = 10.0
THIN_MM = 35.0
"""A thicker couch needs more proof: arms beside the trunk can also look like a bare top on either side."""
ARM_RADIUS_MM = 60.0
ON_CURVE_ROWS = 0.75
LEAST_HOLLOW_MM = 15.0
MIN_RADIUS_MM = 250.0
MAX_SLOPE = 0.1
SAMPLED_SLICES = 90
FLAT_SHARE = 0.95
WIDEST_RAIL_MM = 50.0


def couch_region(solid: BoolArray, has_data: BoolArray, spacing_zyx_mm: FloatArray, patient_position: str) -> BoolArray:
    """The [y, x] region from the couch top outwards, behind a supine patient or before a prone one; may be empty."""
    # The tapering ends of a cone-beam CT do not show the couch.
    share = solid.sum(axis=0, dtype=np.uint16) / np.maximum(has_data.sum(axis=0, dtype=np.uint16), 1)
    sampled = slice(None, None, len(solid) // SAMPLED_SLICES + 1)
    # What was not seen is not bare: the edge of the data within a patient would pass for a top.
    bare = filled(solid[sampled]).sum(axis=0) < (1 - STEADY_SHARE) * has_data[sampled].sum(axis=0)
    for way in _ways_to_couch(patient_position):
        beyond = _beyond_top(share[::way], bare[::way], spacing_zyx_mm)
        may_be_wider = way < 0 or is_thick(share[::way] * beyond, spacing_zyx_mm)
        if beyond.any() and not _is_slab_of_a_stack(share[::way] >= 0.5, beyond, may_be_wider):
            return beyond[::way]
    return np.zeros(share.shape, bool)


def are_rails(parts: Parts, spacing_zyx_mm: FloatArray, patient_position: str) -> BoolArray:
    """The narrow parts that lie lower than the largest one reaches, where no limb can."""
    if not parts.count:
        return np.zeros(0, bool)
    boxes = np.transpose(parts.boxes())
    rows, largest = boxes[:, 1], parts.sizes().argmax()
    is_lower = [way * rows.mean(axis=1) > (way * rows[largest]).max() for way in _ways_to_couch(patient_position)]
    return np.any(is_lower, axis=0) & (np.ptp(boxes[:, 1:], axis=2) * spacing_zyx_mm[1:] <= WIDEST_RAIL_MM).all(axis=1)


def is_thick(couch_share: FloatArray | BoolArray, spacing_zyx_mm: FloatArray) -> bool:
    """In the middle, given the share of the slices in which each [y, x] is solid couch."""
    rows = couch_share.sum(axis=0)
    middle = round(np.average(np.arange(len(rows)), weights=rows)) if rows.any() else 0
    return bool(rows[middle] * spacing_zyx_mm[1] > THIN_MM)


def _ways_to_couch(patient_position: str) -> tuple[int, ...]:
    """Along y."""
    return {"S": (1,), "P": (-1,)}.get(patient_position[2:], (1, -1))


def _is_slab_of_a_stack(solid: BoolArray, beyond: BoolArray, may_be_wider: bool) -> bool:
    """A phantom's outer slab faces a block that is flat from side to side, which no patient is."""
    rest = solid & ~beyond
    columns = rest.any(axis=0)
    if not columns.any():
        return True
    near_rows = len(rest) - rest[::-1].argmax(axis=0)[columns]
    is_flat = np.mean(np.abs(near_rows - np.median(near_rows)) <= 1) >= FLAT_SHARE
    return bool(is_flat and (may_be_wider or (solid & beyond).any(axis=0).sum() <= columns.sum() + 2))


def _beyond_top(share: FloatArray, bare: BoolArray, spacing_zyx_mm: FloatArray) -> BoolArray:
    """Carries the bare couch top, seen to either side of the patient, on underneath them."""
    _, row_mm, column_mm = spacing_zyx_mm
    rows, columns = np.indices(share.shape)
    centre_row, centre_column = (np.average(index, weights=share) for index in (rows, columns))
    steady = share >= STEADY_SHARE
    faces_up = steady & np.pad(bare[:-1], ((1, 0), (0, 0))) & (rows > centre_row)
    seen = np.flatnonzero(faces_up.any(axis=0))
    x_mm, top_mm = (seen - centre_column) * column_mm, faces_up.argmax(axis=0)[seen] * row_mm
    couch = np.zeros(share.shape, bool)
    # A round field of view can show more of a hollow couch's floor than of its top, so what lies higher is tried too.
    while (curve := _fit_top(x_mm, top_mm, row_mm, column_mm)) is not None:
        beyond = rows >= np.rint(np.polyval(curve, (columns - centre_column) * column_mm) / row_mm)
        thickness_mm, above_mm = (share * beyond).sum(axis=0) * row_mm, np.polyval(curve, x_mm) - top_mm
        if share[beyond & steady].sum() < STEADY_SHARE * share[beyond].sum():
            break
        on_top = seen[np.abs(above_mm) <= ON_CURVE_ROWS * row_mm]
        is_thin = thickness_mm[round(centre_column)] <= THIN_MM
        if not (is_thin or _is_one_board(thickness_mm, on_top, round(centre_column), spacing_zyx_mm)):
            break
        couch = beyond
        seen, x_mm, top_mm = (values[above_mm > LEAST_HOLLOW_MM] for values in (seen, x_mm, top_mm))
    return couch


def _is_one_board(thickness_mm: FloatArray, on_top: IntArray, centre: int, spacing_zyx_mm: FloatArray) -> bool:
    """On both sides its top is level for longer than an arm's, and no notch parts it from what is under the patient."""
    _, row_mm, column_mm = spacing_zyx_mm
    left, right = on_top[on_top < centre], on_top[on_top > centre]
    arm_top_mm = 2 * np.sqrt(2 * ARM_RADIUS_MM * 2 * ON_CURVE_ROWS * row_mm)
    if min(len(left), len(right)) * column_mm <= arm_top_mm:
        return False
    between_mm = thickness_mm[round(np.median(left)) : round(np.median(right)) + 1]
    return bool(between_mm.min() >= min(thickness_mm[centre], between_mm[0], between_mm[-1]) / 2)


def _fit_top(x_mm: FloatArray, top_mm: FloatArray, row_mm: float, column_mm: float) -> FloatArray | None:
    """The flat or gently hollow curve that most points lie on, if they lie on both sides of the patient."""
    left, right = np.flatnonzero(x_mm < 0), np.flatnonzero(x_mm > 0)
    needed = max(MIN_BARE_WIDTH_MM / column_mm, 2)
    if min(len(left), len(right)) < needed:
        return None
    best, best_count = None, 0.0
    random = np.random.default_rng(0)
    for _ in range(60):
        chosen = np.concatenate([random.choice(side, 2, replace=False) for side in (left, right)])
        curve = np.polyfit(x_mm[chosen], top_mm[chosen], 2)
        on_curve = np.abs(np.polyval(curve, x_mm) - top_mm) <= ON_CURVE_ROWS * row_mm
        plausible = -0.5 / MIN_RADIUS_MM <= curve[0] <= 1e-5 and abs(curve[1]) <= MAX_SLOPE
        if plausible and min(on_curve[left].sum(), on_curve[right].sum()) >= needed and on_curve.sum() > best_count:
            best, best_count = np.polyfit(x_mm[on_curve], top_mm[on_curve], 2), on_curve.sum()
    return best if best_count >= 0.5 * len(x_mm) else None
