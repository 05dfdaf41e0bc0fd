"""How megavoltage photons interact with water (Hubbell and Seltzer, NISTIR 5632), and with matter of other kinds."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray

ELECTRON_MEV = 0.51099895
ELECTRON_RADIUS_MM = 2.81794e-12
WATER_ELECTRONS_PER_MM3 = 3.3428e20

# MeV; attenuation and energy absorption in cm²/g.
_WATER = np.log([
    (0.05, 0.2269, 0.04223), (0.08, 0.1837, 0.02597), (0.1, 0.1707, 0.02546), (0.15, 0.1505, 0.02764),
    (0.2, 0.1370, 0.02967), (0.3, 0.1186, 0.03192), (0.4, 0.1061, 0.03279), (0.5, 0.09687, 0.03299),
    (0.6, 0.08956, 0.03284), (0.8, 0.07865, 0.03206), (1.0, 0.07072, 0.03103), (1.25, 0.06323, 0.02965),
    (1.5, 0.05754, 0.02833), (2.0, 0.04942, 0.02608), (3.0, 0.03969, 0.02281), (4.0, 0.03403, 0.02066),
    (5.0, 0.03031, 0.01915), (6.0, 0.02770, 0.01806), (8.0, 0.02429, 0.01658), (10.0, 0.02219, 0.01566),
    (15.0, 0.01941, 0.01441), (20.0, 0.01813, 0.01382),
])  # fmt: skip


def attenuation_per_mm(energies_mev: ArrayLike) -> FloatArray:
    return np.exp(np.interp(np.log(energies_mev), _WATER[:, 0], _WATER[:, 1])) / 10


def absorption_per_mm(energies_mev: ArrayLike) -> FloatArray:
    return np.exp(np.interp(np.log(energies_mev), _WATER[:, 0], _WATER[:, 2])) / 10


def compton_per_mm(energies_mev: Any) -> FloatArray:
    """Klein and Nishina's total cross-section."""
    k = energies_mev / ELECTRON_MEV
    log = np.log(1 + 2 * k)
    bracket = (1 + k) / k**2 * (2 * (1 + k) / (1 + 2 * k) - log / k) + log / (2 * k) - (1 + 3 * k) / (1 + 2 * k) ** 2
    return 2 * math.pi * ELECTRON_RADIUS_MM**2 * WATER_ELECTRONS_PER_MM3 * bracket


def pair_per_mm(energies_mev: FloatArray) -> FloatArray:
    rest = np.maximum(attenuation_per_mm(energies_mev) - compton_per_mm(energies_mev), 0)
    return np.where(energies_mev > 1.25, rest, 0)
