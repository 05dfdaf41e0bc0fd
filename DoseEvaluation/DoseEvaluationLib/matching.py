"""Differences of anatomy between two scans, which a user may choose not to count as errors of the test CT."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from DoseEvaluationLib.engines.medium import BONE_HU
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.images import hu_of, image_like, mask_of, values_of, voxel_volume_cc
from DoseReadyLib.provenance import provenance_of, with_provenance

LARGEST_POCKET_CC = 500.0
"""More gas than this in one piece is a fault of the test CT or a very dark lung, sooner than a change in the bowel."""
NEIGHBOURS = (1, 1, 1)
LEAST_LUNG_CC = 50.0
LEAST_LUNG_HU = -930.0
"""The middle of a large pocket of gas is darker than this, and that of a lung is not."""


def with_matched_outline(anatomy: SharedAnatomy) -> SharedAnatomy:
    """Tissue added to the test CT counts as filled: it says as little about that CT. Missing bone stays an error."""
    body, test_body = mask_of(anatomy.reference_body), mask_of(anatomy.test_body)
    soft = body & (hu_of(anatomy.reference) <= BONE_HU)
    # The next voxels hold the partial volume of the skin that is moved.
    matched = _with_reference_in(anatomy, ~body | (morphology.grown(body ^ test_body, NEIGHBOURS) & soft))
    return replace(matched, test_body=anatomy.reference_body, filled=anatomy.filled | (soft & ~test_body))


def with_matched_gas(anatomy: SharedAnatomy) -> SharedAnatomy:
    """Only gas in place of soft tissue. Lung, and bone taken for gas or gas for bone, stay errors.

    Tissue that replaces the test CT's gas counts as filled.
    """
    reference_hu, test_hu = hu_of(anatomy.reference), hu_of(anatomy.test)
    inside = ~morphology.grown(~(mask_of(anatomy.reference_body) & mask_of(anatomy.test_body)), NEIGHBOURS)
    gas, test_gas = inside & (reference_hu <= SKIN_HU), inside & (test_hu <= SKIN_HU)
    voxel_cc = voxel_volume_cc(anatomy.reference)
    lung = _lung(gas, reference_hu, voxel_cc)
    # The test CT's own lungs may be larger, and are no pockets either.
    labels, count = ndimage.label(test_gas)
    kept = lung | morphology.touching(labels, count, lung)[labels] | _vast(gas, voxel_cc) | _vast(test_gas, voxel_cc)
    changed = morphology.grown((gas ^ test_gas) & ~kept, NEIGHBOURS) & inside & ~kept
    changed &= np.maximum(reference_hu, test_hu) <= BONE_HU
    added = changed & ~gas & morphology.grown(test_gas & ~gas & ~kept, NEIGHBOURS)
    return replace(_with_reference_in(anatomy, changed), filled=anatomy.filled | added)


def _vast(gas: BoolArray, voxel_cc: float) -> BoolArray:
    labels, count = ndimage.label(gas)
    return (np.bincount(labels[gas], minlength=count + 1) * voxel_cc > LARGEST_POCKET_CC)[labels]


def _lung(gas: BoolArray, hu: FloatArray, voxel_cc: float) -> BoolArray:
    labels, count = ndimage.label(gas)
    is_lung = np.zeros(count + 1, bool)
    middles = np.where(morphology.grown(~gas, NEIGHBOURS), 0, labels)
    for label in np.flatnonzero(np.bincount(labels[gas], minlength=1) * voxel_cc >= LEAST_LUNG_CC):
        middle_hu = hu[middles == label]
        is_lung[label] = middle_hu.size > 0 and np.median(middle_hu) > LEAST_LUNG_HU
    return is_lung[labels]


def _with_reference_in(anatomy: SharedAnatomy, where: BoolArray) -> SharedAnatomy:
    test = image_like(np.where(where, values_of(anatomy.reference), values_of(anatomy.test)), anatomy.test)
    return replace(anatomy, test=with_provenance(test, provenance_of(anatomy.test)), borrowed=anatomy.borrowed | where)
