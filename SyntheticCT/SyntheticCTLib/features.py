"""What describes a voxel of an MR, at three scales: the voxel, the sub-regions around it and the whole patch.

A channel is a filtered copy of the image. A feature is a channel read at an offset, less another channel read at the
voxel itself if it is a contrast. Every filter is symmetric, so mirroring the offsets mirrors the patient.
Stored models name channels by position: add new ones at the end, and never change an old one.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import SimpleITK as sitk
from numba import njit
from scipy import ndimage

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.threads import in_threads
from SyntheticCTLib.acquisitions import share_of_acquisition
from SyntheticCTLib.enclosure import along_body, enclosed, way_out
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.tissues import Tissue, classify, tissue_hu

NO_CHANNEL = -1
SHAPE_CHANNELS = 4
CHANNELS_PER_CONTRAST = 20
CLEANED_PER_CONTRAST = 2
ENCLOSURE_CHANNELS = 3
CONTEXT_CHANNELS = 4
NOISE_LEVEL = 0.2
_SIGNAL, _MEAN_2, _MEAN_5 = 0, 1, 2


def mr_channel_count(contrasts: int) -> int:
    return SHAPE_CHANNELS + contrasts * (CHANNELS_PER_CONTRAST + CLEANED_PER_CONTRAST) + ENCLOSURE_CHANNELS


def mr_channels(mr: PreparedMr, chosen: IntArray) -> FloatArray:
    """Only the channels that the `chosen` features read are filled."""
    makers = [*_shape_channels(mr)]
    for signal in mr.contrasts:
        makers += _contrast_channels(signal, mr.spacing_zyx_mm)
    makers += [*_cleaned_channels(mr), *_enclosure_channels(mr)]
    stack = np.zeros((len(makers), *mr.body.shape), np.float32)
    needed = np.setdiff1d(chosen[:, [0, 4]], NO_CHANNEL)
    for index, channel in zip(needed, in_threads(lambda n: makers[n](), needed), strict=True):
        stack[index] = channel
        progress.report(index / len(makers))
    return stack


def context_channels(predicted_hu: FloatArray, spacing_zyx_mm: FloatArray) -> FloatArray:
    lengthwise = along_body(predicted_hu, 12, spacing_zyx_mm)
    bone_nearby = local_mean(np.maximum(predicted_hu, 0), 7, spacing_zyx_mm)
    return np.array([predicted_hu, local_mean(predicted_hu, 2, spacing_zyx_mm), bone_nearby, lengthwise])


def mr_features(contrasts: int, spacing_zyx_mm: FloatArray) -> IntArray:
    """Every candidate, as rows of channel, z, y and x offset in voxels, and the channel to subtract."""
    rows = [(channel, 0, 0, 0, NO_CHANNEL) for channel in range(mr_channel_count(contrasts))]
    for first in range(SHAPE_CHANNELS, SHAPE_CHANNELS + contrasts * CHANNELS_PER_CONTRAST, CHANNELS_PER_CONTRAST):
        rows += [(first + _SIGNAL, 0, 0, 0, first + wider) for wider in (_MEAN_2, _MEAN_5)]
        for channel, reach_mm, is_contrast in (
            (_SIGNAL, 1, False),
            (_SIGNAL, 3, False),
            (_MEAN_2, 6, True),
            (_MEAN_5, 14, True),
        ):
            less = first + channel if is_contrast else NO_CHANNEL
            rows += [(first + channel, dz, dy, dx, less) for dz, dy, dx in _offsets(reach_mm, spacing_zyx_mm)]
    return np.array(list(dict.fromkeys(rows)), np.int32)


def context_features(spacing_zyx_mm: FloatArray) -> IntArray:
    rows = [(channel, 0, 0, 0, NO_CHANNEL) for channel in range(CONTEXT_CHANNELS)]
    for channel, reach_mm in ((0, 1), (1, 6)):
        rows += [(channel, dz, dy, dx, NO_CHANNEL) for dz, dy, dx in _offsets(reach_mm, spacing_zyx_mm)]
    return np.array(rows, np.int32)


def are_sound(features: IntArray, channel_count: int) -> bool:
    """Whether the features read only channels that exist. The compiled reader checks nothing."""
    return bool(
        features.dtype == np.int32
        and features.shape[1:] == (5,)
        and (features[:, [0, 4]] >= [0, NO_CHANNEL]).all()
        and (features[:, [0, 4]] < channel_count).all()
    )


@njit(cache=True, nogil=True)
def gather(stack: FloatArray, features: IntArray, voxels: IntArray) -> FloatArray:
    """The features of voxels given as rows of z, y, x and a mirror sign for x. Edge voxels extend outwards."""
    _, slices, rows, columns = stack.shape
    values = np.empty((len(voxels), len(features)), np.float32)
    for f in range(len(features)):
        channel, dz, dy, dx, less = features[f]
        for n in range(len(voxels)):
            z, y, x, mirror = voxels[n, 0], voxels[n, 1], voxels[n, 2], voxels[n, 3]
            value = stack[
                channel,
                min(max(z + dz, 0), slices - 1),
                min(max(y + dy, 0), rows - 1),
                min(max(x + mirror * dx, 0), columns - 1),
            ]
            values[n, f] = value if less == NO_CHANNEL else value - stack[less, z, y, x]
    return values


def _offsets(reach_mm: float, spacing: FloatArray) -> list[tuple[int, ...]]:
    steps = np.diag(np.maximum(np.rint(reach_mm / spacing), 1).astype(int))
    return [tuple(offset) for offset in np.concatenate([steps, -steps]).tolist()]


def _shape_channels(mr: PreparedMr) -> Iterator[Callable[[], FloatArray]]:
    tissues = classify(mr)
    bone = (tissues == Tissue.CORTEX) | (tissues == Tissue.MARROW)
    yield lambda: _depth_mm(mr.body | mr.unscanned, mr.grid)
    yield lambda: _depth_mm(bone, mr.grid)
    yield lambda: tissue_hu(tissues)
    yield lambda: local_mean(bone.astype(np.float32), 10, mr.spacing_zyx_mm)


def _contrast_channels(signal: FloatArray, spacing: FloatArray) -> Iterator[Callable[[], FloatArray]]:
    smooth = ndimage.gaussian_filter(signal, np.array([0, 0.8, 0.8]) / spacing)

    def darkest(radius_mm: float, values: FloatArray = smooth) -> FloatArray:
        return ndimage.minimum_filter(values, morphology.window(radius_mm, spacing), mode="nearest")

    def brightest(radius_mm: float, values: FloatArray = smooth) -> FloatArray:
        return ndimage.maximum_filter(values, morphology.window(radius_mm, spacing), mode="nearest")

    def spread(radius_mm: float) -> FloatArray:
        return np.sqrt(
            np.maximum(local_mean(signal**2, radius_mm, spacing) - local_mean(signal, radius_mm, spacing) ** 2, 0)
        )

    yield lambda: signal
    yield from (functools.partial(local_mean, signal, radius_mm, spacing) for radius_mm in (2, 5, 12))
    yield lambda: smooth
    yield lambda: np.hypot(*np.gradient(smooth, *spacing[1:], axis=(1, 2)))
    yield from (functools.partial(darkest, radius_mm) for radius_mm in (2, 5, 10))
    yield from (functools.partial(brightest, radius_mm) for radius_mm in (2, 6))
    yield lambda: darkest(2, brightest(2))
    yield lambda: brightest(8, darkest(8))
    yield from (functools.partial(spread, radius_mm) for radius_mm in (2, 6))
    yield lambda: local_mean(np.clip(0.7 - smooth, 0, None), 8, spacing)
    yield lambda: ring_around(smooth, spacing)
    yield lambda: _local_binary_pattern(smooth, spacing)
    yield from (functools.partial(_cosine_coefficient, smooth, radius_mm, spacing) for radius_mm in (4, 10))


def _cleaned_channels(mr: PreparedMr) -> Iterator[Callable[[], FloatArray]]:
    yield from (functools.partial(_denoised, signal, mr.grid) for signal in mr.contrasts)
    yield from (functools.partial(share_of_acquisition, mr.contrasts, mr.names, n) for n in range(len(mr.names)))


def _enclosure_channels(mr: PreparedMr) -> Iterator[Callable[[], FloatArray]]:
    level = functools.cache(lambda: way_out(mr))
    yield level
    yield from (lambda r=radius_mm: local_mean(enclosed(mr, level()), r, mr.spacing_zyx_mm) for radius_mm in (2, 6))


def _denoised(signal: FloatArray, grid: sitk.Image) -> FloatArray:
    """Lee's filter: the local mean where the image varies no more than its noise, and the voxel itself at edges."""
    spacing = images.spacing_zyx_mm(grid)
    mean = local_mean(signal, 2, spacing)
    variance = np.maximum(local_mean(signal**2, 2, spacing) - mean**2, 0)
    return mean + (signal - mean) * variance / (variance + NOISE_LEVEL**2)


