"""The plan's protons as they leave the machine.

Histories are dealt to the spots in proportion to their weights, and within a spot a randomly shifted lattice spreads
them evenly over position and range. Batches stay independent, and each is quieter than a plain random one.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.monte_carlo.composition import relative_rates
from DoseEvaluationLib.engines.monte_carlo.interactions import ONE
from DoseEvaluationLib.engines.monte_carlo.random_numbers import NORMAL_BITS, normal, uniform
from DoseEvaluationLib.engines.proton_machine import ProtonMachine
from DoseEvaluationLib.engines.proton_source import PhaseSpace
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib.arrays import FloatArray

# The inverse powers of the root of x⁴ = x + 1 fill a cube evenly, however many points are taken.
_ALONG_X, _ALONG_Y, _ALONG_RANGE = (np.uint64(2**64 / 1.2207440846057595**power) for power in (1, 2, 3))
_TOP_BITS = 64 - NORMAL_BITS


class SourceTables(NamedTuple):
    shares: FloatArray
    """Of all protons, those up to and with each spot. A spot of two Gaussians counts as two."""
    spots: FloatArray
    """x and y, the row of `layers` and the row of `beams`."""
    layers: FloatArray
    """The range, its spread from the source and from straggling, and `_axis` for x and for y."""
    beams: FloatArray
    """A 4 × 4 matrix to the lattice. Its last row holds, in place of 0 0 0 1, the inverse source distances and the
    range shifter's exit and stopping power."""
    shifters: FloatArray
    """For each beam, its material's columns and then its entrance."""


def total_protons(beams: Sequence[IonBeam]) -> float:
    return float(sum(layer.weights.sum(dtype=float) for beam in beams for layer in beam.layers))


def source_tables(beams: Sequence[IonBeam], machine: ProtonMachine, patient_to_lattice: FloatArray) -> SourceTables:
    weights, spots, matrices, shifters = [], [], [], []
    layers: list[list[float]] = []
    for number, beam in enumerate(beams):
        matrix, row = patient_to_lattice @ beam.geometry.beam_to_patient(), [1.0, 1.0, 1.0, 0.0]
        matrix[3] = (*np.divide(1, beam.source_distances_mm), 0, 1)
        if shifter := beam.range_shifter:
            material = shifter.material
            matrix[3, 2:] = -shifter.distance_mm, material.stopping_power
            rates = relative_rates(dict(material.mass_fractions), material.mean_excitation_ev)
            row = [*rates, -shifter.distance_mm - shifter.thickness_mm]
        matrices.append(matrix)
        shifters.append(row)
        for layer in beam.layers:
            source = machine.source(layer.energy_mev)
            spread_mm = source.spread_mev / float(physics.stopping_power_mev_per_mm(source.mean_mev))
            along = [source.range_mm, spread_mm, physics.straggling_mm(source.mean_mev)]
            for part in source.components:
                weights.append(part.weight * layer.weights)
                spots.append(np.column_stack([layer.spots_mm, np.tile([len(layers), number], (len(layer.weights), 1))]))
                layers.append([*along, *_axis(part.x), *_axis(part.y)])
    running = np.cumsum(np.concatenate(weights), dtype=float)
    rest = np.concatenate(spots), layers, matrices, shifters
    return SourceTables(running / running[-1], *(np.array(table, np.float32) for table in rest))


def _axis(space: PhaseSpace) -> list[float]:
    """Sigma, and the divergence that goes with the position and that which does not."""
    free = math.sqrt(1 - space.correlation**2)
    return [space.sigma_mm, space.divergence_rad * space.correlation, space.divergence_rad * free]


@register_jitable
def emitted(index: int, count: int, keys: Any, bits: Any, source: Any, quantiles: Any) -> Any:
    """The beam, the place in its coordinates, how much faster than the mean this proton slows, and the proton."""
    shares, spots, layers, beams, shifters = source
    share, spot, last = (index + np.float64(uniform(keys[1], 0, 22))) / count, 0, len(shares) - 1
    while spot < last:
        middle = (spot + last) >> 1
        if shares[middle] < share:
            spot = middle + 1
        else:
            last = middle
    layer, beam, turn = np.uint32(spots[spot, 2]), np.uint32(spots[spot, 3]), np.uint64(index)
    off_x = normal(quantiles, keys[2] + turn * _ALONG_X, _TOP_BITS)
    off_y = normal(quantiles, keys[3] + turn * _ALONG_Y, _TOP_BITS)
    u = spots[spot, 0] * beams[beam, 3, 0] + layers[layer, 4] * off_x + layers[layer, 5] * normal(quantiles, bits, 0)
    v = spots[spot, 1] * beams[beam, 3, 1] + layers[layer, 7] * off_y + layers[layer, 8] * normal(quantiles, bits, 12)
    z = shifters[beam, 3]
    x, y = spots[spot, 0] + layers[layer, 3] * off_x + u * z, spots[spot, 1] + layers[layer, 6] * off_y + v * z

    # The two causes of a longer range are turned so that their sum is the evenly spread variable.
    longer, other = normal(quantiles, keys[4] + turn * _ALONG_RANGE, _TOP_BITS), normal(quantiles, bits, 24)
    mean_mm, spread_mm, straggling_mm = layers[layer, 0], layers[layer, 1], layers[layer, 2]
    per_mm = ONE / math.sqrt(spread_mm * spread_mm + straggling_mm * straggling_mm)
    range_mm = mean_mm + spread_mm * per_mm * (spread_mm * longer + straggling_mm * other)
    range_mm = range_mm if range_mm > ONE else ONE
    stretch = mean_mm / (mean_mm + straggling_mm * per_mm * (straggling_mm * longer - spread_mm * other))
    w = ONE / math.sqrt(ONE + u * u + v * v)
    return beam, x, y, z, stretch, (u * w, v * w, w, range_mm, range_mm, range_mm, ONE)
