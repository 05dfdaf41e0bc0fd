"""What the jaws and leaves let through, summed over a part of a beam's delivery."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.engines.photon.machine import LeafModel
from DoseEvaluationLib.photon_plan import LeafLayer, PhotonBeam
from DoseReadyLib.arrays import FloatArray

_WIDEST_MM = 200.0
_TIP_TRANSMISSION = 0.15
_MOMENTS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Moments:
    """Instants that stand for a delivery."""

    control_points: FloatArray
    """Fractional: 2.5 is half-way from the third to the fourth."""
    monitor_units: FloatArray

    def __getitem__(self, chosen: slice | np.ndarray) -> "Moments":
        return Moments(self.control_points[chosen], self.monitor_units[chosen])

    def of(self, values: FloatArray) -> FloatArray:
        """From one row a control point to one row a moment."""
        before = self.control_points.astype(int)
        share = (self.control_points - before).reshape(-1, *[1] * (values.ndim - 1))
        return values[before] + share * (values[before + 1] - values[before])


@dataclass(frozen=True, eq=False)
class _Opening:
    """As [moment, strip]: strips run along the leaves, and each is open from `low_mm` to `high_mm`."""

    low_mm: FloatArray
    high_mm: FloatArray
    share: FloatArray

    def __and__(self, other: "_Opening") -> "_Opening":
        low_mm, high_mm = np.maximum(self.low_mm, other.low_mm), np.minimum(self.high_mm, other.high_mm)
        return _Opening(low_mm, high_mm, self.share * other.share)


def transmitted(
    beam: PhotonBeam, moments: Moments, leaves: LeafModel | None, jaw_transmission: float, edges_mm: list[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Mean monitor units in the [y, x] pixels with these even (y, x) edges: in all, and through the opening alone."""
    along_y = bool(beam.leaf_layers) and beam.leaf_layers[0].axis == "y"
    across_mm, along_mm = edges_mm[::-1] if along_y else edges_mm
    jaws = (beam.jaws_y_mm, beam.jaws_x_mm) if along_y else (beam.jaws_x_mm, beam.jaws_y_mm)
    tongue_mm = leaves.tongue_mm if leaves else 0.0
    sides_mm = [layer.boundaries_mm + side * tongue_mm for layer in beam.leaf_layers for side in (-1, 1)]
    strips_mm = np.unique(np.clip(np.concatenate([across_mm, *sides_mm]), across_mm[0], across_mm[-1]))
    leaks = [jaw_transmission] + [leaves.transmission if leaves else 0.0] * len(beam.leaf_layers)
    total, opened = np.zeros((2, len(strips_mm) - 1, len(along_mm) - 1))
    for first in range(0, len(moments.monitor_units), _MOMENTS_AT_ONCE):
        some = moments[first : first + _MOMENTS_AT_ONCE]
        between_jaws = _between_jaws(*jaws, some, strips_mm)
        for offset_mm, share in _leaf_ends(leaves):
            openings = [between_jaws]
            openings += [_between_leaves(layer, some, strips_mm, offset_mm, tongue_mm) for layer in beam.leaf_layers]
            # Each collimator passes leak + (1 − leak) × its opening; this is their product, multiplied out.
            for choice in itertools.product((False, True), repeat=len(openings)):
                weight = math.prod(1 - leak if chosen else leak for leak, chosen in zip(leaks, choice, strict=True))
                if not any(choice):
                    total += weight * share * some.monitor_units.sum()
                    continue
                common = functools.reduce(_Opening.__and__, itertools.compress(openings, choice))
                painted = _painted(common, some.monitor_units * share, along_mm)
                total += weight * painted
            opened += painted
    starts, shares = np.searchsorted(strips_mm, across_mm[:-1]), np.diff(strips_mm) / (across_mm[1] - across_mm[0])
    total, opened = (np.add.reduceat(values * shares[:, None], starts) for values in (total, opened))
    return (total.T, opened.T) if along_y else (total, opened)


def _leaf_ends(leaves: LeafModel | None) -> list[tuple[float, float]]:
    """A rounded end as two sharp ones, (offset, share), whose mean offset is the model's."""
    if leaves is None:
        return [(0.0, 1.0)]
    inner_mm = leaves.offset_mm - _TIP_TRANSMISSION * leaves.tip_mm
    return [(inner_mm, 1 - _TIP_TRANSMISSION), (inner_mm + leaves.tip_mm, _TIP_TRANSMISSION)]


def _between_jaws(
    along: FloatArray | None, across: FloatArray | None, moments: Moments, strips: FloatArray
) -> _Opening:
    widest = np.array([[-_WIDEST_MM, _WIDEST_MM]])
    along_mm, across_mm = (widest if jaws is None else moments.of(jaws) for jaws in (along, across))
    covered_mm = np.diff(np.clip(strips, across_mm[:, :1], across_mm[:, 1:]), axis=1)
    return _Opening(along_mm[:, :1], along_mm[:, 1:], covered_mm / np.diff(strips))


def _between_leaves(layer: LeafLayer, moments: Moments, strips: FloatArray, offset: float, tongue: float) -> _Opening:
    """Where two pairs meet, tongue and groove leave open only what both do. Beyond the last pair is shielding."""
    centres_mm, last = (strips[1:] + strips[:-1]) / 2, len(layer.boundaries_mm) - 2
    below, above = (
        np.clip(np.searchsorted(layer.boundaries_mm, centres_mm + side * tongue) - 1, 0, last) for side in (-1, 1)
    )
    low_mm, high_mm = np.moveaxis(moments.of(layer.positions_mm), 1, 0)
    return _Opening(
        np.maximum(low_mm[:, below], low_mm[:, above]) - offset,
        np.minimum(high_mm[:, below], high_mm[:, above]) + offset,
        ((centres_mm > layer.boundaries_mm[0]) & (centres_mm < layer.boundaries_mm[-1]))[None],
    )


def _painted(opening: _Opening, monitor_units: FloatArray, edges_mm: FloatArray) -> FloatArray:
    """[strip, pixel], exact in area: each end of an opening is a step, and the steps are summed along the strip."""
    weights = opening.share * monitor_units[:, None] * (opening.high_mm > opening.low_mm)
    strips, width = weights.shape[1], len(edges_mm) + 1
    lit = np.nonzero(weights)
    weights, steps = weights[lit], np.zeros(strips * width)
    for sign, ends_mm in ((1, opening.low_mm), (-1, opening.high_mm)):
        ends_mm = np.broadcast_to(ends_mm, (len(monitor_units), strips))[lit]
        parts, pixels = np.modf(np.clip((ends_mm - edges_mm[0]) / (edges_mm[1] - edges_mm[0]), 0, width - 2))
        places = lit[1] * width + pixels.astype(int)
        steps += sign * np.bincount(places, weights * (1 - parts), len(steps))
        steps += sign * np.bincount(places + 1, weights * parts, len(steps))
    return np.cumsum(steps.reshape(strips, width), axis=1)[:, :-2]
