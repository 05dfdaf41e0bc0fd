"""What comes of a proton's meeting an oxygen nucleus in water.

The evaluation of ICRU Report 63 (Chadwick et al.), reduced to a few points and two simple laws.
"""

import numpy as np

from DoseReadyLib.arrays import FloatArray

OXYGEN_PER_BARN_MM = 0.003343
MASS_NUMBER_POWER = 0.75
"""Another nucleus has oxygen's cross sections times (A / 16) to this power."""
SLOWEST_SECONDARY_MEV, BINDING_MEV = 10.0, 5.0
"""Secondary protons have a 1/E spectrum, from the first of these to the primary's energy less the second."""
SLOPE_MEV, SLOPE_GROWTH = 9.0, 0.06
"""Their directions follow exp(a cos θ), with a = E / (SLOPE_MEV + SLOPE_GROWTH × the primary's energy)."""
SMALLEST_ELASTIC_DEG = 5.0
"""Smaller deflections count as multiple scattering."""

_MEV = (20, 30, 40, 50, 70, 100, 150, 200, 250)
_CARRIED = (0.0, 0.28, 0.35, 0.40, 0.444, 0.49, 0.55, 0.584, 0.615)
_LOCAL = (0.566, 0.30, 0.24, 0.20, 0.168, 0.145, 0.112, 0.094, 0.082)
_ELASTIC_BARN = (3.27, 1.69, 1.08, 0.753, 0.453, 0.241, 0.112, 0.076, 0.082)
_MEAN_ELASTIC_DEG = (17.0, 18.0, 17.5, 17.1, 16.1, 14.2, 12.1, 10.3, 8.9)


def elastic_per_mm(energy_mev: FloatArray) -> FloatArray:
    """With the single Coulomb deflections that dominate below 50 MeV."""
    return OXYGEN_PER_BARN_MM * np.exp(np.interp(energy_mev, _MEV, np.log(_ELASTIC_BARN)))


def local_share(energy_mev: FloatArray) -> FloatArray:
    """Of the energy of a proton that breaks a nucleus, what alphas, recoils and slow protons leave on the spot."""
    return np.interp(energy_mev, _MEV, _LOCAL)


def secondary_count(energy_mev: FloatArray) -> FloatArray:
    """How many fast protons carry the charged share on, deuterons counted in. Neutrons and photons leave."""
    fastest_mev = np.maximum(energy_mev - BINDING_MEV, SLOWEST_SECONDARY_MEV + 1)
    mean_mev = (fastest_mev - SLOWEST_SECONDARY_MEV) / np.log(fastest_mev / SLOWEST_SECONDARY_MEV)
    return np.interp(energy_mev, _MEV, _CARRIED) * energy_mev / mean_mev


def elastic_spread(energy_mev: FloatArray) -> FloatArray:
    """The mean of an exponential law for 1 - cos θ beyond the smallest angle, which gives the mean angle."""
    mean_rad, smallest_rad = (
        np.radians(np.interp(energy_mev, _MEV, _MEAN_ELASTIC_DEG)),
        np.radians(SMALLEST_ELASTIC_DEG),
    )
    return 2 / np.pi * mean_rad**2 - 0.8 * smallest_rad**2
