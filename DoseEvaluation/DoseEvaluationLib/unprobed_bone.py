"""Bone that the probe cannot measure is no reason to pass a CT that lacks it."""

import numpy as np

from DoseEvaluationLib.bone_probe import MUSCLE_STOPPING_POWER
from DoseEvaluationLib.engines.medium import Medium
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.images import spacing_zyx_mm, values_of, voxel_volume_cc
from DoseReadyLib.morphology import grown

LEAST_BONE_CC = 2.0
NEAR_MM = 4.0
LEAST_SHARE = 0.5
BONE_UNSEEN = "All bone that a beam could reach was taken from the reference, so the test CT's was not tested."


def missing_bone(reference: Medium, test: Medium, borrowed: BoolArray) -> str:
    """A sentence if the test CT lacks the reference's bone."""
    if not (lacking := lacking_bone(reference, test, borrowed)):
        return ""
    return f"{lacking}, which is too thin or too hard to reach for its effect on range to be measured."


def lacking_bone(reference: Medium, test: Medium, borrowed: BoolArray) -> str:
    """A clause if the test CT's bone, near the reference's, adds under half as much stopping power."""
    bone, grid = reference.bone & ~borrowed, reference.stopping_power
    if (volume_cc := np.count_nonzero(bone) * voxel_volume_cc(grid)) < LEAST_BONE_CC:
        return ""
    near = grown(bone, np.ceil(NEAR_MM / spacing_zyx_mm(grid)).astype(int)) & ~borrowed
    true, found = (
        float((values_of(medium.stopping_power)[medium.bone & near] - MUSCLE_STOPPING_POWER).sum())
        for medium in (reference, test)
    )
    if found >= LEAST_SHARE * true:
        return ""
    return f"The test CT shows {found / true:.0%} of the reference's {volume_cc:.0f} cc of bone"