def local_mean(values: FloatArray, radius_mm: float, spacing: FloatArray) -> FloatArray:
    return ndimage.uniform_filter(values, 2 * np.rint(radius_mm / spacing).astype(int) + 1, mode="nearest")


def _depth_mm(mask: BoolArray, grid: sitk.Image) -> FloatArray:
    distance = sitk.SignedMaurerDistanceMap(images.image_like(mask, grid), True, False, True)
    return np.clip(images.values_of(distance), -40, 40)


def ring_around(smooth: FloatArray, spacing: FloatArray) -> FloatArray:
    """The brightest of the darkest values within 25 mm in each of four directions: low only inside a dark ring."""
    darkest_ways = []
    for axis in (1, 2):
        half = max(round(12.5 / spacing[axis]), 1)
        darkest_ways += [
            ndimage.minimum_filter1d(smooth, 2 * half + 1, axis, mode="nearest", origin=o) for o in (-half, half)
        ]
    return functools.reduce(np.maximum, darkest_ways)


def _local_binary_pattern(smooth: FloatArray, spacing: FloatArray) -> FloatArray:
    """How many of eight neighbours 3 mm away are brighter: the pattern's rotation-invariant form."""
    dy, dx = (max(round(3 / step), 1) for step in spacing[1:])
    padded = np.pad(smooth, ((0, 0), (dy, dy), (dx, dx)), mode="edge")
    _, rows, columns = smooth.shape
    brighter = np.zeros(smooth.shape, np.uint8)
    for y in (0, dy, 2 * dy):
        for x in (0, dx, 2 * dx):
            brighter += padded[:, y : y + rows, x : x + columns] > smooth
    return brighter.astype(np.float32)


def _cosine_coefficient(smooth: FloatArray, radius_mm: float, spacing: FloatArray) -> FloatArray:
    """The sum of the patch's DCT coefficients (2, 0) and (0, 2): its centre against its rim."""
    _, *sizes = morphology.window(radius_mm, spacing)
    total = np.zeros_like(smooth)
    for axis, size, other_size in zip((1, 2), sizes, sizes[::-1], strict=True):
        wave = np.cos(2 * np.pi * (np.arange(size) + 0.5) / size) / size
        total += ndimage.correlate1d(ndimage.uniform_filter1d(smooth, other_size, 3 - axis), wave, axis)
    return total
