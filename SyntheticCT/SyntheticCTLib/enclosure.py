"""How far a voxel is walled in by dark tissue, which is what tells marrow from fat."""

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from SyntheticCTLib.preparation import PreparedMr


def along_body(values: FloatArray | BoolArray, reach_mm: float, spacing: FloatArray) -> FloatArray:
    slices = 2 * round(reach_mm / spacing[0]) + 1
    return ndimage.uniform_filter1d(values.astype(np.float32), slices, axis=0, mode="nearest")


def way_out(mr: PreparedMr) -> FloatArray:
    """The darkest point on the brightest path to the skin within the slice: low in bone and in all that it encloses."""
    inner = morphology.eroded(mr.body | mr.unscanned, 4.0, mr.spacing_zyx_mm)
    inner[:, [0, -1]] = inner[:, :, [0, -1]] = False
    passable = np.where(inner, np.minimum(mr.anatomy, 2), 2).astype(np.float32)
    return along_body(_flooded(np.where(inner, 0, passable), passable), 4.0, mr.spacing_zyx_mm)


def enclosed(mr: PreparedMr, way_out_level: FloatArray) -> FloatArray:
    """Bright tissue behind a dark wall, as marrow is."""
    return along_body(
        np.clip(mr.anatomy - 1.2, 0, 1) * np.clip(2.5 - 2.5 * way_out_level, 0, 1), 12.0, mr.spacing_zyx_mm
    )


@njit(cache=True, nogil=True)
def _flooded(levels: FloatArray, passable: FloatArray) -> FloatArray:
    """Reconstruction by dilation. A few sweeps suffice, where scikit-image would sort every voxel."""
    for z in range(len(levels)):
        for sweep in range(8):
            way = 1 - 2 * (sweep % 2)
            level, limit = levels[z, ::way, ::way], passable[z, ::way, ::way]
            for y in range(1, level.shape[0]):
                for x in range(1, level.shape[1]):
                    level[y, x] = min(max(level[y, x], level[y - 1, x], level[y, x - 1]), limit[y, x])
    return levels
