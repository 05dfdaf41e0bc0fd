"""What an X-ray tube emits, and what a flat panel makes of it."""

from collections.abc import Mapping

import numpy as np
import xraylib

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.attenuation import CAESIUM_IODIDE, ENERGIES_KEV, mu_per_mm

# These three are fitted to SpekPy's tungsten anode of 14 degrees, from 70 to 140 kV.
CONTINUUM_PER_MM2_MAS = 6.0e4
ANODE_PATH_MM = 0.0085
K_LINES_PER_MM2_MAS = 6.4e5

TUNGSTEN = 74
SCINTILLATOR_MM = 0.5
"""Of solid caesium iodide, as in a layer of needles 0.6 mm thick."""
_K_LINES = (xraylib.KL2_LINE, xraylib.KL3_LINE, xraylib.KM2_LINE, xraylib.KM3_LINE, xraylib.KN2_LINE, xraylib.KN3_LINE)


def tube_spectrum(kvp: float, filters_mm: Mapping[str, float]) -> FloatArray:
    """Photons of each energy per mm² and mAs at 1 m, behind filters such as {"Al": 2.5}.

    Kramers' law, less what the anode absorbs on the way out, with tungsten's K lines.
    """
    slowing = np.maximum(1 - ENERGIES_KEV / kvp, 0)
    photons = CONTINUUM_PER_MM2_MAS * slowing * kvp / ENERGIES_KEV * np.exp(-mu_per_mm("W") * ANODE_PATH_MM * slowing)
    overvoltage = max(kvp / xraylib.EdgeEnergy(TUNGSTEN, xraylib.K_SHELL) - 1, 0)
    for line in _K_LINES:
        nearest = np.abs(ENERGIES_KEV - xraylib.LineEnergy(TUNGSTEN, line)).argmin()
        photons[nearest] += K_LINES_PER_MM2_MAS * overvoltage**1.5 * xraylib.RadRate(TUNGSTEN, line)
    return photons * np.exp(-sum(mu_per_mm(material) * mm for material, mm in filters_mm.items()))


def detected_share() -> FloatArray:
    """Of the photons of each energy that reach the panel."""
    return -np.expm1(-mu_per_mm(CAESIUM_IODIDE) * SCINTILLATOR_MM)


def detector_response_kev() -> FloatArray:
    """The mean energy that a photon of each energy leaves in the panel, which the signal is proportional to."""
    return ENERGIES_KEV * detected_share() * mu_per_mm(CAESIUM_IODIDE, "absorption") / mu_per_mm(CAESIUM_IODIDE)
