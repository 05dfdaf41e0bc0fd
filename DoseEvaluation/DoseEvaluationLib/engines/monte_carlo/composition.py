"""How a material differs from water that slows protons as much."""

import functools
from collections.abc import Mapping

import numpy as np

from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.monte_carlo.nuclear_data import MASS_NUMBER_POWER
from DoseEvaluationLib.engines.tissues import TISSUES, WATER, Tissue
from DoseReadyLib.arrays import FloatArray


def relative_rates(mass_fractions: Mapping[str, float], mean_excitation_ev: float) -> FloatArray:
    """Of multiple scattering, of meeting a nucleus heavier than hydrogen, and of meeting hydrogen."""
    stopping = Tissue("", dict(mass_fractions), mean_excitation_ev).mass_stopping_ratio()
    return _per_mass(mass_fractions) / _per_mass(WATER.mass_fractions) / stopping


@functools.cache
def tissue_rates() -> FloatArray:
    return np.array([relative_rates(one.mass_fractions, one.mean_excitation_ev) for one in TISSUES], np.float32)


def _per_mass(mass_fractions: Mapping[str, float]) -> FloatArray:
    elements = [ELEMENTS[symbol] for symbol in mass_fractions]
    z, a, scattering = np.array([(one.atomic_number, one.atomic_mass, one.scattering_per_mass) for one in elements]).T
    return np.array([scattering, (z > 1) * a**MASS_NUMBER_POWER / a, (z == 1) / a]) @ list(mass_fractions.values())
