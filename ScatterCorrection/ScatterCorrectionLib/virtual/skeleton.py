"""Whether two skeletons are one. A deformation can make one patient look like another, but only by stretching bones."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.changes import BONE_HU
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.likeness import detail_correlation
from ScatterCorrectionLib.virtual.volumes import Volume, first_mm, steps_mm

SPAN_MM = (30.0, 60.0)
"""Longer than a registration's jitter, and short enough that few such distances cross a joint."""
POINTS, LEAST_BONE_CC = 1500, 20.0
MOST_STRETCH, LEAST_RIGID_SHARE = 0.03, 0.7
REWEIGHTINGS, SURE_MM = 5, 1.0


@dataclass(frozen=True)
class SkeletonFit:
    stretch: float = 0.0
    """The median share by which the registration changed distances between bones."""
    is_rigid: bool = True
    """Whether the bones lie nearly as well on each other when they are only shifted and turned."""

    @property
    def is_anothers(self) -> bool:
        """Bent joints are not rigid, but stretch little. Thinning fat drags at bones that would fit as they are."""
        return self.stretch > MOST_STRETCH and not self.is_rigid


def skeleton_fit(match: Match, inside: BoolArray) -> SkeletonFit:
    grid, bone = match.moved.grid, inside & (match.moved.values > BONE_HU)
    if bone.sum() * steps_mm(grid).prod() / 1000 < LEAST_BONE_CC:
        return SkeletonFit()
    voxels = np.random.default_rng(0).permutation(np.argwhere(bone))[:POINTS]
    day_mm = first_mm(grid) + voxels * steps_mm(grid)
    prior_mm = day_mm + fields.on_nodes(match.field, grid).values[*voxels.T]
    before_mm, after_mm = pdist(day_mm), pdist(prior_mm)
    spans = (before_mm > SPAN_MM[0]) & (before_mm < SPAN_MM[1])
    if not spans.any():
        return SkeletonFit()

    def likeness(prior: Volume) -> float:
        return detail_correlation(match.levelled, prior, inside & morphology.grown(prior.values > BONE_HU, (1, 1, 1)))

    undeformed = fields.warped(match.moved, grid, fields.inverted(match.field))
    turned = fields.warped(undeformed, grid, then=_rigid_fit(day_mm, prior_mm))
    return SkeletonFit(
        float(np.median(np.abs(after_mm[spans] / before_mm[spans] - 1))),
        likeness(turned) >= LEAST_RIGID_SHARE * likeness(match.moved),
    )


def _rigid_fit(points_mm: FloatArray, targets_mm: FloatArray) -> FloatArray:
    """4 × 4, with the least sum of distances."""
    weights, matrix = np.ones(len(points_mm)), np.eye(4)
    for _ in range(REWEIGHTINGS):
        start_mm, end_mm = (np.average(cloud, axis=0, weights=weights) for cloud in (points_mm, targets_mm))
        matrix[:3, :3] = Rotation.align_vectors(targets_mm - end_mm, points_mm - start_mm, weights)[0].as_matrix()
        matrix[:3, 3] = end_mm - matrix[:3, :3] @ start_mm
        misses_mm = np.linalg.norm(images.transform_points(matrix, points_mm) - targets_mm, axis=1)
        weights = 1 / np.maximum(misses_mm, SURE_MM)
    return matrix
