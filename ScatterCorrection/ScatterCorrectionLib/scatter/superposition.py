"""Scatter as a sum of kernels, one for each ray, from the physics of water near 60 keV.

A ray of line integral p scatters primary × p photons in all. The Rayleigh ones leave within a few degrees, and the
Compton ones widely, with more added by multiple scatter the thicker the patient is. Both spread in proportion to the
gap between the patient and the detector.
"""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scatter.coarse import LEAST_SIGNAL, CoarseScan

KERNEL_SHAPE = (32, 32)
RAYLEIGH_SHARE, RAYLEIGH_SPREAD_RAD = 0.045, 0.08
"""Of all interactions, the two thirds of the coherent 7% that form water's forward peak, round 4°."""
COMPTON_PER_SR = 0.13
"""Straight ahead: the electron's radius squared × water's electrons per gram ÷ its mass attenuation coefficient."""
COMPTON_SPREAD_RAD = 0.42
"""A Gaussian like Klein and Nishina's (1 + cos²) / 2, times cos³ for a flat detector and the longer way out."""
BUILD_UP = 0.25
"""Multiple scatter multiplies the Compton part by exp(BUILD_UP × p): 2.7 behind 20 cm of water."""
DEPTH_STEP_MM = 80.0
"""Kernels are made for matter this far before and behind the isocentre, and blended for each ray's own depth."""
ITERATIONS = 6


def scatter_of_primary(
    primary: FloatArray, air: FloatArray, geometry: Geometry, depths_mm: FloatArray, narrowness: float = 1.0
) -> FloatArray:
    """`depths_mm` is how far beyond the isocentre each ray's matter lies. `narrowness` scales the Rayleigh part."""
    line_integrals = np.maximum(np.log(air / np.maximum(primary, LEAST_SIGNAL)), 0)
    scattered = primary * line_integrals
    built_up = scattered * np.exp(BUILD_UP * line_integrals)
    gap_mm = float(np.median(geometry.source_detector_mm - geometry.source_axis_mm))
    step_mm = min(DEPTH_STEP_MM, gap_mm / 3)
    behind = np.clip(depths_mm / (2 * step_mm) + 0.5, -0.25, 1.25)
    compton_share = COMPTON_PER_SR * 2 * np.pi * COMPTON_SPREAD_RAD**2
    scatter = np.zeros_like(primary)
    for share, its_gap_mm in ((behind, gap_mm - step_mm), (1 - behind, gap_mm + step_mm)):
        scatter += narrowness * RAYLEIGH_SHARE * _spread(share * scattered, geometry, RAYLEIGH_SPREAD_RAD * its_gap_mm)
        scatter += compton_share * _spread(share * built_up, geometry, COMPTON_SPREAD_RAD * its_gap_mm)
    return np.maximum(scatter, LEAST_SIGNAL)


def scatter_in(scan: CoarseScan, depths_mm: FloatArray, strength: float = 1.0) -> FloatArray:
    """The scatter that, with the primary that causes it, adds up to the signal."""
    primary = scan.signal
    for _ in range(ITERATIONS):
        scatter = strength * scatter_of_primary(primary, scan.air, scan.geometry, depths_mm)
        # Unlike a subtraction, this step never leaves a negative primary.
        primary = scan.signal * primary / (primary + scatter)
    return scatter


def gaussian_matrix(count: int, sigma_pixels: float) -> FloatArray:
    """Its rows sum to less than 1 by what falls beyond the ends."""
    steps = np.arange(count)
    reach = np.arange(-np.ceil(4 * sigma_pixels), np.ceil(4 * sigma_pixels) + 1)
    weights = np.exp(-0.5 * np.minimum(((steps[:, None] - steps) / sigma_pixels) ** 2, 60))
    return (weights / np.exp(-0.5 * (reach / sigma_pixels) ** 2).sum()).astype(np.float32)


def _spread(frames: FloatArray, geometry: Geometry, sigma_mm: float) -> FloatArray:
    rows = gaussian_matrix(geometry.shape[0], sigma_mm / geometry.pixel_mm[1])
    return rows @ frames @ gaussian_matrix(geometry.shape[1], sigma_mm / geometry.pixel_mm[0])
