"""What lay beside the detector, for a body that is wider than its view."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.scan import WATER_MU_PER_MM

FITTED_MM = 12.0
"""The width of the edge that gives the slope, and the height over which the slope is averaged."""
LONGEST_MM = 200.0
CURVATURE_PER_MM2 = 2 * WATER_MU_PER_MM**2
"""Of the squared shadow. A round cylinder of water has twice this, and ends too soon for a wide body on a couch."""


def continuation(outwards: FloatArray, pixel_mm: tuple[float, ...]) -> FloatArray:
    """The columns that follow the last of [frame, row, column], as far as any of them is above zero.

    Each row goes on as the shadow of an elliptic cylinder with its value and slope at the edge, after Hsieh et al.
    (2004). The square of such a shadow is a parabola. Pixel sizes are those at the isocentre.
    """
    count = min(max(round(FITTED_MM / pixel_mm[0]), 2), outwards.shape[2])
    curvature = CURVATURE_PER_MM2
    inside_mm = np.arange(1 - count, 1, dtype=np.float32) * pixel_mm[0]
    squares = np.maximum(outwards[..., -count:], 0) ** 2
    centred_mm = inside_mm - inside_mm.mean()
    slopes = ((squares + curvature * inside_mm**2) * (centred_mm / np.square(centred_mm).sum())).sum(axis=2)
    slopes = np.minimum(uniform_filter1d(slopes, max(round(FITTED_MM / pixel_mm[1]), 1), axis=1), 0)
    edges = squares[..., -1]
    # A shadow too deep for the longest continuation, as behind metal, falls more steeply instead of being cut off.
    slopes = np.minimum(slopes, curvature * LONGEST_MM - edges / LONGEST_MM)
    reach_mm = ((slopes + np.sqrt(slopes**2 + 4 * curvature * edges)) / (2 * curvature)).max()
    beyond_mm = np.arange(1, reach_mm / pixel_mm[0], dtype=np.float32) * pixel_mm[0]
    beyond = (slopes[..., None] - curvature * beyond_mm) * beyond_mm + edges[..., None]
    return np.sqrt(np.maximum(beyond, 0, out=beyond), out=beyond)
