"""Mass density, electron density and stopping power, each from any other, along a ramp of tissues and metals."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from DoseEvaluationLib.engines import tissues
from DoseReadyLib.arrays import FloatArray

Quantity = Literal["mass_density", "electron_density", "stopping_power"]
"""In g/cm³, relative to water, and relative to water for protons."""
WORDS: dict[Quantity, str] = {
    "mass_density": "mass density",
    "electron_density": "electron density",
    "stopping_power": "stopping power",
}

# Densities of ICRU 44 and 46, with CT numbers from photon attenuation at 70 keV (about 120 kV). Lung keeps its
# composition from fully inflated to the density at which fat takes over.
_SCANNED = (
    (-1000, tissues.AIR, 0.0012),
    (-200, tissues.LUNG, 0.806),
    (-76, tissues.ADIPOSE, 0.95),
    (0, tissues.WATER, 1.0),
    (43, tissues.SOFT_TISSUE, 1.05),
    (1559, tissues.CORTICAL_BONE, 1.92),
)
_METALS = (tissues.TITANIUM, tissues.STEEL, tissues.GOLD)
_RAMP = (
    (tissues.AIR, 0.0),
    *((tissue, density) for _, tissue, density in _SCANNED),
    *((metal, metal.density_g_cm3 or 0.0) for metal in _METALS),
)
_NODES: dict[Quantity, FloatArray] = {
    "mass_density": np.array([density for _, density in _RAMP]),
    "electron_density": np.array([density * tissue.electrons_per_mass for tissue, density in _RAMP]),
    "stopping_power": np.array([density * tissue.mass_stopping_ratio() for tissue, density in _RAMP]),
}
GENERIC_HU = tuple(float(hu) for hu, _, _ in _SCANNED)
GENERIC_DENSITIES = tuple(density for _, _, density in _SCANNED)

_LIGHTEST_METAL_G_CM3 = 3.5
_FIRST_DENSITIES = np.array(
    [
        *np.interp([hu for hu, _ in tissues.CT_TISSUES[1:]], GENERIC_HU, GENERIC_DENSITIES),
        _LIGHTEST_METAL_G_CM3,
        *(_NODES["mass_density"][-3:-1] + _NODES["mass_density"][-2:]) / 2,
    ]
)
_INDICES = np.array([*range(len(tissues.CT_TISSUES)), *map(tissues.TISSUES.index, _METALS)], np.uint8)


def continued_line(x: ArrayLike, xs: ArrayLike, ys: ArrayLike) -> FloatArray:
    """Linear between the points. The last segment goes on upwards, so that dense bone is never clipped."""
    xs, ys = np.asarray(xs), np.asarray(ys)
    slope = max((ys[-1] - ys[-2]) / (xs[-1] - xs[-2]), 0)
    return np.interp(np.asarray(x), np.append(xs, xs[-1] + 1e6), np.append(ys, ys[-1] + 1e6 * slope))


def converted(values: ArrayLike, given: Quantity, wanted: Quantity) -> FloatArray:
    """For tissue of that density, whatever CT number a scanner gives it."""
    return np.asarray(values) if given == wanted else continued_line(values, _NODES[given], _NODES[wanted])


def tissue_indices(mass_density: ArrayLike) -> NDArray[np.uint8]:
    """Into `TISSUES`."""
    return _INDICES[np.searchsorted(_FIRST_DENSITIES, np.asarray(mass_density), side="right")]
