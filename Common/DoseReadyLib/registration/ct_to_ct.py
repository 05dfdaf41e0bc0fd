"""Registration of two CTs of one patient: a synthetic or cone-beam CT to the planning CT, or two breathing phases."""

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named
from DoseReadyLib.registration.deformable import Deformation
from DoseReadyLib.registration.samples import NoSharedRegionError
from DoseReadyLib.registration.sequence import AIR_MARGIN_MM, register, scaled
from DoseReadyLib.registration.shading import without_shading
from DoseReadyLib.registration.starts import centring_shifts_mm
from DoseReadyLib.threads import one_blas_thread

CT_SCALE = ((-1000, -500, -130, 100, 400, 1400), (0.0, 0.25, 0.38, 0.7, 0.85, 1.0))
"""From HU to the metric's scale, with room for the texture of lung and for the borders of fat and muscle."""
SHADED_SKIN_MM = 5.0
CONTROL_SPACING_MM = 15.0


@one_blas_thread()
def register_cts(
    fixed: sitk.Image,
    moving: sitk.Image,
    *,
    deformable: bool,
    same_pose: bool = False,
    fixed_has_data: BoolArray | None = None,
    control_spacing_mm: float = CONTROL_SPACING_MM,
) -> Deformation:
    """The transform takes points of `fixed` to points of `moving`, as resampling `moving` onto `fixed` needs.

    With `same_pose`, as in breathing phases, no rigid motion is looked for. Couches are ignored, and bone stays rigid.
    """
    (fixed, fixed_body, region), (moving, moving_body, moving_region) = _prepared(fixed), _prepared(moving)
    if region is None:
        region = morphology.dilated(images.mask_of(fixed_body), AIR_MARGIN_MM, images.spacing_zyx_mm(fixed))
    if same_pose and moving_region is not None:
        region &= images.resample_mask(images.image_like(moving_region, moving), fixed)
    if fixed_has_data is not None:
        region &= fixed_has_data
    target = images.image_like(scaled(images.hu_of(without_couch(fixed, fixed_body)), CT_SCALE), fixed)
    patient = without_couch(moving, moving_body)
    starts_mm = [] if same_pose else [np.zeros(3), *centring_shifts_mm(fixed_body, moving_body)]
    try:
        return register(target, region, patient, CT_SCALE, starts_mm, control_spacing_mm if deformable else None)
    except NoSharedRegionError:
        raise InputError(
            f"The {named(fixed, 'first CT')} and the {named(moving, 'second CT')} do not overlap enough to be "
            "aligned. Check that they show the same part of one patient."
        ) from None


def _prepared(ct: sitk.Image) -> tuple[sitk.Image, sitk.Image, BoolArray | None]:
    """The CT without shading, its body and, if it was shaded, the inside of that: shading eats into an outline."""
    body = ct_body(ct)
    if (level := without_shading(ct, body)) is None:
        return ct, body, None
    body = ct_body(level)
    reach = np.ceil(SHADED_SKIN_MM / images.spacing_zyx_mm(ct)).astype(int)
    return level, body, ~morphology.grown(~images.mask_of(body), reach.tolist())
