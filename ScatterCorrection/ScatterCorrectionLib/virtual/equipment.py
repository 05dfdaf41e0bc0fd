"""The couch, and the boards and masks on it, as the cone-beam scan shows them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.levels import overall_levels
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

SLAB_MM = 40.0
"""Equipment is the median of slabs this long, which streaks and breathing skin do not survive."""
WHOLE_SLICE_SHARE = 0.9
"""The tapering ends of a field of view do not show the couch."""
SOLID_ABOVE_AIR_HU = 150.0
HOLLOW_MM = 35.0
"""Foam counts between solid shells that are up to twice this apart."""
LEAST_SECTION_MM2 = 200.0
LEAST_SHELL_WIDTH_MM = 20.0
"""A thin top shows only as a level strip to each side of the patient."""


@dataclass(frozen=True, eq=False)
class Equipment:
    above_air: Volume
    """In HU. Beyond the ends of the field of view it goes on as it was last seen."""
    clear: BoolArray
    """[y, x]: where most slices show something other than the patient."""


def equipment_in(day: Day, match: Match) -> Equipment:
    grid = day.image.grid
    clear = day.seen & ~morphology.grown(match.body, (0, 1, 1))
    if not clear.any():
        return Equipment(day.image.with_values(clear), clear[0])
    # The local levels would take the couch for shading, as the prior has air in its place.
    gain, _ = overall_levels(day.image.values[match.compared], match.moved.values[match.compared])
    above_air = np.where(clear, (day.image.values - np.median(day.image.values[clear])) / gain, 0)
    areas = day.seen.sum(axis=(1, 2))
    whole = np.flatnonzero(areas >= WHOLE_SLICE_SHARE * areas.max())
    slabs = np.array_split(whole, max(round(len(whole) * grid.spacing_mm[2] / SLAB_MM), 1))
    medians = np.array([np.median(above_air[slab], axis=0) for slab in slabs], np.float32)
    solid = medians > SOLID_ABOVE_AIR_HU
    labels, _ = morphology.label_in_plane(solid)
    strips = ndimage.binary_opening(solid, np.ones((1, 1, round(LEAST_SHELL_WIDTH_MM / grid.spacing_mm[0])), bool))
    solid &= strips | (np.bincount(labels.ravel()) * np.prod(grid.spacing_mm[:2]) >= LEAST_SECTION_MM2)[labels]
    rim = round(HOLLOW_MM / grid.spacing_mm[0]) + 1
    hull = morphology.closed(np.pad(solid, ((0, 0), (rim, rim), (rim, rim))), HOLLOW_MM, steps_mm(grid))
    medians = np.maximum(medians, 0) * morphology.grown(hull[:, rim:-rim, rim:-rim], (0, 1, 1))
    nearest = np.abs(np.arange(grid.shape[0])[:, None] - [slab.mean() for slab in slabs]).argmin(axis=1)
    return Equipment(day.image.with_values(medians[nearest]), clear[whole].mean(axis=0) > 0.5)
