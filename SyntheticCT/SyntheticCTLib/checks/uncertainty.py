"""The size of error to expect in each voxel."""

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import FloatArray
from SyntheticCTLib.methods.protocol import Prediction
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr

NOISE_HU = 25.0
"""A planning CT's noise, and how soft tissue differs between patients, neither of which a method can predict."""
SHIFT_VOXELS = 1.0
"""How far a border is typically out of place."""
DENSITY_SHARE = 0.05
"""How much bone and lung differ between patients."""
UNEXPLAINED_DARK_HU = 1000.0
"""The step from soft tissue to cortex or gas, either of which a dark voxel may be."""
FAT_HU = -100.0


def uncertainty_of(prediction: Prediction, mr: PreparedMr) -> FloatArray:
    """The method's own, or else the general one. 0 far from the body and where there is no data."""
    own = prediction.uncertainty_hu
    expected = general_uncertainty(prediction.hu, mr) if own is None else own
    return np.where(morphology.grown(mr.body, (0, 2, 2)) & ~mr.unscanned, expected, 0).astype(np.float32)


def general_uncertainty(hu: FloatArray, mr: PreparedMr) -> FloatArray:
    """Independent errors add in squares: noise, misplaced borders, unknown densities, and signal that is not explained.

    It sees only the result and the input, so it cannot show a bone that both hide.
    """
    spacing, variance = mr.spacing_zyx_mm, np.zeros(hu.shape, np.float32)
    for plane, values, signal, body in zip(variance, hu, mr.anatomy, mr.body, strict=True):
        slope = ndimage.gaussian_gradient_magnitude(values, 1.0)
        plane += NOISE_HU**2 + (SHIFT_VOXELS * slope) ** 2 + body * (DENSITY_SHARE * values) ** 2
        if not mr.is_cone_beam:
            smooth = ndimage.gaussian_filter(signal, 0.7 / spacing[1:])
            dark = np.clip(1 - smooth / (0.8 * DARKER_TISSUE), 0, 1) * np.clip(1 - np.abs(values) / 1500, 0, 1)
            bright = np.clip((smooth - DARKER_TISSUE) / (BRIGHTER_TISSUE - DARKER_TISSUE), 0, 1)
            plane += body * ((UNEXPLAINED_DARK_HU * dark) ** 2 + (bright * np.clip(values - FAT_HU, 0, -FAT_HU)) ** 2)
    return np.sqrt(variance)
