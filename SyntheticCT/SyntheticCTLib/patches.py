"""Where patches of CT are learned and predicted, and how overlapping ones become an image.

Voxels are rows of z, y, x and a sign that is -1 where the patient is to be seen mirrored left to right.
"""

import numpy as np
from numba import njit

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.images import AIR_HU
from SyntheticCTLib.features import NO_CHANNEL, gather
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr

PATCH = np.array([(0, 0, dy, dx, NO_CHANNEL) for dy in (-1, 0, 1) for dx in (-1, 0, 1)], np.int32)
PATCH_CENTRE = len(PATCH) // 2
FINE_VOXEL_MM = 1.5
HARD_VOXEL_WEIGHT = 6.0


def predicted_region(mr: PreparedMr) -> BoolArray:
    """The body and the voxel beyond it, which holds the rest of the skin's partial volume."""
    return morphology.grown(mr.body, (0, 1, 1)) & ~(mr.unscanned & ~mr.body)


def patch_centres(mr: PreparedMr) -> IntArray:
    """Voxels whose patches cover the predicted region. On a fine grid every second row and column is enough."""
    needed = morphology.grown(predicted_region(mr), (0, 1, 1))
    stride = 2 if mr.spacing_zyx_mm[1:].max() < FINE_VOXEL_MM else 1
    voxels = np.argwhere(needed[:, ::stride, ::stride]) * [1, stride, stride]
    return np.c_[voxels, np.ones(len(voxels), int)].astype(np.int32)


def draw_samples(
    pair: TrainingPair, count: int, random: np.random.Generator
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Voxels, their CT patches and their weights."""
    region = pair.known(reach_voxels=2)
    drawn, weights = drawn_voxels(region, pair.hu, count, random)
    mirror = random.choice([-1, 1], count)
    voxels = np.column_stack([*np.unravel_index(drawn, region.shape), mirror]).astype(np.int32)
    return voxels, gather(pair.hu[None], PATCH, voxels), weights


def drawn_voxels(
    region: BoolArray, hu: FloatArray, count: int, random: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Flat indices in rising order, and their weights. Bone, gas and skin are drawn more often, and weigh less."""
    candidates = np.flatnonzero(region)
    is_hard = morphology.grown(np.abs(hu) > 200, (0, 2, 2)).ravel()[candidates]
    odds = np.where(is_hard, HARD_VOXEL_WEIGHT, 1.0)
    drawn = np.sort(random.choice(len(candidates), count, p=odds / odds.sum()))
    return candidates[drawn], odds.mean() / odds[drawn]


def blended(patches: FloatArray, centres: IntArray, region: BoolArray) -> FloatArray:
    """The mean of the patches over each voxel of the region, and air outside it."""
    total, count = np.zeros(region.shape, np.float32), np.zeros(region.shape, np.uint8)
    _add_patches(patches, centres, PATCH, total, count)
    return np.where(region, total / np.maximum(count, 1), np.float32(AIR_HU))


@njit(cache=True, nogil=True)
def _add_patches(patches: FloatArray, centres: IntArray, patch: IntArray, total: FloatArray, count: IntArray) -> None:
    for n in range(len(centres)):
        for p in range(len(patch)):
            z, y, x = centres[n, 0], centres[n, 1] + patch[p, 2], centres[n, 2] + patch[p, 3]
            if 0 <= y < total.shape[1] and 0 <= x < total.shape[2]:
                total[z, y, x] += patches[n, p]
                count[z, y, x] += 1
