"""Protons in water: slowing down, straggling and multiple scattering."""

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray

PROTON_MEV = 938.272
ELECTRON_MEV = 0.510999
MEAN_EXCITATION_MEV = 75e-6  # ICRU 49
WATER_ELECTRONS_PER_NUCLEON = 0.55509
BETHE_MEV_PER_MM = 0.0307075 * WATER_ELECTRONS_PER_NUCLEON  # 4π N_A r_e² m c² times water's Z/A and density
SCATTERING_LENGTH_MM = 468.8


def running_integral(values: FloatArray, positions: FloatArray) -> FloatArray:
    return np.concatenate([[0.0], np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(positions))])


def stopping_number(energy_mev: ArrayLike, mean_excitation_mev: float) -> FloatArray:
    """The part of Bethe's formula that depends on the energy."""
    gamma = 1 + np.asarray(energy_mev) / PROTON_MEV
    beta_squared = 1 - gamma**-2
    return np.log(2 * ELECTRON_MEV * beta_squared * gamma**2 / mean_excitation_mev) / beta_squared - 1


def stopping_power_mev_per_mm(energy_mev: ArrayLike) -> FloatArray:
    """Bethe's formula. Shell and density corrections would change a clinical range by about 0.1%."""
    return BETHE_MEV_PER_MM * stopping_number(energy_mev, MEAN_EXCITATION_MEV)


_ENERGIES_MEV = np.geomspace(0.3, 400, 3000)
_STOPPING = stopping_power_mev_per_mm(_ENERGIES_MEV)
_RANGES_MM = running_integral(1 / _STOPPING, _ENERGIES_MEV)
_GAMMA = 1 + _ENERGIES_MEV / PROTON_MEV
_BOHR_MEV2_PER_MM = BETHE_MEV_PER_MM * ELECTRON_MEV * (_GAMMA**2 + 1) / 2
_STRAGGLING_MM2 = running_integral(_BOHR_MEV2_PER_MM / _STOPPING**3, _ENERGIES_MEV)


def range_mm(energy_mev: ArrayLike) -> FloatArray:
    """The mean range, which is where a Bragg curve falls to 80% of its peak."""
    return np.interp(np.asarray(energy_mev), _ENERGIES_MEV, _RANGES_MM)


def energy_mev(residual_range_mm: ArrayLike) -> FloatArray:
    return np.interp(np.asarray(residual_range_mm), _RANGES_MM, _ENERGIES_MEV, left=0.0)


def straggling_mm(initial_mev: float) -> float:
    """The standard deviation of the range, by Bohr's theory with its relativistic factor."""
    return float(np.sqrt(np.interp(initial_mev, _ENERGIES_MEV, _STRAGGLING_MM2)))


def scattering_power_per_mm(energies_mev: FloatArray, initial_mev: float) -> FloatArray:
    """The growth of the projected angle's variance: Gottschalk's differential Molière formula (arXiv:0908.1413)."""
    pv, initial_pv = (e * (e + 2 * PROTON_MEV) / (e + PROTON_MEV) for e in (np.maximum(energies_mev, 3), initial_mev))
    slowing, speed = np.log10(np.maximum(1 - (pv / initial_pv) ** 2, 1e-3)), np.log10(pv)
    factor = 0.5244 + 0.1975 * slowing + 0.2320 * speed - 0.0098 * speed * slowing
    return factor * (15.0 / pv) ** 2 / SCATTERING_LENGTH_MM


# The three cross sections of water are Fippel and Soukup's fits (Med Phys 31, 2263) to evaluated nuclear data.
def nonelastic_per_mm(energy_mev: FloatArray) -> FloatArray:
    """Reactions that break up an oxygen nucleus."""
    mev = np.maximum(energy_mev, 7)
    return (energy_mev > 7) * 1e-4 * (1.64 * (mev - 7.9) * np.exp(7.85 / mev - 0.064 * mev) + 9.86)


def hydrogen_elastic_per_mm(energy_mev: FloatArray) -> FloatArray:
    mev = np.maximum(energy_mev, 10)
    return (energy_mev > 10) * 0.1 * (0.315 * mev**-1.126 + 3.78e-6 * mev)


def oxygen_elastic_per_mm(energy_mev: FloatArray) -> FloatArray:
    mev = np.clip(energy_mev, 50, 250)
    return (energy_mev > 50) * 0.1 * (1.88 / mev + 4e-5 * mev - 0.01475)
