"""The whole of a registration within one patient: a rigid search, and then a deformation."""

from collections.abc import Sequence

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.deformable import Deformation, register_deformably
from DoseReadyLib.registration.rigid import register_rigidly, rigid_transform
from DoseReadyLib.registration.samples import ImagePair

BONE_HU = 250.0
AIR_MARGIN_MM = 12.0
"""How much of the air round the body is compared, so that the skin is an edge."""


def register(
    pair: ImagePair, start_shifts_mm: Sequence[FloatArray], bone: BoolArray, control_spacing_mm: float | None
) -> Deformation:
    """Without starts no rigid motion is looked for, and without a control spacing no deformation.

    `bone` marks the voxels of the moving image that keep their shape.
    """
    with progress.stage("", 0.0, 0.2 if control_spacing_mm else 1.0):
        motion = register_rigidly(pair, start_shifts_mm) if start_shifts_mm else np.eye(4)
    if control_spacing_mm is None:
        return Deformation(rigid_transform(pair, motion), 1.0, 0.0)
    with progress.stage("", 0.2, 1.0):
        return register_deformably(pair, motion, bone, control_spacing_mm)
