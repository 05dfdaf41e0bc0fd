"""Merging pixels, by a factor of its own along each side, since some panels are read out in oblongs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import MOST_VOXELS
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners.recording import Recording


@dataclass(frozen=True)
class Binning:
    """The last rows and columns, which fill no bin, are dropped."""

    rows: int
    columns: int

    @classmethod
    def of(cls, recording: Recording, factor: int | None) -> "Binning":
        frames = recording.frames
        columns, rows = (factor or max(round(recording.finest_pixel_mm / mm), 1) for mm in recording.geometry.pixel_mm)
        shape = frames.shape[0] // rows, frames.shape[1] // columns
        if not all(shape):
            raise InputError(f'The frames of "{frames.source}" are smaller than one bin. Lower detector_binning.')
        if frames.count * shape[0] * shape[1] > MOST_VOXELS:
            raise InputError(
                f'"{frames.source}" has {frames.count} frames of {shape[1]} × {shape[0]} pixels, and the limit is '
                "1024 frames of 1024 × 1024 in all. Raise detector_binning."
            )
        return cls(rows, columns)

    def __call__(self, frame: NDArray[Any]) -> FloatArray:
        """The means, in float32."""
        height, width = frame.shape[0] // self.rows * self.rows, frame.shape[1] // self.columns * self.columns
        by_row = frame[: height : self.rows, :width].astype(np.float32)
        for first in range(1, self.rows):
            by_row += frame[first : height : self.rows, :width]
        total = sum((by_row[:, first :: self.columns] for first in range(1, self.columns)), by_row[:, :: self.columns])
        return total / np.float32(self.rows * self.columns)

    def geometry(self, geometry: Geometry) -> Geometry:
        factors = np.array([self.columns, self.rows])
        return replace(
            geometry,
            centres_mm=geometry.centres_mm - geometry.shape[::-1] % factors * geometry.pixel_mm / 2,
            pixel_mm=(geometry.pixel_mm[0] * self.columns, geometry.pixel_mm[1] * self.rows),
            shape=(geometry.shape[0] // self.rows, geometry.shape[1] // self.columns),
        )
