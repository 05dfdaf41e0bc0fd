"""What the Radon transform of each slice says about a voxel: the rays through it trace a sinusoid in the sinogram."""

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib.arrays import BoolArray, FloatArray

ANGLES = 16
RIDGE_MM = 4.0
BAND_MM = 20.0


def ray_statistics(shadow: FloatArray, where: BoolArray, spacing_zyx_mm: FloatArray) -> FloatArray:
    """Six images: the least, mean and most over all angles, of two filtered sinograms of `shadow`.

    The first keeps bands as wide as a long bone: every ray through marrow meets cortex, so its least is high there.
    The second keeps narrow ridges: a ray that runs along a plate or a wall of bone makes its most high.
    """
    bin_mm = spacing_zyx_mm[1:].max()
    angles = np.arange(ANGLES) * np.pi / ANGLES
    steps = np.c_[np.sin(angles), np.cos(angles)] * spacing_zyx_mm[1:] / bin_mm
    bins = int(np.hypot(*shadow.shape[1:])) + 4
    paths_mm = _projected(shadow.astype(np.float32), steps, bins) * (spacing_zyx_mm[1:].prod() / bin_mm)
    paths_mm = ndimage.gaussian_filter1d(paths_mm, 0.7)
    bands = paths_mm - ndimage.grey_opening(paths_mm, (1, 1, 2 * round(BAND_MM / bin_mm) + 1))
    ridges = paths_mm - ndimage.gaussian_filter1d(paths_mm, RIDGE_MM / bin_mm)
    return np.arcsinh(
        np.concatenate([_along_sinusoids(one.astype(np.float32), steps, where) for one in (bands, ridges)])
    )


@njit(cache=True, nogil=True)
def _projected(image: FloatArray, steps: FloatArray, bins: int) -> FloatArray:
    slices, rows, columns = image.shape
    sinograms = np.zeros((slices, len(steps), bins), np.float32)
    for z, y, x in np.ndindex(slices, rows, columns):
        if image[z, y, x] > 0:
            for angle in range(len(steps)):
                at = bins / 2 + (y - rows / 2) * steps[angle, 0] + (x - columns / 2) * steps[angle, 1]
                sinograms[z, angle, int(at)] += image[z, y, x] * (1 - at % 1)
                sinograms[z, angle, int(at) + 1] += image[z, y, x] * (at % 1)
    return sinograms


@njit(cache=True, nogil=True)
def _along_sinusoids(sinograms: FloatArray, steps: FloatArray, where: BoolArray) -> FloatArray:
    slices, rows, columns = where.shape
    found = np.zeros((3, slices, rows, columns), np.float32)
    for z, y, x in np.ndindex(slices, rows, columns):
        if where[z, y, x]:
            least, total, most = np.inf, 0.0, -np.inf
            for angle in range(len(steps)):
                at = sinograms.shape[2] / 2 + (y - rows / 2) * steps[angle, 0] + (x - columns / 2) * steps[angle, 1]
                value = sinograms[z, angle, int(at + 0.5)]
                least, total, most = min(least, value), total + value, max(most, value)
            found[0, z, y, x], found[1, z, y, x], found[2, z, y, x] = least, total / len(steps), most
    return found
