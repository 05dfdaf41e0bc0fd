"""Makes the photon engine's point kernels: `python -m Testing.Accuracy._photon_kernels`.

Photons of one energy interact at the origin of endless water, and energy is scored by ring of polar angle and by
distance. An electron's path has a hinge where it first runs at more than 50° to the beam: scored are the dose before
it, the hinge's place, and the dose after it as seen from there. Electrons slow down continuously (ICRU Report 37) and
scatter by the transport cross-section of screened Rutherford scattering. Later photons give up energy where they
interact.
"""

import json
import math

import numba
import numpy as np

from DoseEvaluationLib.engines.photon import interactions, kernels
from DoseEvaluationLib.engines.photon.interactions import ELECTRON_MEV, ELECTRON_RADIUS_MM, WATER_ELECTRONS_PER_MM3

HISTORIES = 100_000
ENERGIES_MEV = (0.1, 0.2, 0.35, 0.6, 1.0, 1.5, 2.2, 3.2, 4.5, 6.5, 9.0, 13.0, 20.0)
HINGE_DEG = 50.0
RINGS_DEG = {
    "straight": (0, 18, 180),
    "turning": (0, 20, 180),
    "turned": (0, 40, 66, 94, 180),
    "scatter": (0, 6, 12, 20, 30, 42, 56, 72, 90, 115, 145, 180),
}
SHELLS_MM = dict.fromkeys(RINGS_DEG, (0.5, 1, 2, 3, 4.5, 6.5, 9, 13, 18, 25, 35, 50, 120)) | {
    "scatter": (5, 10, 20, 35, 55, 80, 110, 150, 200, 260, 340)
}

LOWEST_MEV = 0.02
TABLE_MEV = np.geomspace(0.01, 30, 400)
COMPTON = interactions.compton_per_mm(TABLE_MEV)
PAIR = interactions.pair_per_mm(TABLE_MEV)
PHOTOELECTRIC = 0.494 * (0.01 / TABLE_MEV) ** 3.22
_STOPPING_MEV = np.log([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30])
COLLISION, RADIATIVE = (
    np.exp(np.interp(np.log(TABLE_MEV), _STOPPING_MEV, np.log(mev_cm2_g))) / 10
    for mev_cm2_g in (
        [22.56, 13.17, 6.603, 4.115, 2.793, 2.034, 1.849, 1.824, 1.892, 1.968, 2.046, 2.089],
        [0.0039, 0.00396, 0.00403, 0.00423, 0.0048, 0.00726, 0.0128, 0.0268, 0.0792, 0.181, 0.409, 0.649],
    )
)


def _deflection_per_mm():
    """The inverse transport mean free path. Water has 7.6 of Z(Z + 1) to an electron."""
    momentum2 = TABLE_MEV / ELECTRON_MEV * (TABLE_MEV / ELECTRON_MEV + 2)
    beta2 = momentum2 / (momentum2 + 1)
    screening = 1.7e-5 * 4 * (1.13 + 3.76 * (8 / 137) ** 2 / beta2) / momentum2
    logarithm = np.log(1 + 1 / screening) - 1 / (1 + screening) - beta2
    return 2 * math.pi * ELECTRON_RADIUS_MM**2 * WATER_ELECTRONS_PER_MM3 * 7.6 * logarithm / (beta2 * momentum2)


DEFLECTION = _deflection_per_mm()


@numba.njit
def _row(energy):
    return int(math.log(energy / 0.01) / math.log(3000) * 399 + 0.5)


@numba.njit
def _turned(direction, cosine):
    u, v, w = direction
    sine, azimuth, across = math.sqrt(max(1 - cosine**2, 0)), 2 * math.pi * np.random.random(), math.hypot(u, v)
    a, b = sine * math.cos(azimuth), sine * math.sin(azimuth)
    if across < 1e-6:
        return a, b, cosine * w
    return cosine * u + (a * u * w - b * v) / across, cosine * v + (a * v * w + b * u) / across, cosine * w - a * across


@numba.njit
def _moved(place, direction, length):
    return place[0] + length * direction[0], place[1] + length * direction[1], place[2] + length * direction[2]


@numba.njit
def _score(tally, place, energy):
    """The last two columns of a ring hold energy × distance across and along the beam."""
    rings, shells, sums = tally
    across = math.hypot(place[0], place[1])
    ring = np.searchsorted(rings[1:-1], math.degrees(math.atan2(across, place[2])))
    shell = np.searchsorted(shells, math.hypot(across, place[2]))
    if shell < len(shells):
        sums[ring, shell] += energy
        sums[ring, -2] += energy * across
        sums[ring, -1] += energy * place[2]


@numba.njit
def _compton(energy):
    """The photon's share of the energy, and the cosine of its angle."""
    k = energy / ELECTRON_MEV
    while True:
        share = (1 + 2 * k) ** -np.random.random()
        cosine = 1 - (1 / share - 1) / k
        if 2 * np.random.random() < 1 + share**2 - share * (1 - cosine**2):
            return share, cosine


