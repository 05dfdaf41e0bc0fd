"""The skin where the scan did not see it: a patient who is thinner or fuller beside it is taken to be so there too.

The registration's field evens out through the body's depth, so on its own it leaves unseen skin where it was planned.
"""

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.virtual import fields, folds
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, grid_over, steps_mm, within

NODE_MM, DEPTH_VOXEL_MM = 6.0, 4.0
REACHES = ((10.0, 1.0), (25.0, 0.1), (50.0, 0.01))
"""Gaussians in mm, and their shares. The wider take over where no seen skin is near."""
FAINTEST_SHARE = 2e-5
"""Where less of the skin round about was seen, the change fades out."""
LAYER_MM = (15.0, 45.0)
"""Down to the first depth, tissue moves with the skin, and from the second on it stays."""
MATCHED_MM = 12.0
"""An edge further than this from the registered prior's skin is lung or gas that the field of view cuts."""


def unseen_skin_field(body: Volume, match: Match, nodes: Grid) -> Volume:
    """To be applied before the match's own field. `body` is the prior's."""
    day = match.moved
    planned_depths = _depths(fields.resampled(body, grid_over(box_mm(body.grid), DEPTH_VOXEL_MM)))
    on_the_day = within(nodes, box_mm(day.grid))

    def on_nodes(values: FloatArray | BoolArray) -> Volume:
        coarse = fields.resampled(day.with_values(values), nodes)
        return coarse.with_values(coarse.values * on_the_day)

    def lost_mm(grid: Grid) -> FloatArray:
        return fields.warped(planned_depths, grid, then=match.rigid).values

    depths = _depths(fields.warped(body, nodes, match.field, match.rigid))
    near_skin = match.compared & (np.abs(fields.warped(depths, day.grid).values) < MATCHED_MM)
    seen_skin = _border(match.body & near_skin, ~match.body & near_skin)
    skin = _border(depths.values > 0, depths.values < 0)
    weights, total_mm = _near(on_nodes(seen_skin)), _near(on_nodes(seen_skin * lost_mm(day.grid)))
    own_weights, own_total_mm = (
        depths.with_values(part).blurred(NODE_MM).values for part in (skin, skin * lost_mm(nodes))
    )
    followed_mm = own_total_mm / np.maximum(own_weights, 1e-6)
    lacking_mm = (total_mm - weights * followed_mm) / (
        weights + FAINTEST_SHARE * _near(depths.with_values(skin)) + 1e-9
    )
    lacking_mm *= morphology.grown(~on_nodes(match.compared).mask, (2, 2, 2))
    nearest = ndimage.distance_transform_edt(~skin, return_distances=False, return_indices=True)
    moves = depths.with_values(lacking_mm[*nearest] * np.interp(depths.values, LAYER_MM, (1, 0)))
    inwards = np.moveaxis(np.array(np.gradient(depths.blurred(NODE_MM).values, *steps_mm(nodes).tolist())), 0, -1)
    outwards = -inwards / np.maximum(np.linalg.norm(inwards, axis=-1, keepdims=True), 0.5)
    return folds.unfolded(moves.with_values(moves.blurred(NODE_MM / 2).values[..., None] * outwards))


def _depths(body: Volume) -> Volume:
    """In mm below the skin, and negative outside. The voxels are cubes."""
    below, above = (np.maximum(ndimage.distance_transform_edt(side) - 0.5, 0) for side in (body.mask, ~body.mask))
    return body.with_values((below - above) * body.grid.spacing_mm[0])


def _border(body: BoolArray, air: BoolArray) -> BoolArray:
    """A layer to either side of the skin, so that on average it lies on it."""
    return (body & ndimage.binary_dilation(air)) | (air & ndimage.binary_dilation(body))


def _near(volume: Volume) -> FloatArray:
    return np.add.reduce([share * volume.blurred(sigma_mm).values for sigma_mm, share in REACHES])
