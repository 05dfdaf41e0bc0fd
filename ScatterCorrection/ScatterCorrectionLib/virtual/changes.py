"""What no deformation can make: gas that came or went, an effusion, a new lesion, a collapsed lobe."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.volumes import Volume

SURE_HU, LIKELY_HU = 450.0, 150.0
"""A change has a core that differs by the first, and reaches as far as the difference is the second."""
CORE_MM, REACH_MM = 6.0, 6.0
LIGHT_HU, SOFT_HU, BONE_HU = -450.0, 50.0, 200.0


@dataclass(frozen=True, eq=False)
class Changes:
    share: Volume
    """1 where the day's own values stand."""
    hu: Volume
    lighter_cc: float
    denser_cc: float

    def applied_to(self, ct: Volume) -> Volume:
        if not self.share.values.any():
            return ct
        share, hu = fields.warped(self.share, ct.grid).values, fields.warped(self.hu, ct.grid, cubic=True).values
        return ct.with_values(ct.values + share * (hu - ct.values))


def changes_in(match: Match) -> Changes:
    """Only between air or lung and soft tissue: a cone-beam CT's smaller differences are as often its own faults."""
    day, prior, voxel_mm = match.levelled.values, match.moved.values, match.moved.grid.spacing_mm[0]
    trusted = match.compared & match.body & (prior < BONE_HU)
    lighter = _regions(np.where(trusted, prior - day, 0), day < LIGHT_HU, voxel_mm)
    denser = _regions(np.where(trusted, day - prior, 0), prior < LIGHT_HU, voxel_mm)
    share = morphology.grown(lighter | denser, (1, 1, 1)) & match.compared & (prior < BONE_HU)
    voxel_cc = voxel_mm**3 / 1000
    return Changes(
        match.moved.with_values(share),
        match.moved.with_values(np.clip(day, AIR_HU, SOFT_HU)),
        float(lighter.sum() * voxel_cc),
        float(denser.sum() * voxel_cc),
    )


def _regions(difference_hu: FloatArray, possible: BoolArray, voxel_mm: float) -> BoolArray:
    side = max(round(CORE_MM / voxel_mm), 2)
    cores = ndimage.binary_opening(possible & (difference_hu > SURE_HU), np.ones((side,) * 3, bool))
    return ndimage.binary_dilation(cores, iterations=max(round(REACH_MM / voxel_mm), 1), mask=difference_hu > LIKELY_HU)
