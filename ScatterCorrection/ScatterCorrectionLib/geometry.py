"""Where the source, the detector and the voxels are.

The scanner's frame has its origin at the isocentre and the axes of a patient who lies head first supine: x to the right
as seen from the foot of the couch, y down, and z towards the gantry, along the axis of rotation.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Geometry:
    """An upright flat detector that faces the axis. Readers resample a tilted one on to such a detector.

    At angle a the source is at (R sin a, −R cos a, height). Columns count along u = (cos a, sin a, 0) and rows along
    v = z, both from the foot of the perpendicular from the source. The arrays have one entry for each frame.
    """

    angles_rad: FloatArray
    """Of the X-ray source, as IEC 61217 counts a gantry: 0 is above the couch."""
    source_axis_mm: FloatArray
    source_detector_mm: FloatArray
    source_heights_mm: FloatArray
    centres_mm: FloatArray
    """[frame, (u, v)] of the middle of the detector: its shift and its flex."""
    pixel_mm: tuple[float, float]
    """Along u and v."""
    shape: tuple[int, int]
    """Rows and columns."""

    @classmethod
    def circular(
        cls,
        angles_deg: ArrayLike,
        shape: tuple[int, int],
        pixel_mm: float,
        source_axis_mm: float = 1000.0,
        source_detector_mm: float = 1536.0,
        centres_mm: ArrayLike = (0.0, 0.0),
    ) -> "Geometry":
        angles_rad = np.radians(np.asarray(angles_deg, float))
        each = np.ones_like(angles_rad)
        centres = each[:, None] * np.asarray(centres_mm, float)
        return cls(
            angles_rad, each * source_axis_mm, each * source_detector_mm, each * 0, centres, (pixel_mm,) * 2, shape
        )

    def __len__(self) -> int:
        return len(self.angles_rad)

    def of_frames(self, frames: slice | IntArray) -> "Geometry":
        arrays: dict[str, Any] = {name: one[frames] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **arrays)

    def binned(self, factor: int) -> "Geometry":
        """Of squares of `factor` pixels a side. The last rows and columns, which fill no square, are dropped."""
        dropped_mm = np.array(self.shape[::-1]) % factor * self.pixel_mm
        return replace(
            self,
            centres_mm=self.centres_mm - dropped_mm / 2,
            pixel_mm=(self.pixel_mm[0] * factor, self.pixel_mm[1] * factor),
            shape=(self.shape[0] // factor, self.shape[1] // factor),
        )

    def columns_mm(self) -> FloatArray:
        """[frame, column]: u at the pixels' centres."""
        return self.centres_mm[:, :1] + _centred(self.shape[1], self.pixel_mm[0])

    def rows_mm(self) -> FloatArray:
        """[frame, row]: v at the pixels' centres."""
        return self.centres_mm[:, 1:] + _centred(self.shape[0], self.pixel_mm[1])

    def sources_mm(self) -> FloatArray:
        """[frame, (x, y, z)]."""
        radii_mm, angles = self.source_axis_mm, self.angles_rad
        return np.column_stack([radii_mm * np.sin(angles), -radii_mm * np.cos(angles), self.source_heights_mm])

    def magnification(self) -> float:
        """From the isocentre to the detector."""
        return float(np.median(self.source_detector_mm / self.source_axis_mm))


@dataclass(frozen=True)
class Grid:
    """Voxels along the scanner's axes."""

    size: tuple[int, ...]
    """Along x, y and z."""
    spacing_mm: tuple[float, ...]
    centre_mm: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its arrays, which are indexed [z, y, x]."""
        return self.size[::-1]

    def axes_mm(self) -> list[FloatArray]:
        """x, y and z at the voxels' centres."""
        return [c + _centred(n, step) for n, step, c in zip(self.size, self.spacing_mm, self.centre_mm, strict=True)]


def _centred(count: int, step_mm: float) -> FloatArray:
    return (np.arange(count) - (count - 1) / 2) * step_mm
