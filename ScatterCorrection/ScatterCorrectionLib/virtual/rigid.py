"""Where the planning CT lies on the day, from wherever its own coordinates put it."""

import numpy as np
from scipy import fft, ndimage

from DoseReadyLib import images
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.rigid import register_rigidly, rigid_transform
from DoseReadyLib.registration.samples import ImagePair
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.prior import Prior
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume, box_mm, first_mm, grid_over

SEARCH_MM, FIT_MM = 6.0, 4.0
DETAIL_MM = 10.0
"""Shading is smoother than this, and organs are not."""
FAINT_SHARE = 0.1
CANDIDATES, CANDIDATE_SHARE = 4, 0.7
"""Vertebrae and ribs repeat, so shifts that score nearly as well as the best are tried too."""
_REVERSED = np.eye(4)[[2, 1, 0, 3]]


def rigid_motion(day: Day, prior: Prior) -> FloatArray:
    """4 × 4 on (z, y, x), from the scanner's frame to the prior's patient coordinates."""
    placement = day.placement
    seen = day.image.with_values(day.seen)
    body_box_mm = prior.box_mm + np.outer((-1, 1), (0, 2 * DETAIL_MM, 2 * DETAIL_MM))

    def detail_images(step_mm: float) -> tuple[Volume, Volume, Volume]:
        grid = grid_over(box_mm(seen.grid, day.seen), step_mm)
        inside = fields.resampled(seen, grid).values > 0.9
        moving = fields.resampled(prior.average, grid_over(body_box_mm, step_mm))
        fixed = _detail(fields.resampled(day.image, grid), inside)
        return fixed, fixed.with_values(inside), _detail(moving, np.ones(moving.grid.shape, bool))

    def along_patient_axes(volume: Volume) -> Volume:
        image = placement.to_patient(volume.grid, volume.values)
        return Volume(images.values_of(image), PATIENT_AXES.grid_round(image))

    fixed, inside, moving = detail_images(SEARCH_MM)
    starts_mm = _likely_shifts_mm(along_patient_axes(fixed), moving)
    fixed, inside, moving = detail_images(FIT_MM)
    pair = ImagePair(
        placement.image_on(fixed.grid, (fixed.values + 1) / 2),
        PATIENT_AXES.image_on(moving.grid, (moving.values + 1) / 2),
        inside.mask,
    )
    transform = rigid_transform(pair, register_rigidly(pair, starts_mm))
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([np.reshape(transform.GetParameters()[:9], (3, 3)), transform.GetParameters()[9:]])
    return _REVERSED @ matrix @ placement.scanner_to_patient() @ _REVERSED


def shift_mm(day: Day, motion: FloatArray) -> tuple[float, ...]:
    """From the prior's LPS coordinates to the day's, in the middle of the field of view."""
    middle_mm = box_mm(day.image.grid, day.seen).mean(axis=0)
    on_the_day_mm = images.transform_points(day.placement.scanner_to_patient(), middle_mm[::-1])
    return tuple((on_the_day_mm - images.transform_points(motion, middle_mm)[::-1]).tolist())


def _detail(volume: Volume, inside: BoolArray) -> Volume:
    """The image less its local mean, over its local contrast: from −1 to 1 whatever its units. Zero outside."""
    share = np.maximum(volume.with_values(inside).blurred(DETAIL_MM).values, 1e-6)
    detail = (volume.values - volume.with_values(volume.values * inside).blurred(DETAIL_MM).values / share) * inside
    contrast = np.sqrt(volume.with_values(detail**2).blurred(DETAIL_MM).values / share)
    faint = FAINT_SHARE * np.sqrt(np.square(detail).sum() / max(inside.sum(), 1))
    return volume.with_values(np.tanh(detail / (contrast + faint + 1e-6)))


def _likely_shifts_mm(fixed: Volume, moving: Volume) -> list[FloatArray]:
    """The (x, y, z) peaks of the correlation over every shift."""
    shape = [fft.next_fast_len(count, real=True) for count in np.add(moving.grid.shape, fixed.grid.shape).tolist()]
    scores = fft.irfftn(fft.rfftn(moving.values, shape) * fft.rfftn(np.flip(fixed.values), shape), shape)
    peaks = np.argwhere((scores == ndimage.maximum_filter(scores, 3)) & (scores >= CANDIDATE_SHARE * scores.max()))
    best = peaks[np.argsort(-scores[*peaks.T])[:CANDIDATES]]
    shifts_mm = first_mm(moving.grid) - first_mm(fixed.grid) + (best + 1 - fixed.grid.shape) * SEARCH_MM
    return list(shifts_mm[:, ::-1])
