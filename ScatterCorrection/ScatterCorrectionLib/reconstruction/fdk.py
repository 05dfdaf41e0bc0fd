"""Filtered back projection for a circular orbit (Feldkamp, Davis and Kress, 1984)."""

import functools
import math
from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import (
    coverage_of,
    default_grid,
    field_of_view,
    field_radius_mm,
    redundancy_weights,
    weights_at,
)
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.projectors import Projector, from_native, secants
from ScatterCorrectionLib.reconstruction.truncation import continuation
from ScatterCorrectionLib.scan import Scan, square_means

__all__ = ["default_grid", "fdk", "field_of_view", "redundancy_weights"]

PIXELS_PER_VOXEL = 1.5
"""The detector is binned as far as leaves this many."""
DEFAULTS = FdkSettings()


def fdk(scan: Scan, grid: Grid, settings: FdkSettings = DEFAULTS) -> FloatArray:
    """Attenuation per mm [z, y, x], as the mean over each voxel. It is 0 outside the circle of the field of view."""
    x_mm, y_mm, _ = grid.axes_mm()
    support = np.hypot(x_mm, y_mm[:, None]) <= field_radius_mm(scan.geometry)
    filtered = FilteredFrames(scan, grid, settings)
    return from_native(Projector(grid, filtered.geometry, settings.fdk_device, support).smear(filtered))


class FilteredFrames:
    def __init__(self, scan: Scan, grid: Grid, settings: FdkSettings) -> None:
        self._frames, self._settings = scan.line_integrals, settings
        pixel_mm, scale = max(scan.geometry.pixel_mm), scan.geometry.magnification()
        finest_mm = min(min(grid.spacing_mm) * scale / PIXELS_PER_VOXEL, coverage_of(scan.geometry).near_mm / 4)
        self._factor = max(min(int(finest_mm / pixel_mm), scan.geometry.shape[0]), 1)
        self._binned = binned = scan.geometry.binned(self._factor)
        self._coverage = coverage = coverage_of(binned)
        self._pixel_mm = tuple(size / scale for size in binned.pixel_mm)
        reach_mm = coverage.reach_mm + max(grid.spacing_mm[:2]) * scale
        u_mm = binned.columns_mm()
        self._before = math.ceil((reach_mm + u_mm[:, 0].max()) / binned.pixel_mm[0])
        after = math.ceil((reach_mm - u_mm[:, -1].min()) / binned.pixel_mm[0])
        self.geometry = replace(
            binned,
            centres_mm=binned.centres_mm + np.array([(after - self._before) * binned.pixel_mm[0] / 2, 0]),
            shape=(binned.shape[0], binned.shape[1] + self._before + after),
        )
        volume_mm3 = math.prod(grid.spacing_mm)
        self._scales = (
            coverage.steps_rad * binned.source_axis_mm / binned.source_detector_mm * binned.pixel_mm[1] / volume_mm3
        )

    def __call__(self, part: slice) -> FloatArray:
        frames = np.asarray(self._frames[part], np.float32)
        if self._factor > 1:
            frames = square_means(frames, self._factor)
        if not np.isfinite(frames).all():
            raise InputError("The scan has pixels that are not numbers.")
        geometry, coverage = self._binned.of_frames(part), self._coverage
        sides = [
            continuation(frames[..., ::sign], self._pixel_mm)[..., ::sign]
            if self._settings.extend_truncated and not (coverage.is_shifted and sign != coverage.far_sign)
            else frames[..., :0]
            for sign in (-1, 1)
        ]
        frames = np.concatenate([sides[0], frames, sides[1]], axis=2)
        shift_mm = (sides[1].shape[2] - sides[0].shape[2]) * geometry.pixel_mm[0] / 2
        geometry = replace(geometry, centres_mm=geometry.centres_mm + np.array([shift_mm, 0]), shape=frames.shape[1:])
        weights = weights_at(geometry.columns_mm(), replace(coverage, turned_rad=coverage.turned_rad[part]), geometry)
        frames *= (weights * self._scales[part, None]).astype(np.float32)[:, None]
        frames /= secants(geometry).transpose(0, 2, 1)
        first, count = sides[0].shape[2] - self._before, self.geometry.shape[1]
        length = fft.next_fast_len(2 * max(frames.shape[2] - first, first + count), real=True)
        sigmas = [self._settings.fdk_smoothing_mm / size for size in self._pixel_mm]
        result = fft.irfft(fft.rfft(frames, length) * _ramp(length, sigmas[0]), length)
        result = np.take(result, np.arange(first, first + count), axis=2, mode="wrap")
        if sigmas[1]:
            result = gaussian_filter1d(result, sigmas[1], axis=1)
        return result.transpose(0, 2, 1)


@functools.lru_cache(64)
def _ramp(length: int, sigma_pixels: float) -> FloatArray:
    offsets = np.abs(fft.fftfreq(length, 1 / length)).round()
    kernel = np.where(offsets % 2 == 1, -1 / (np.pi * np.maximum(offsets, 1)) ** 2, 0)
    kernel[0] = 0.25
    return (fft.rfft(kernel).real * np.exp(-2 * (np.pi * sigma_pixels * fft.rfftfreq(length)) ** 2)).astype(np.float32)
