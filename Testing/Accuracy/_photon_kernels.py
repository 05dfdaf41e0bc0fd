"""Makes the photon engine's point kernels: `python -m Testing.Accuracy._photon_kernels`.

Photons of one energy interact at the origin of endless water. The energy that their electrons leave, and that which
all later photons leave, is scored by ring of polar angle and by distance. Electrons slow down continuously (ICRU Report
37) and scatter by the transport cross-section of screened Rutherford scattering. Later photons give up energy where
they interact.
"""

import json
import math

import numba
import numpy as np

from DoseEvaluationLib.engines.photon import interactions, kernels
from DoseEvaluationLib.engines.photon.interactions import ELECTRON_MEV, ELECTRON_RADIUS_MM, WATER_ELECTRONS_PER_MM3

HISTORIES = 200_000
ENERGIES_MEV = (0.1, 0.2, 0.35, 0.6, 1.0, 1.5, 2.2, 3.2, 4.5, 6.5, 9.0, 13.0, 20.0)
RINGS_DEG = {"electrons": (0, 15, 30, 48, 70, 100, 180), "scatter": (0, 6, 12, 20, 30, 42, 56, 72, 90, 115, 145, 180)}
SHELLS_MM = {
    "electrons": (0.5, 1, 2, 3, 4.5, 6.5, 9, 13, 18, 25, 35, 50, 120),
    "scatter": (5, 10, 20, 35, 55, 80, 110, 150, 200, 260, 340),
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
def _follow_electron(energy, direction, electrons, scatter):
    """Returns where it stops."""
    place = _moved((0.0, 0.0, 0.0), direction, 1e-4)
    while energy > 0.05:
        loss = min(0.08 * energy + 0.01, 0.2)
        row = _row(energy - loss / 2)
        step, hinge = loss / COLLISION[row], np.random.random()
        place = _moved(place, direction, step * hinge)
        _score(electrons, place, loss)
        energy -= loss
        # Bremsstrahlung spreads its energy evenly over the photon energies that are possible.
        if np.random.random() < RADIATIVE[row] * step / energy * math.log(100) / 0.99:
            photon = energy * 100 ** -np.random.random()
            _follow_photon(photon, place, direction, scatter)
            energy -= photon
        spread = 1 - math.exp(-step * DEFLECTION[row])
        direction = _turned(direction, max(1 - np.random.exponential(spread), -1.0))
        place = _moved(place, direction, step * (1 - hinge))
    _score(electrons, place, energy)
    return place


@numba.njit
def _simulate(energy, electrons, scatter):
    np.random.seed(1)
    row, origin, forward = _row(energy), (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    for _ in range(HISTORIES):
        if np.random.random() * (COMPTON[row] + PAIR[row]) < PAIR[row]:
            kinetic, share = energy - 2 * ELECTRON_MEV, np.random.random()
            for part in (share * kinetic, (1 - share) * kinetic):
                beta, uniform = math.sqrt(1 - (1 + part / ELECTRON_MEV) ** -2), 2 * np.random.random() - 1
                direction = _turned(forward, (uniform + beta) / (uniform * beta + 1))
                end = _follow_electron(part, direction, electrons, scatter)
                _follow_photon(ELECTRON_MEV, end, _turned(forward, 2 * np.random.random() - 1), scatter)
        else:
            share, cosine = _compton(energy)
            _follow_photon(energy * share, origin, _turned(forward, cosine), scatter)
            recoil = (1 - share * cosine) / math.sqrt(1 + share**2 - 2 * share * cosine + 1e-15)
            _follow_electron(energy * (1 - share), _turned(forward, min(recoil, 1.0)), electrons, scatter)


def simulated(energy_mev):
    """For electrons and for scatter: [ring, shell] shares of the photons' energy, and the two moments."""
    tallies = {
        part: (np.array(rings, float), np.array(shells, float), np.zeros((len(rings) - 1, len(shells) + 2)))
        for (part, rings), shells in zip(RINGS_DEG.items(), SHELLS_MM.values(), strict=True)
    }
    _simulate(energy_mev, *tallies.values())
    return {part: sums / (HISTORIES * energy_mev) for part, (_, _, sums) in tallies.items()}


if __name__ == "__main__":
    runs = [simulated(energy_mev) for energy_mev in ENERGIES_MEV]
    stored = {"energies_mev": ENERGIES_MEV} | {
        part: {
            "rings_deg": RINGS_DEG[part],
            "shells_mm": SHELLS_MM[part],
            "millionths": np.rint([1e6 * run[part] for run in runs]).astype(int).tolist(),
        }
        for part in RINGS_DEG
    }
    kernels.STORED.write_text(json.dumps(stored, separators=(",", ":")).replace("[[", "\n[[") + "\n", encoding="utf-8")
