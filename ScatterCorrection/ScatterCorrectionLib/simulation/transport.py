"""Monte Carlo transport of photons through the patient, with forced detection.

Every interaction scores what it is expected to send to the detector: Compton scatter at a few random points of it,
and Rayleigh scatter, whose narrow peak such points would miss, along directions drawn from that peak.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.attenuation import ENERGIES_KEV
from ScatterCorrectionLib.simulation.beam import SLOPES
from ScatterCorrectionLib.simulation.interactions import COMPTON, ELECTRON_KEV, QUANTILES, RAYLEIGH, Interactions

COMPTON_POINTS = 3
RAYLEIGH_DIRECTIONS = 3
ROULETTE_WEIGHT = 0.3
_LOWEST_KEV = float(ENERGIES_KEV[0])
_SLOPE_STEP = float(SLOPES[1])
_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)

Vector = tuple[float, float, float]


class View(NamedTuple):
    """Photons move in the view's own axes: u, away from the source, and v, with the source at the origin."""

    matter: FloatArray
    """[y, x, z, (water, bone)]."""
    source_mm: Vector
    """From the matter's lowest corner."""
    voxel_mm: float
    sine: float
    cosine: float
    detector_mm: float
    field_mm: tuple[float, float, float, float]
    """The lowest u and v, the width and the height. The beam is collimated to the detector."""


@_compiled
def follow_photons(
    view: View,
    physics: Interactions,
    majorants_per_mm: FloatArray,
    energies: np.ndarray,
    bow_tie: FloatArray,
    response: FloatArray,
    random: np.random.Generator,
    tally: FloatArray,
) -> None:
    """Adds to `tally` [v, u] the signal of one photon for each index in `energies`. `bow_tie` is [u, energy]."""
    low_u, low_v, width, height = view.field_mm
    for index in energies:
        across = random.random()
        direction, distance = _unit((low_u + across * width, view.detector_mm, low_v + random.random() * height))
        weight = bow_tie[int(across * len(bow_tie)), index] * direction[1] ** 3
        energy_kev, position = _LOWEST_KEV + index, (0.0, 0.0, 0.0)
        while energy_kev >= _LOWEST_KEV:
            if weight < ROULETTE_WEIGHT:
                if random.random() * 2 * ROULETTE_WEIGHT > weight:
                    break
                weight = 2 * ROULETTE_WEIGHT
            level = _level(energy_kev)
            distance, material = _fly(view, position, direction, physics, level, majorants_per_mm[level], random)
            if material < 0:
                break
            position = _moved(position, direction, distance)
            _score(view, physics, response, position, direction, energy_kev, material, weight, random, tally)
            compton, rayleigh = physics.chances[level, material, COMPTON], physics.chances[level, material, RAYLEIGH]
            weight *= compton + rayleigh
            kind = COMPTON if random.random() * (compton + rayleigh) < compton else RAYLEIGH
            direction, cosine = _scattered(direction, physics, level, material, kind, random)
            if kind == COMPTON:
                energy_kev = _after_compton_kev(energy_kev, cosine)


@_compiled
def _fly(
    view: View,
    position: Vector,
    direction: Vector,
    physics: Interactions,
    level: int,
    majorant_per_mm: float,
    random: np.random.Generator,
) -> tuple[float, int]:
    """Woodcock tracking. The distance to the next interaction and its material, which is −1 if the photon leaves."""
    start, step, distance, end = _in_voxels(view, position, direction)
    while True:
        distance += random.standard_exponential() / majorant_per_mm
        if distance >= end:
            return distance, -1
        water, bone = _matter_at(view, _moved(start, step, distance))
        rest = random.random() * majorant_per_mm - water * physics.mu_per_mm[level, 0]
        if rest < bone * physics.mu_per_mm[level, 1]:
            return distance, int(rest >= 0)


