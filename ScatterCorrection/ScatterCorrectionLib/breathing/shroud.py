"""The breathing as the projections show it.

Summed across the detector, a frame gives the mass at each height, which rotation hardly changes and breathing moves.
Side by side, the slopes of those sums are the Amsterdam shroud (Zijp et al. 2004). Aligning one frame with the next
would add up errors, so each is compared with the mean of its neighbours instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.scan import Scan

BLUR_MM = 5.0
"""Along the patient. It keeps the change that a breath makes nearly proportional to its depth."""
BASELINE_CYCLES = 0.6
PATTERN_CYCLES = 1.0
PATTERN_ROUNDS = 3
STRETCH_CYCLES = 4


@dataclass(frozen=True, eq=False)
class Shroud:
    slopes: FloatArray
    """[frame, row]."""
    row_mm: float
    """At the isocentre."""

    @classmethod
    def of(cls, scan: Scan) -> "Shroud":
        geometry = scan.geometry
        row_mm = geometry.pixel_mm[1] / geometry.magnification()
        # The taper lets anatomy enter and leave gently at the detector's sides.
        taper = np.sin(np.pi * (np.arange(geometry.shape[1], dtype=np.float32) + 0.5) / geometry.shape[1])
        sums = (scan.line_integrals @ taper).astype(float) / taper.sum()
        return cls(ndimage.gaussian_filter1d(sums, 1.5 / row_mm + 0.5, axis=1, order=1, mode="nearest"), row_mm)

    def descent_mm(self, period: float) -> FloatArray:
        """How far the moving anatomy lies towards the first row, from its mean place. `period` is in frames."""
        blurred = ndimage.gaussian_filter1d(self.slopes, BLUR_MM / self.row_mm, axis=1, mode="nearest")
        still = _over_time(blurred, BASELINE_CYCLES * period)
        moving, gradient = blurred - still, np.gradient(still, self.row_mm, axis=1)
        activity = ndimage.gaussian_filter(moving**2, (2 * period, BLUR_MM / self.row_mm))
        descent = _ratio((activity * gradient * moving).sum(axis=1), (activity * gradient**2).sum(axis=1))
        # A shift gives the sign and the scale. The true pattern of change also holds stretching and the chest wall.
        for _ in range(PATTERN_ROUNDS):
            pattern = _ratio(
                _over_time(descent[:, None] * moving, PATTERN_CYCLES * period),
                _over_time(descent**2, PATTERN_CYCLES * period)[:, None],
            )
            descent = _ratio((pattern * moving).sum(axis=1), (pattern**2).sum(axis=1))
        return descent

    def course(self, period: float) -> FloatArray:
        """As `descent_mm`, on no scale, but true even in views that hide the diaphragm, where a shift can mislead.

        It is the first principal component of each few breaths, signed to go on from the stretch before.
        """
        masses = np.cumsum(self.slopes, axis=1)
        masses -= masses.mean(axis=1, keepdims=True)  # The tube's flicker changes all rows alike.
        moving = masses - _over_time(masses, BASELINE_CYCLES * period)
        frames, course = np.arange(len(moving)), np.zeros(len(moving))
        for middle in np.arange(0, len(moving) + period / 2, period / 2):
            near = np.abs(frames - middle) < STRETCH_CYCLES * period / 2
            window = np.cos(np.pi * (frames[near] - middle) / (STRETCH_CYCLES * period))
            part = np.linalg.svd(moving[near] * window[:, None], full_matrices=False)[0][:, 0] * window
            course[near] += part if part @ course[near] >= 0 else -part
        return course if course @ self.descent_mm(period) >= 0 else -course


def _over_time(values: FloatArray, sigma: float) -> FloatArray:
    return ndimage.gaussian_filter1d(values, sigma, axis=0)


def _ratio(above: FloatArray, below: FloatArray) -> FloatArray:
    return above / (below + np.finfo(float).tiny)
