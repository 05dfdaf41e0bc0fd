"""The misfit between a volume and some frames of a scan, filtered so that a few steps of descent remove it.

Views overlap in a volume's coarse detail and not in its fine detail. Dividing by their number at each spatial
frequency gives the ramp filter where they are dense and a flat one where they are sparse or come in bunches, as
those of one breathing phase do. Arrays are in the projector's own layout.
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import coverage_of, redundancy_weights
from ScatterCorrectionLib.reconstruction.projectors import Projector
from ScatterCorrectionLib.scan import FRAMES_PER_BLOCK, Scan

BODY_WIDTH_MM = 400.0
DIRECTIONS = 720


class Level:
    """A scan binned to suit a grid, of which only the columns of voxels in `support` [y, x] hold anything."""

    def __init__(self, scan: Scan, grid: Grid, support: BoolArray, device: str) -> None:
        geometry = scan.geometry
        factor = min(grid.spacing_mm) * geometry.magnification() / max(geometry.pixel_mm)
        most = min(coverage_of(geometry).near_mm / geometry.pixel_mm[0] / 2, geometry.shape[0] / 4)
        self.scan = scan.binned(max(round(min(factor, most)), 1))
        self.grid, self.support = grid, support
        self.projector = Projector(grid, self.scan.geometry, device, support)
        self.measured = np.ascontiguousarray(self.scan.line_integrals.transpose(0, 2, 1), np.float32)
        if not np.isfinite(self.measured).all():
            raise InputError("The scan has pixels that are not numbers. Export it again.")
        self.redundancy = redundancy_weights(self.scan.geometry)


class FrameFit:
    def __init__(self, level: Level, frames: IntArray, alone: bool = True) -> None:
        """The filter suits these frames alone, or as a part of the whole scan."""
        self.projector, self.frames, self._measured = level.projector, frames, level.measured
        geometry = level.scan.geometry
        self._roots = np.sqrt(level.redundancy[frames], dtype=np.float32)[..., None]
        per_mm = (
            np.arange(geometry.shape[1]) / (2 * geometry.shape[1] * geometry.pixel_mm[0]) * geometry.magnification()
        )
        directions = np.rint(geometry.angles_rad * DIRECTIONS / (2 * np.pi)).astype(int) % DIRECTIONS
        overlaps = _overlaps(np.bincount(directions[frames] if alone else directions, minlength=DIRECTIONS), per_mm)
        self._filters = (1 / overlaps[directions[frames]]).astype(np.float32)[..., None]

    def projected(self, volume: FloatArray) -> FloatArray:
        with progress.unreported():
            return self.projector.forward(volume, self.frames)

    def residual(self, volume: FloatArray) -> FloatArray:
        return self._measured[self.frames] - self.projected(volume)

    def filtered(self, projections: FloatArray) -> FloatArray:
        """Symmetric and positive. The cosine transform mirrors a frame at its sides, so truncation makes no edge."""
        result = np.empty_like(projections)

        def fill(first: int) -> None:
            block = slice(first, first + FRAMES_PER_BLOCK)
            spectra = fft.dct(projections[block] * self._roots[block], axis=1, overwrite_x=True)
            spectra *= self._filters[block]
            result[block] = fft.idct(spectra, axis=1, overwrite_x=True) * self._roots[block]

        list(in_threads(fill, range(0, len(projections), FRAMES_PER_BLOCK)))
        return result

    def descent(self, volume: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The change that lowers the misfit fastest, on no particular scale, and the filtered residual."""
        residual = self.filtered(self.residual(volume))
        with progress.unreported():
            return self.projector.back(residual, self.frames), residual

    def improve(self, volume: FloatArray, held: BoolArray | None = None) -> None:
        """One step, in place. The voxels in `held` stay as they are."""
        change, residual = self.descent(volume)
        if held is not None:
            change[held] = 0
        change *= best_step([self.parabola(change, residual)])
        volume += change

    def parabola(self, change: FloatArray, residual: FloatArray) -> tuple[float, float]:
        """The misfit's downward slope and its curvature along a change. The residual is that of `descent`."""
        seen = self.projected(change)
        return _dot(seen, residual), _dot(seen, self.filtered(seen))


def best_step(parabolas: Iterable[tuple[float, float]]) -> float:
    """The one multiple of all the changes that leaves the least misfit."""
    slope, curvature = map(sum, zip(*parabolas, strict=True))
    return slope / curvature if curvature > 0 else 0.0


def _overlaps(counts: IntArray, per_mm: FloatArray) -> FloatArray:
    """[direction, frequency]: the views within about 1 / (frequency × the body's width) radians of a direction."""
    apart_rad = 2 * np.pi * fft.fftfreq(DIRECTIONS)[:, None]
    likeness = np.exp(-((1.4 * apart_rad * per_mm * BODY_WIDTH_MM) ** 2))
    return np.maximum(fft.irfft(fft.rfft(counts)[:, None] * fft.rfft(likeness, axis=0), axis=0), 1)


def _dot(first: FloatArray, second: FloatArray) -> float:
    return float(np.einsum("fcr,fcr->f", first, second).sum(dtype=float))
