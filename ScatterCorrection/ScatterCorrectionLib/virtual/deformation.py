"""The diffeomorphic registration of the planning CT to the day."""

from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import SKIN_HU, ct_body
from DoseReadyLib.provenance import with_provenance
from ScatterCorrectionLib.virtual import fields, flow, folds
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.levels import DENSEST_HU, levelled, overall_levels
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume, box_mm, grid_over, halved_grid, steps_mm

STAGES = ((2, 15), (1, 15), (1, 10), (0, 5), (0, 4))
"""How often the images are halved, and the number of steps. The day is levelled anew before each."""
TRUNCATION_MM = 18.0
"""Where the field of view cuts the body, this much more of its rim is too bright or too dark to trust."""
DEEP_MM = 9.0
"""Air at the rim, this far under the planned skin, is taken for shading or gas and not for the outside of the body."""
MURKY_HU, MURKY_RADIUS_MM, MURKY_REACH_MM = (-850.0, -450.0), 3.0, 45.0
"""Skin passes from air to tissue at once. A thick layer between the two, near a dark rim, is shaded tissue."""
BETWEEN_DAYS = flow.Model(noise_hu=30.0, stiffness=0.3, yield_strain=0.1)


@dataclass(frozen=True, eq=False)
class Match:
    """The prior at rigid(x + field(x)) shows the day at x. All but the field are on the day's grid."""

    field: Volume
    rigid: FloatArray
    moved: Volume
    levelled: Volume
    """The day on the prior's HU scale."""
    body: BoolArray
    """On the day, with what the field of view lacks taken from the prior."""
    compared: BoolArray


def matched(day: Day, prior: Volume, rigid: FloatArray, start: Volume | None = None) -> Match:
    """With a field to start from, the coarsest stages are left out."""
    grid = day.image.grid
    sharp = prior.with_values(np.minimum(prior.values, DENSEST_HU))
    pyramid = [fields.blurred_for(sharp, grid)]
    for coarser in (halved_grid(grid), halved_grid(halved_grid(grid))):
        pyramid.append(fields.resampled(pyramid[-1], grid_over(box_mm(prior.grid), coarser.spacing_mm[0] / 1.5)))
    field = start or fields.no_displacement(halved_grid(grid))
    for halvings, steps in progress.each(STAGES[2:] if start else STAGES):
        match = _match(day, pyramid[0], rigid, field)
        skin = morphology.grown(match.body, (1, 1, 1)) & (match.levelled.values <= SKIN_HU)
        fixed = day.image.with_values(np.where(match.body | skin, match.levelled.values, images.AIR_HU))
        weights = day.image.with_values(match.compared)
        for _ in range(halvings):
            fixed, weights = fixed.halved(), weights.halved()
        weights = weights.with_values(weights.values == 1)
        field = fields.on_nodes(field, halved_grid(fixed.grid))
        rest = flow.rest_of(field)
        for _ in range(steps):
            moved = fields.warped(pyramid[halvings], fixed.grid, field, rigid)
            field = flow.stepped(field, fixed, moved, weights, BETWEEN_DAYS, rest)
        field = folds.unfolded(field)
    return _match(day, pyramid[0], rigid, field)


def _match(day: Day, prior: Volume, rigid: FloatArray, field: Volume) -> Match:
    grid = day.image.grid
    moved = fields.warped(prior, grid, field, rigid)
    slices = np.pad(np.ones((prior.grid.shape[0] - 2, 1, 1), np.float32), ((1, 1), (0, 0), (0, 0)))
    extent = Volume(slices, replace(prior.grid, size=(1, 1, len(slices))))
    shared = day.seen & fields.warped(extent, grid, field, rigid).mask
    compared = shared & ~_near_the_cut(day, moved, fields.warped(prior, grid, then=rigid), shared)
    level = levelled(day.image, moved, compared)
    whole = PATIENT_AXES.image_on(grid, np.where(compared, level.values, moved.values))
    # The prior has no couch, so that in the whole image a top would not run through every slice, and pass for skin.
    body = ct_body(with_provenance(whole, source=day.provenance.source, patient_position=day.position), compared)
    return Match(field, rigid, moved, level, images.mask_of(body), compared)


def _near_the_cut(day: Day, moved: Volume, planned: Volume, shared: BoolArray) -> BoolArray:
    """Round where the body leaves the field of view, all but the skin, whose edge outweighs most shading.

    `planned` is the prior without the deformation, which a false skin would draw in until it looked true.
    """
    gain, offset = overall_levels(day.image.values[shared], moved.values[shared])
    hu = (day.image.values - offset) / gain
    solid = hu > SKIN_HU
    cut = (moved.values > SKIN_HU) & ~day.seen & morphology.grown(solid & day.seen, (0, 1, 1))
    skin = morphology.grown(~solid & day.seen, (0, 2, 2))
    steps = steps_mm(moved.grid)
    deep = morphology.eroded(planned.values > SKIN_HU, DEEP_MM, steps)
    dark_cut = deep & ~day.seen & morphology.grown(~solid & day.seen, (0, 1, 1))
    murky = day.seen & (planned.values > SKIN_HU) & (hu > MURKY_HU[0]) & (hu < MURKY_HU[1])
    murky = morphology.opened(murky, MURKY_RADIUS_MM, steps) & morphology.dilated(dark_cut, MURKY_REACH_MM, steps)
    near_cut, near_dark_cut = (morphology.dilated(one, TRUNCATION_MM, steps) for one in (cut, dark_cut))
    return (near_cut & ~skin) | near_dark_cut | morphology.dilated(murky, TRUNCATION_MM / 2, steps)