@_compiled
def _score(
    view: View,
    physics: Interactions,
    response: FloatArray,
    position: Vector,
    direction: Vector,
    energy_kev: float,
    material: int,
    weight: float,
    random: np.random.Generator,
    tally: FloatArray,
) -> None:
    low_u, low_v, width, height = view.field_mm
    level, gap = _level(energy_kev), view.detector_mm - position[1]
    if gap <= 0:
        return
    for sample in range(COMPTON_POINTS + RAYLEIGH_DIRECTIONS):
        if sample < COMPTON_POINTS:
            u, v = low_u + (sample + random.random()) / COMPTON_POINTS * width, low_v + random.random() * height
            towards, distance = _unit((u - position[0], gap, v - position[2]))
            cosine = direction[0] * towards[0] + direction[1] * towards[1] + direction[2] * towards[2]
            angle = int(math.sqrt(max(1 - cosine, 0.0) / 2) * (physics.compton_per_sr.shape[2] - 1) + 0.5)
            solid_angle = width * height / COMPTON_POINTS * towards[1] / distance**2
            share = physics.chances[level, material, COMPTON] * physics.compton_per_sr[level, material, angle]
            share, arriving = share * solid_angle, _level(_after_compton_kev(energy_kev, cosine))
        else:
            towards, _ = _scattered(direction, physics, level, material, RAYLEIGH, random)
            if towards[1] <= 0:
                continue
            u, _, v = _moved(position, towards, gap / towards[1])
            share, arriving = physics.chances[level, material, RAYLEIGH] / RAYLEIGH_DIRECTIONS, level
        row, column = (v - low_v) / height * tally.shape[0], (u - low_u) / width * tally.shape[1]
        if 0 <= row < tally.shape[0] and 0 <= column < tally.shape[1]:
            water_mm, bone_mm = _path_mm(view, position, towards, random.random())
            passed = math.exp(-water_mm * physics.mu_per_mm[arriving, 0] - bone_mm * physics.mu_per_mm[arriving, 1])
            slope = abs(towards[0] / towards[1] - u / view.detector_mm)
            signal = response[arriving, int(min(slope / _SLOPE_STEP + 0.5, response.shape[1] - 1))]
            tally[int(row), int(column)] += weight * share * passed * signal


@_compiled
def _path_mm(view: View, position: Vector, direction: Vector, offset: float) -> tuple[float, float]:
    """Of water and bone on the way out, from a sample for each voxel's length."""
    start, step, _, end = _in_voxels(view, position, direction)
    water_mm = bone_mm = 0.0
    for sample in range(math.ceil(end / view.voxel_mm - offset)):
        water, bone = _matter_at(view, _moved(start, step, (sample + offset) * view.voxel_mm))
        water_mm, bone_mm = water_mm + water, bone_mm + bone
    return water_mm * view.voxel_mm, bone_mm * view.voxel_mm


@_compiled
def _in_voxels(view: View, position: Vector, direction: Vector) -> tuple[Vector, Vector, float, float]:
    """The ray's start and its step per mm, and the distances at which it enters and leaves, a hair inside the box."""
    scale, source = 1 / view.voxel_mm, view.source_mm
    x, y, z = _turned(view, position)
    start = ((x + source[0]) * scale, (y + source[1]) * scale, (z + source[2]) * scale)
    step = _moved((0.0, 0.0, 0.0), _turned(view, direction), scale)
    sizes = (view.matter.shape[1], view.matter.shape[0], view.matter.shape[2])
    enters, leaves = 0.0, 1e6
    for axis in range(3):
        per_step = 1 / (step[axis] if abs(step[axis]) > 1e-12 else 1e-12)
        low, high = (1e-4 - start[axis]) * per_step, (sizes[axis] - 1e-4 - start[axis]) * per_step
        enters, leaves = max(enters, min(low, high)), min(leaves, max(low, high))
    return start, step, enters, leaves


@_compiled
def _scattered(
    direction: Vector, physics: Interactions, level: int, material: int, kind: int, random: np.random.Generator
) -> tuple[Vector, float]:
    """A new direction, and its cosine to the old."""
    place = random.random() * QUANTILES
    below = int(place)
    cosine = float(physics.cosines[level, material, kind, below])
    cosine += (place - below) * (physics.cosines[level, material, kind, below + 1] - cosine)
    # A normal vector, less its part along the direction, points sideways at an even azimuth.
    anywhere = (random.standard_normal(), random.standard_normal(), random.standard_normal())
    along = anywhere[0] * direction[0] + anywhere[1] * direction[1] + anywhere[2] * direction[2]
    sideways, _ = _unit(_moved(anywhere, direction, -along))
    ahead = _moved((0.0, 0.0, 0.0), direction, cosine)
    return _moved(ahead, sideways, math.sqrt(max(1 - cosine * cosine, 0.0))), cosine


@_compiled
def _matter_at(view: View, point: Vector) -> tuple[float, float]:
    x, y, z = np.uint32(point[0]), np.uint32(point[1]), np.uint32(point[2])
    return view.matter[y, x, z, 0], view.matter[y, x, z, 1]


@_compiled
def _turned(view: View, vector: Vector) -> Vector:
    return vector[0] * view.cosine - vector[1] * view.sine, vector[0] * view.sine + vector[1] * view.cosine, vector[2]


@_compiled
def _moved(start: Vector, step: Vector, times: float) -> Vector:
    return start[0] + times * step[0], start[1] + times * step[1], start[2] + times * step[2]


@_compiled
def _unit(vector: Vector) -> tuple[Vector, float]:
    length = math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    return _moved((0.0, 0.0, 0.0), vector, 1 / length), length


@_compiled
def _after_compton_kev(energy_kev: float, cosine: float) -> float:
    return energy_kev / (1 + energy_kev / ELECTRON_KEV * (1 - cosine))


@_compiled
def _level(energy_kev: float) -> int:
    """The nearest entry of a table of energy."""
    return max(int(energy_kev - _LOWEST_KEV + 0.5), 0)
