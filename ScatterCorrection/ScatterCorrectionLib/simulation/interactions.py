"""Tables of how photons scatter in water and in bone, with bound electrons and independent atoms."""

import functools
from typing import NamedTuple

import numpy as np
import xraylib
from scipy.integrate import cumulative_trapezoid

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.attenuation import BONE, ENERGIES_KEV, WATER, mu_per_mm, partial_densities

ELECTRON_KEV = xraylib.MEC2
COMPTON, RAYLEIGH = 0, 1
QUANTILES = 512
HALF_ANGLE_SINES = np.linspace(0, 1, 513)
"""Steps in sin(θ/2) are even in momentum transfer, and so resolve the forward peak."""


class Interactions(NamedTuple):
    """The materials are water and cortical bone; the kinds are Compton and Rayleigh. The rest is absorbed."""

    mu_per_mm: FloatArray
    """[energy, material]."""
    chances: FloatArray
    """[energy, material, kind], given an interaction."""
    compton_per_sr: FloatArray
    """[energy, material, half-angle sine]: the density of directions, given a Compton interaction."""
    cosines: FloatArray
    """[energy, material, kind, quantile] of the scattering angle."""


@functools.cache
def interactions() -> Interactions:
    materials, cosines = (WATER, BONE), 1 - 2 * HALF_ANGLE_SINES**2
    totals = np.stack([mu_per_mm(material) for material in materials], axis=1)
    partial = np.array([[mu_per_mm(material, kind) for kind in ("compton", "rayleigh")] for material in materials])
    per_sr = np.stack([_angular_shapes(material) for material in materials], axis=1)
    cumulative = 2 * np.pi * cumulative_trapezoid(per_sr, -cosines, initial=0)
    quantiles = np.apply_along_axis(
        lambda running: np.interp(np.linspace(0, running[-1], QUANTILES + 1), running, cosines), -1, cumulative
    )
    tables = totals, partial.transpose(2, 0, 1) / totals[..., None], (per_sr / cumulative[..., -1:])[:, :, COMPTON]
    return Interactions(*(np.ascontiguousarray(table, np.float32) for table in (*tables, quantiles)))


def _angular_shapes(material: str) -> FloatArray:
    """[energy, kind, angle]: Klein–Nishina times the scattering function, and Thomson times the form factor squared."""
    per_angstrom = np.geomspace(0.002, 13, 300)
    incoherent, coherent = np.zeros((2, len(per_angstrom)))
    for number, density in partial_densities(material).items():
        atoms = density / xraylib.AtomicWeight(number)
        incoherent += atoms * np.array([xraylib.SF_Compt(number, q) for q in per_angstrom])
        coherent += atoms * np.array([xraylib.FF_Rayl(number, q) for q in per_angstrom]) ** 2
    transfer = np.outer(ENERGIES_KEV / xraylib.KEV2ANGST, HALF_ANGLE_SINES)
    cosines = 1 - 2 * HALF_ANGLE_SINES**2
    kept = 1 / (1 + np.outer(ENERGIES_KEV / ELECTRON_KEV, 1 - cosines))
    compton = kept**2 * (kept + 1 / kept - 1 + cosines**2) * np.interp(transfer, per_angstrom, incoherent)
    return np.stack([compton, (1 + cosines**2) * np.interp(transfer, per_angstrom, coherent)], axis=1)
