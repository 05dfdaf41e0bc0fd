"""Structural similarity (Wang et al., 2004) and its multi-scale form (2003) in three dimensions, within a region."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import bounding_box
from DoseReadyLib.threads import in_threads, one_blas_thread

SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
SLAB_SLICES, BLOCK_VOXELS = 12, 32
LUMINANCE_CONSTANT, CONTRAST_CONSTANT = 0.01, 0.03


@dataclass(frozen=True, eq=False)
class Window:
    weights: FloatArray
    """Along each axis."""
    variance_factor: float = 1.0

    @property
    def radius(self) -> int:
        return len(self.weights) // 2

    def matrix(self, size: int) -> FloatArray:
        """From a line of voxels to its means. The line is mirrored at its ends."""
        sources = np.pad(np.arange(size), self.radius, "symmetric")
        matrix = np.zeros((size, size), np.float32)
        for offset, weight in enumerate(self.weights / self.weights.sum()):
            matrix[np.arange(size), sources[offset : offset + size]] += weight
        return matrix


GAUSSIAN = Window(np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2))
BOX = Window(np.ones(7), 1 / (1 - 7**-3))
"""A cube of equal weights, with the sample variance."""


@one_blas_thread()
def ssim_and_ms_ssim(first: FloatArray, second: FloatArray, region: BoolArray, window: Window) -> tuple[float, float]:
    """For images on which 0 is black and 1 the dynamic range. Each scale is averaged over the region.

    Windows are mirrored at the image's faces, so that a thin slab or a single slice has a value too.
    """
    weights: FloatArray | BoolArray = region
    without_luminance, whole = [], []
    for scale in progress.each(range(len(SCALE_WEIGHTS))):
        if scale:
            first, second, weights = in_threads(_halved, (first, second, weights))
        of_slab = partial(_slab_sums, first, second, weights, window)
        sums = np.sum(list(in_threads(of_slab, range(0, len(weights), SLAB_SLICES))), axis=0)
        without_luminance.append(float(sums[0] / sums[2]))
        whole.append(float(sums[1] / sums[2]))
    factors = np.clip([*without_luminance[:-1], whole[-1]], 0, 1) ** SCALE_WEIGHTS
    return whole[0], float(math.prod(factors))


def _slab_sums(
    first: FloatArray, second: FloatArray, weights: FloatArray | BoolArray, window: Window, start: int
) -> list[float]:
    """Weighted sums of the similarity without and with luminance, and of the weights. Slabs bound the memory."""
    own = weights[start : start + SLAB_SLICES]
    if not own.any():
        return [0.0, 0.0, 0.0]
    _, rows, columns = bounding_box(own > 0, window.radius)
    low = max(start - window.radius, 0)
    first, second = (one[low : start + SLAB_SLICES + window.radius, rows, columns] for one in (first, second))
    along_z, along_y, along_x = map(window.matrix, first.shape)

    def moments(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean, variance = (
            _in_plane(np.tensordot(along_z[start - low :][: len(own)], power, 1), along_y, along_x, window.radius)
            for power in (values, values**2)
        )
        mean *= mean
        variance -= mean
        return mean, variance

    # In sums and differences, identical images give exactly 1, and small differences survive single precision.
    (sum_squared, sum_variance), (difference_squared, difference_variance) = (
        moments(first + second),
        moments(first - second),
    )
    structure = _likeness(sum_variance, difference_variance, CONTRAST_CONSTANT**2 / window.variance_factor)
    luminance, own = _likeness(sum_squared, difference_squared, LUMINANCE_CONSTANT**2), own[:, rows, columns]
    structure *= own
    return [float(np.sum(values, dtype=float)) for values in (structure, structure * luminance, own)]


def _likeness(of_sum: FloatArray, of_difference: FloatArray, constant: float) -> FloatArray:
    return 1 - 2 * of_difference / (of_sum + of_difference + 2 * constant)


def _in_plane(values: FloatArray, along_y: FloatArray, along_x: FloatArray, radius: int) -> FloatArray:
    """Overwrites the values. Products with blocks of a band matrix are several times as quick as SciPy's filters."""
    between = np.empty_like(values)
    for matrix, source, target in (
        (along_y, values, between),
        (along_x, between.swapaxes(1, 2), values.swapaxes(1, 2)),
    ):
        for start in range(0, len(matrix), BLOCK_VOXELS):
            block, reach = (
                slice(start, start + BLOCK_VOXELS),
                slice(max(start - radius, 0), start + BLOCK_VOXELS + radius),
            )
            np.matmul(matrix[block, reach], source[:, reach], out=target[:, block])
    return values


def _halved(values: FloatArray | BoolArray) -> FloatArray:
    """Means of blocks of two along every axis; an odd last voxel stands alone."""
    for axis, size in enumerate(values.shape):
        lines = np.moveaxis(values, axis, 0)
        sums = lines[::2].astype(np.float32, order="K")
        sums[: size // 2] += lines[1::2]
        sums[size // 2 :] *= 2
        values = np.moveaxis(sums, 0, axis)
    return values / np.float32(8)
