"""How alike two images are in their fine structure, with faint and strong contrasts weighing the same."""

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray
from ScatterCorrectionLib.virtual.volumes import Volume

DETAIL_MM, DETAIL_HU = 5.0, 50.0


def detail_correlation(first: Volume, second: Volume, region: BoolArray) -> float:
    one, other = (_detail(volume)[region].astype(float) for volume in (first, second))
    return float(one @ other / np.sqrt((one @ one) * (other @ other) + 1e-9))


def _detail(volume: Volume) -> FloatArray:
    return np.tanh((volume.values - volume.blurred(max(DETAIL_MM, volume.grid.spacing_mm[0])).values) / DETAIL_HU)
