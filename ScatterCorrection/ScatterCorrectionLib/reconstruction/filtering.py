"""FDK's work on the frames: they are widened, weighted and filtered, ready to be smeared back over a grid."""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import coverage_of, field_radius_mm, weights_at
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.overlap import borrowed_columns
from ScatterCorrectionLib.reconstruction.projectors import secants
from ScatterCorrectionLib.reconstruction.truncation import continuation
from ScatterCorrectionLib.scan import Scan

PIXELS_PER_VOXEL = 1.5
"""The detector is binned as far as leaves this many across the shadow of a voxel's shortest side."""
NARROWEST_OVERLAP_MM = 60.0
"""From the axis to the edge, on the detector."""


class FilteredFrames:
    """Gives [frame, column, row] on `geometry`: a detector that holds the shadow of the grid's field of view."""

    def __init__(self, scan: Scan, grid: Grid, settings: FdkSettings) -> None:
        scan = scan.binned(binning_for(scan.geometry, grid))
        given, coverage = scan.geometry, coverage_of(scan.geometry)
        self._scan, self._settings = scan, settings
        self._at_axis_mm = tuple(size / given.magnification() for size in given.pixel_mm)
        lacking_mm = min(NARROWEST_OVERLAP_MM, coverage.far_mm / 2) - coverage.near_mm if coverage.is_shifted else 0
        self._borrowed = max(int(lacking_mm / given.pixel_mm[0]), 0)
        self._coverage = replace(coverage, near_mm=coverage.near_mm + self._borrowed * given.pixel_mm[0])
        self._columns, self._rows = _shadow_of(grid, given, 4 * settings.fdk_smoothing_mm)
        self.geometry = _window(given, self._columns, self._rows)
        # FDK's weight is the square of the magnification, which `smear` applies along with these sizes.
        sizes = given.source_axis_mm / given.source_detector_mm * given.pixel_mm[1] / math.prod(grid.spacing_mm)
        self._scales = coverage.steps_rad * sizes

    def __call__(self, part: slice) -> FloatArray:
        rows = np.clip(self._rows, 0, self._scan.geometry.shape[0] - 1)
        frames, columns = self._widened(part, slice(rows[0], rows[-1] + 1))
        geometry = _window(self._scan.geometry.of_frames(part), columns, range(rows[0], rows[-1] + 1))
        coverage = replace(self._coverage, turned_rad=self._coverage.turned_rad[part])
        weights = weights_at(geometry.columns_mm(), coverage, geometry) * self._scales[part, None]
        frames *= weights.astype(np.float32)[:, None]
        frames /= secants(geometry).transpose(0, 2, 1)

        furthest = max(columns.stop - self._columns.start, self._columns.stop - columns.start)
        length = fft.next_fast_len(2 * furthest, real=True)
        across, along = (self._settings.fdk_smoothing_mm / size for size in self._at_axis_mm)
        spectra = fft.rfft(frames, length)
        offsets = _cone_term(spectra[..., 0].real, geometry)
        spectra *= _ramp(length, across, self._columns.start - columns.start)
        spectra[..., 0] += length * offsets
        filtered = fft.irfft(spectra, length, overwrite_x=True)[..., : len(self._columns)]
        if along:
            filtered = gaussian_filter1d(filtered, along, axis=1)
        # Beyond the cone, the outermost rows stand for a body that goes on unchanged.
        return filtered.take(rows - rows[0], axis=1).transpose(0, 2, 1)

    def _widened(self, part: slice, rows: slice) -> tuple[FloatArray, range]:
        """The frames with what lay beside them, and the numbers of their columns."""
        frames = _finite(np.asarray(self._scan.line_integrals[part, rows], np.float32))

        def beside(side: int) -> FloatArray:
            if self._coverage.is_shifted and side != self._coverage.far_sign:
                if self._borrowed:
                    return _finite(borrowed_columns(self._scan, part, side, self._borrowed)[:, rows])
            elif self._settings.extend_truncated:
                return continuation(frames[..., ::side], self._at_axis_mm)
            return frames[..., :0]

        left, right = beside(-1)[..., ::-1], beside(1)
        widened = np.concatenate([left, frames, right], axis=2, dtype=np.float32)
        return widened, range(-left.shape[2], frames.shape[2] + right.shape[2])


