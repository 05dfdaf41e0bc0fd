"""Weighted smoothing over the detector and over neighbouring angles."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scatter.coarse import resized
from ScatterCorrectionLib.scatter.superposition import gaussian_matrix

NODES = 16
"""A side. The result is found at these and interpolated."""
ANGLE_SIGMA_DEG = 3.0
FALLBACKS = ((3.0, 1e-2), (30.0, 1e-5))
"""Wider Gaussians and their shares, which take over where no pixel near by has any weight."""


class Smoother:
    def __init__(self, geometry: Geometry, sigma_mm: float) -> None:
        self._shape = geometry.shape
        # Frames are gathered at fixed angles and handed back, so the work grows only as their number.
        apart_deg = (np.degrees(geometry.angles_rad)[:, None] - np.arange(0, 360, ANGLE_SIGMA_DEG) + 180) % 360 - 180
        self._angles = np.exp(-np.minimum((apart_deg / ANGLE_SIGMA_DEG) ** 2, 20)).astype(np.float32)
        row_mm, column_mm = np.multiply(geometry.shape, geometry.pixel_mm[::-1]) / NODES
        self._gaussians = [
            (
                share,
                gaussian_matrix(NODES, wider * sigma_mm / row_mm),
                gaussian_matrix(NODES, wider * sigma_mm / column_mm),
            )
            for wider, share in ((1.0, 1.0), *FALLBACKS)
        ]

    def __call__(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        return resized(self._sums(values * weights) / self._sums(weights), self._shape)

    def _sums(self, frames: FloatArray) -> FloatArray:
        nodes = np.tensordot(self._angles.T, resized(frames, (NODES, NODES)), 1)
        smoothed = np.add.reduce([share * (rows @ nodes @ columns) for share, rows, columns in self._gaussians])
        return np.tensordot(self._angles, smoothed, 1)
