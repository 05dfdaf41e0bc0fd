"""The couch, and the boards and masks on it, as the cone-beam scan shows them."""

import numpy as np

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

SLAB_MM = 40.0
"""Equipment is the median of slabs this long, which streaks and breathing skin do not survive."""
SOLID_ABOVE_AIR_HU = 180.0
HOLLOW_MM = 30.0
"""Foam counts between solid shells that are up to twice this apart."""
LEAST_CC = 10.0


def equipment_in(match: Match, seen: BoolArray) -> Volume:
    """In HU above air. Beyond the ends of the field of view it goes on as it was last seen."""
    grid = match.levelled.grid
    outside = ~morphology.grown(match.body, (1, 1, 1))
    above_air = np.where(outside, match.levelled.values - AIR_HU, 0)
    # In the tapering ends a slice does not show the couch.
    areas = seen.sum(axis=(1, 2))
    whole = np.flatnonzero(areas >= 0.9 * areas.max())
    slabs = np.array_split(whole, max(round(len(whole) * grid.spacing_mm[2] / SLAB_MM), 1))
    medians = np.array([np.median(above_air[slab] * seen[slab], axis=0) for slab in slabs], np.float32)
    solid = medians > SOLID_ABOVE_AIR_HU
    labels, _ = morphology.label_in_plane(solid)
    solid &= (np.bincount(labels.ravel()) * np.prod(grid.spacing_mm[:2]) * SLAB_MM >= 1000 * LEAST_CC)[labels]
    medians *= morphology.grown(morphology.closed(solid, HOLLOW_MM, steps_mm(grid)), (0, 1, 1))
    places = np.interp(np.arange(grid.shape[0]), [slab.mean() for slab in slabs], np.arange(len(slabs)))
    return match.levelled.with_values(medians[np.rint(places).astype(int)])