def binning_for(geometry: Geometry, grid: Grid) -> int:
    # Binning drops the last columns, which may be those of a narrow overlap.
    pixel_mm = min(
        min(grid.spacing_mm) * geometry.magnification() / PIXELS_PER_VOXEL, coverage_of(geometry).near_mm / 4
    )
    return max(min(int(pixel_mm / max(geometry.pixel_mm)), geometry.shape[0]), 1)


def _finite(frames: FloatArray) -> FloatArray:
    if not np.isfinite(frames).all():
        raise InputError(
            "The scan has line integrals that are infinite or not numbers, as the logarithm of a dead pixel is. "
            "Repair those pixels, or give the raw counts."
        )
    return frames


def _shadow_of(grid: Grid, geometry: Geometry, margin_mm: float) -> tuple[range, range]:
    """The columns and rows, on the detector or off it, behind the grid's voxels in the field's circle."""
    x_mm, y_mm, z_mm = grid.axes_mm()
    radius_mm = min(field_radius_mm(geometry), math.hypot(np.abs(x_mm).max(), np.abs(y_mm).max()))
    radius_mm += max(grid.spacing_mm[:2])
    axis_mm, detector_mm = geometry.source_axis_mm, geometry.source_detector_mm
    u_mm = np.outer([-1, 1], detector_mm * np.tan(np.arcsin(radius_mm / axis_mm)))
    ends_mm = z_mm[[0, -1]] + np.array([-1, 1]) * (grid.spacing_mm[2] / 2 + margin_mm)
    v_mm = np.array(
        [
            (z - geometry.source_heights_mm) * detector_mm / (axis_mm + r)
            for z in ends_mm
            for r in (-radius_mm, radius_mm)
        ]
    )

    def covering(places_mm: FloatArray, axis: int) -> range:
        count = geometry.shape[1 - axis]
        places = (places_mm - geometry.centres_mm[:, axis]) / geometry.pixel_mm[axis] + count / 2
        first, last = np.clip([places.min(), places.max()], -1.25 * count, 2.25 * count)
        return range(math.floor(first) - 1, math.ceil(last) + 1)

    return covering(u_mm, 0), covering(v_mm, 1)


def _window(geometry: Geometry, columns: range, rows: range) -> Geometry:
    """Of the same pixels, cropped or continued."""
    moved = (np.array([columns.start + columns.stop, rows.start + rows.stop]) - geometry.shape[::-1]) / 2
    return replace(
        geometry, centres_mm=geometry.centres_mm + moved * geometry.pixel_mm, shape=(len(rows), len(columns))
    )


def _cone_term(row_sums: FloatArray, geometry: Geometry) -> FloatArray:
    """[frame, row]: what a circle measures and FDK leaves out (Hu, 1996), so that values sag off the midplane."""
    if geometry.shape[0] < 2:
        return np.zeros_like(row_sums)
    slopes = np.gradient(row_sums, geometry.pixel_mm[1], axis=1)
    return (
        -slopes
        * geometry.rows_mm()
        * (geometry.pixel_mm[0] / geometry.source_detector_mm[:, None]) ** 2
        / (2 * np.pi**2)
    )


@functools.lru_cache(64)
def _ramp(length: int, sigma_pixels: float, first: int) -> NDArray[np.complex64]:
    """Made from its kernel, since |f| sampled directly would bias every value. The filtered row starts at `first`."""
    offsets = np.minimum(np.arange(length), length - np.arange(length))
    kernel = np.where(offsets % 2 == 1, -1 / (np.pi * np.maximum(offsets, 1)) ** 2, 0)
    kernel[0] = 0.25
    blur = np.exp(-2 * (np.pi * sigma_pixels * fft.rfftfreq(length)) ** 2)
    return (fft.rfft(np.roll(kernel, -first)) * blur).astype(np.complex64)