@numba.njit
def _follow_photon(energy, place, direction, tally):
    while energy > LOWEST_MEV:
        row = _row(energy)
        total = COMPTON[row] + PAIR[row] + PHOTOELECTRIC[row]
        place = _moved(place, direction, np.random.exponential(1 / total))
        kind = np.random.random() * total
        if kind < PHOTOELECTRIC[row]:
            break
        if kind < PHOTOELECTRIC[row] + PAIR[row]:
            _score(tally, place, energy - 2 * ELECTRON_MEV)
            _follow_photon(ELECTRON_MEV, place, _turned(direction, 2 * np.random.random() - 1), tally)
            share, cosine = ELECTRON_MEV / energy, 2 * np.random.random() - 1
        else:
            share, cosine = _compton(energy)
            _score(tally, place, energy * (1 - share))
        energy, direction = energy * share, _turned(direction, cosine)
    _score(tally, place, energy)


@numba.njit
def _follow_electron(energy, direction, tallies, spread):
    """Returns where it stops. `spread` sums energy × distance from the ray, of what is left after the hinge."""
    straight, turning, turned, scatter = tallies
    place = hinge = _moved((0.0, 0.0, 0.0), direction, 1e-4)
    has_turned = False
    while energy > 0:
        if not has_turned and direction[2] < math.cos(math.radians(HINGE_DEG)):
            has_turned, hinge = True, place
        loss = min(0.08 * energy + 0.01, 0.2) if energy > 0.05 else energy
        row = _row(max(energy - loss / 2, 0.01))
        step, before = loss / COLLISION[row], np.random.random()
        place = _moved(place, direction, step * before)
        if has_turned:
            _score(turning, hinge, loss)
            _score(turned, _moved(place, hinge, -1.0), loss)
            spread[0] += loss * math.hypot(place[0], place[1])
        else:
            _score(straight, place, loss)
        energy -= loss
        # Bremsstrahlung spread its energy evenly over the photon energies that are possible.
        if 0 < np.random.random() * energy < RADIATIVE[row] * step * math.log(100) / 0.99:
            photon = energy * 100 ** -np.random.random()
            _follow_photon(photon, place, direction, scatter)
            energy -= photon
        deflection = 1 - math.exp(-step * DEFLECTION[row])
        direction = _turned(direction, max(1 - np.random.exponential(deflection), -1.0))
        place = _moved(place, direction, step * (1 - before))
    return place


@numba.njit
def _simulate(energy, tallies, spread):
    np.random.seed(1)
    scatter = tallies[-1]
    row, origin, forward = _row(energy), (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    for _ in range(HISTORIES):
        if np.random.random() * (COMPTON[row] + PAIR[row]) < PAIR[row]:
            kinetic, share = energy - 2 * ELECTRON_MEV, np.random.random()
            for part in (share * kinetic, (1 - share) * kinetic):
                beta, uniform = math.sqrt(1 - (1 + part / ELECTRON_MEV) ** -2), 2 * np.random.random() - 1
                direction = _turned(forward, (uniform + beta) / (uniform * beta + 1))
                end = _follow_electron(part, direction, tallies, spread)
                _follow_photon(ELECTRON_MEV, end, _turned(forward, 2 * np.random.random() - 1), scatter)
        else:
            share, cosine = _compton(energy)
            _follow_photon(energy * share, origin, _turned(forward, cosine), scatter)
            recoil = (1 - share * cosine) / math.sqrt(1 + share**2 - 2 * share * cosine + 1e-15)
            _follow_electron(energy * (1 - share), _turned(forward, min(recoil, 1.0)), tallies, spread)


def simulated(energy_mev):
    """For each part, [ring, shell] in millionths of the photons' energy, with the two moments."""
    tallies = {
        part: (np.array(rings, float), np.array(shells, float), np.zeros((len(rings) - 1, len(shells) + 2)))
        for (part, rings), shells in zip(RINGS_DEG.items(), SHELLS_MM.values(), strict=True)
    }
    spread = np.zeros(1)
    _simulate(energy_mev, tuple(tallies.values()), spread)
    found = {part: sums for part, (_, _, sums) in tallies.items()} | {"spread": spread[0]}
    return {name: np.rint(1e6 * sums / (HISTORIES * energy_mev)).astype(int).tolist() for name, sums in found.items()}


if __name__ == "__main__":
    runs = [simulated(energy_mev) for energy_mev in ENERGIES_MEV]
    stored = {"energies_mev": ENERGIES_MEV, "spread": [run["spread"] for run in runs]} | {
        part: {
            "rings_deg": RINGS_DEG[part],
            "shells_mm": SHELLS_MM[part],
            "millionths": [run[part] for run in runs],
        }
        for part in RINGS_DEG
    }
    kernels.STORED.write_text(json.dumps(stored, separators=(",", ":")).replace("[[", "\n[[") + "\n", encoding="utf-8")
