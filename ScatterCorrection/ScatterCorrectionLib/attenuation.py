"""How matter attenuates X-rays, from xraylib's cross-sections."""

import functools

import numpy as np
import xraylib

from DoseReadyLib.arrays import FloatArray

ENERGIES_KEV = np.arange(10.0, 151.0)
"""Every table of energy is on these."""
WATER = "Water, Liquid"
BONE = "Bone, Cortical (ICRP)"
CAESIUM_IODIDE = "Cesium Iodide"
CT_ENERGY_KEV = 70
"""A CT's numbers are taken as attenuation at this energy, as is usual for 120 kV."""
DENSEST_SOFT_TISSUE_HU = 100
"""Up to here tissue is water of some density. Beyond it, it is that soft tissue mixed with cortical bone."""

_CROSS_SECTIONS = {
    "total": xraylib.CS_Total,
    "compton": xraylib.CS_Compt,
    "rayleigh": xraylib.CS_Rayl,
    "absorption": xraylib.CS_Energy,
}


def partial_densities(material: str) -> dict[int, float]:
    """g/cm³ by atomic number, for an element's symbol or one of NIST's compounds."""
    if len(material) <= 2:
        number = xraylib.SymbolToAtomicNumber(material)
        return {number: xraylib.ElementDensity(number)}
    compound = xraylib.GetCompoundDataNISTByName(material)
    shares = zip(compound["Elements"], compound["massFractions"], strict=True)
    return {number: share * compound["density"] for number, share in shares}


@functools.cache
def mu_per_mm(material: str, process: str = "total") -> FloatArray:
    """At each energy. The process is "total", "compton", "rayleigh", or the "absorption" of energy.

    xraylib's absorption is too low for light elements at low energies; it is meant for the scintillator.
    """
    cm2_per_g, densities = _CROSS_SECTIONS[process], partial_densities(material).items()
    mu = np.array([sum(cm2_per_g(z, energy) * density for z, density in densities) / 10 for energy in ENERGIES_KEV])
    mu.flags.writeable = False
    return mu


def bone_over_water() -> float:
    """Cortical bone's attenuation relative to water's, in a CT."""
    return float(np.interp(CT_ENERGY_KEV, ENERGIES_KEV, mu_per_mm(BONE) / mu_per_mm(WATER)))


def bone_share_per_hu() -> float:
    """The share of a voxel's volume that is cortical bone, for each HU above the densest soft tissue."""
    return 1 / (1000 * (bone_over_water() - 1) - DENSEST_SOFT_TISSUE_HU)
