"""A cone-beam CT brought to the HU of a CT that lies on it, by a smooth gain and offset."""

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.volumes import Volume

WINDOWS_MM = (50.0, 25.0, 15.0, 10.0, 10.0, 10.0)
"""Each fit starts from a wider one, so that an effusion or a gas pocket is an outlier before it can be fitted."""
OUTLIER_HU = 300.0
LEAST_CONTRAST_HU = 200.0
BELOW_AIR_HU = -1300.0
"""In a window with less contrast than that, shading is taken to scale the distance from this value."""
GAIN_RANGE = (0.3, 2.0)
LIGHT_HU, SOFT_HU = -700.0, 200.0
LEAST_SHARE = 0.01
DENSEST_HU = 1500.0


def levelled(image: Volume, guide: Volume, seen: BoolArray) -> Volume:
    """The grid's sizes must be multiples of 4."""
    inside = image.with_values(seen).halved()
    day, hu = image.halved().values, guide.halved().values
    gain, offset = overall_levels(day[inside.values == 1], hu[inside.values == 1])
    day, fitted = (day - offset) / gain, hu

    def local_sums(values: FloatArray, window_mm: float) -> FloatArray:
        return inside.with_values(values).halved().blurred(window_mm).values

    nodes = inside.halved()
    gains, offsets = np.ones_like(nodes.values), np.zeros_like(nodes.values)
    for window_mm in WINDOWS_MM:
        weights = (inside.values == 1) / (1 + ((day - fitted) / OUTLIER_HU) ** 2) ** 2
        total = local_sums(weights, window_mm)
        mean_hu, mean_day, squares, products = (
            local_sums(weights * part, window_mm) / np.maximum(total, 1e-9) for part in (hu, day, hu * hu, hu * day)
        )
        ratios = (mean_day - BELOW_AIR_HU) / (mean_hu - BELOW_AIR_HU)
        doubt = LEAST_CONTRAST_HU**2
        slopes = (products - mean_hu * mean_day + doubt * ratios) / (squares - mean_hu**2 + doubt)
        gains = np.where(total > 1e-9, np.clip(slopes, *GAIN_RANGE), gains)
        offsets = np.where(total > 1e-9, mean_day - gains * mean_hu, offsets)
        local_gain, local_offset = (fields.warped(nodes.with_values(v), inside.grid).values for v in (gains, offsets))
        fitted = local_gain * hu + local_offset
    local_gain, local_offset = (fields.warped(nodes.with_values(v), image.grid).values for v in (gains, offsets))
    return image.with_values(np.clip(((image.values - offset) / gain - local_offset) / local_gain, AIR_HU, DENSEST_HU))


def overall_levels(day: FloatArray, hu: FloatArray) -> tuple[float, float]:
    """The gain and offset from HU to the day's values, by the medians of soft tissue and of air or lung."""
    light, soft = hu < LIGHT_HU, np.abs(hu) < SOFT_HU
    if not soft.any():
        return 1.0, 0.0
    soft_day, soft_hu, gain = float(np.median(day[soft])), float(np.median(hu[soft])), 1.0
    if light.mean() > LEAST_SHARE and soft_day > np.median(day[light]):
        gain = (soft_day - float(np.median(day[light]))) / (soft_hu - float(np.median(hu[light])))
    return gain, soft_day - gain * soft_hu
