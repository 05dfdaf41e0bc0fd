"""Registration of breathing phases to their own mean, which thereby sharpens into the mid-position image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from DoseReadyLib import morphology, progress
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.images import AIR_HU
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.virtual import fields, flow, folds
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, grid_over, halved_grid, mean_of, within

STEPS = (3, 8, 8)
"""At each level, from the finest to the coarsest."""
BREATHING = flow.Model(noise_hu=20.0, stiffness=0.2, yield_strain=0.04)
MARGIN_MM = 6.0


@dataclass(frozen=True, eq=False)
class MidPosition:
    mid: Volume
    from_mid: list[Volume]
    to_mid: list[Volume]

    @classmethod
    def of(cls, mid: Volume, from_mid: list[Volume]) -> "MidPosition":
        return cls(mid, from_mid, list(in_threads(fields.inverted, from_mid)))

    @classmethod
    def at_rest(cls, image: Volume) -> "MidPosition":
        still = [fields.no_displacement(grid_over(box_mm(image.grid), np.ptp(box_mm(image.grid), axis=0)[::-1] / 2))]
        return cls(image, still, still)


def breathing_of(phases: list[Volume], has_data: BoolArray, spacing_mm: float) -> MidPosition:
    """The mid-position image is on the phases' own grid."""
    if len(phases) == 1:
        return MidPosition.at_rest(phases[0])
    own = phases[0].grid
    solid = has_data & (phases[0].values > SKIN_HU)
    box = box_mm(own, solid if solid.any() else None) + np.array([[-MARGIN_MM], [MARGIN_MM]])
    grid = grid_over(box, spacing_mm, flow.GRID_MULTIPLE)
    compared = fields.warped(phases[0].with_values(has_data), grid).mask & within(grid, box_mm(own))
    weights = Volume((~morphology.grown(~compared, (1, 1, 1))).astype(np.float32), grid)
    from_mid = from_mid_position(list(in_threads(lambda phase: fields.resampled(phase, grid), phases)), weights)
    mid = in_mid_position(phases, from_mid)
    return MidPosition.of(mid.with_values(np.maximum(mid.values, AIR_HU)), from_mid)


def in_mid_position(phases: list[Volume], from_mid: list[Volume]) -> Volume:
    def moved(index: int) -> Volume:
        return fields.warped(phases[index], phases[0].grid, from_mid[index], cubic=True)

    return mean_of(in_threads(moved, range(len(phases))))


def from_mid_position(
    phases: list[Volume],
    weights: Volume,
    start: list[Volume] | None = None,
    steps: Sequence[int] = STEPS,
    model: flow.Model = BREATHING,
    likely: list[Volume] | None = None,
) -> list[Volume]:
    """For each phase, the field from mid-position to it. Their mean is zero.

    Where the images say little, the fields take the shape of the `likely` ones.
    """
    if len(steps) > 1:
        with progress.stage("", 0.0, 0.3):
            start = from_mid_position(
                [phase.halved() for phase in phases], weights.halved(), start, steps[1:], model, likely
            )
    found = start or [fields.no_displacement(halved_grid(weights.grid))] * len(phases)
    found = [fields.on_nodes(field, halved_grid(weights.grid)) for field in found]
    rests = list(in_threads(lambda n: flow.rest_of(found[n], likely[n] if likely else None), range(len(found))))
    with progress.stage("", 0.3, 1.0):
        for _ in progress.each(range(steps[0])):
            found = _stepped(phases, weights, found, model, rests)
    return list(in_threads(folds.unfolded, found))


def _stepped(
    phases: list[Volume], weights: Volume, from_mid: list[Volume], model: flow.Model, rests: list[Volume]
) -> list[Volume]:
    each = range(len(phases))
    moved = list(in_threads(lambda n: fields.warped(phases[n], weights.grid, from_mid[n]), each))
    mean = mean_of(moved)
    found = list(in_threads(lambda n: flow.stepped(from_mid[n], mean, moved[n], weights, model, rests[n]), each))
    drift = mean_of(found).values
    return [field.with_values(field.values - drift) for field in found]
