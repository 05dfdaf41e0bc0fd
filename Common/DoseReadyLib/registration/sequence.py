"""The whole of a registration within one patient: a rigid search, and then a deformation."""

import itertools
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.deformable import Deformation, register_deformably
from DoseReadyLib.registration.rigid import register_rigidly, rigid_transform
from DoseReadyLib.registration.samples import ImagePair
from DoseReadyLib.threads import in_threads, one_blas_thread

BONE_HU = 250.0
AIR_MARGIN_MM = 12.0
"""How much of the air round the body is compared, so that the skin is an edge."""

Scale = tuple[Sequence[float], Sequence[float]]
"""Some of an image's values, and where they lie on the metric's scale from 0 to 1."""


@one_blas_thread()
def register(
    fixed: sitk.Image,
    region: BoolArray,
    ct: sitk.Image,
    ct_scale: Scale,
    start_shifts_mm: Sequence[FloatArray],
    control_spacing_mm: float | None,
) -> Deformation:
    """Moves the CT on to `region` of `fixed`, which is on the metric's scale. The CT's bone keeps its shape.

    Without starts no rigid motion is looked for, and without a control spacing no deformation.
    """
    hu = sitk.GetArrayViewFromImage(ct)
    pair = ImagePair(fixed, images.image_like(scaled(hu, ct_scale), ct), region)
    with progress.stage("", 0.0, 0.2 if control_spacing_mm else 1.0):
        motion = register_rigidly(pair, start_shifts_mm) if start_shifts_mm else np.eye(4)
    if control_spacing_mm is None:
        return Deformation(rigid_transform(pair, motion), 1.0, 0.0)
    with progress.stage("", 0.2, 1.0):
        return register_deformably(pair, motion, hu > BONE_HU, control_spacing_mm)


def scaled(values: FloatArray, scale: Scale) -> FloatArray:
    """`np.interp` in single precision, as a sum of ramps, which is several times as quick."""
    result = np.empty(values.shape, np.float32)

    def fill(index: int) -> None:
        plane, result[index] = values[index].astype(np.float32), scale[1][0]
        for (low, high), (start, end) in zip(*map(itertools.pairwise, scale), strict=True):
            result[index] += (plane.clip(low, high) - low) * ((end - start) / (high - low))

    list(in_threads(fill, range(len(values))))
    return result
