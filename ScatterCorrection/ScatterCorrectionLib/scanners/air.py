"""What each pixel would count without a patient."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.scanners.recording import Frames

SECTORS = 36
"""The frames of an air scan are averaged in so many parts of the circle."""
DARK_BELOW = 0.5
MOST_SATURATED = 0.02
LARGEST_VOLTAGE_GAP_KV, LARGEST_SHIFT_GAP_MM = 2.0, 10.0


@dataclass(frozen=True, eq=False)
class Air:
    images: FloatArray
    """[sector, row, column]: counts for an exposure of 1."""
    angles_rad: FloatArray
    """Of the sectors, ascending."""

    @classmethod
    def of(cls, frames: Frames, exposures: FloatArray) -> "Air":
        angles_rad = np.zeros(frames.count) if frames.angles_rad is None else frames.angles_rad % (2 * np.pi)
        sectors = (angles_rad * SECTORS / (2 * np.pi)).astype(int)
        images, angles, levels = [], [], []
        for sector in progress.each(np.unique(sectors[exposures > 0])):
            members = np.flatnonzero((sectors == sector) & (exposures > 0)).tolist()
            lit: list[int] = []
            total, brightest = np.zeros(frames.shape, np.float32), 0.0
            for index, counts in zip(members, in_threads(frames.read, members), strict=True):
                if np.mean(counts >= frames.saturation) > MOST_SATURATED:
                    raise InputError(f'The air scan "{frames.source}" is saturated. Take it again with fewer mAs.')
                level = counts.mean() / exposures[index]
                # The tube starts up over the first frames, which a much brighter one shows to be dark.
                if brightest < DARK_BELOW * level:
                    total[:], lit = 0, []
                if level >= DARK_BELOW * (brightest := max(brightest, level)):
                    total += counts
                    lit.append(index)
            if brightest > 0:
                images.append(total / np.float32(exposures[lit].sum()))
                angles.append(angles_rad[lit].mean())
                levels.append(brightest)
        if not levels:
            raise InputError(f'The air scan "{frames.source}" is dark. Give one that was taken with the tube on.')
        is_lit = np.array(levels) >= DARK_BELOW * np.median(levels)
        return cls(np.array(images)[is_lit], np.array(angles)[is_lit])

    @classmethod
    def flat(cls, counts: float, shape: tuple[int, int]) -> "Air":
        return cls(np.full((1, *shape), counts, np.float32), np.zeros(1))

    def mapped(self, change: Callable[[FloatArray], FloatArray]) -> "Air":
        return replace(self, images=np.array([change(image) for image in self.images]))

    def mean(self) -> FloatArray:
        return self.images.mean(axis=0)

    def at(self, angle_rad: float) -> FloatArray:
        """Linear between the two nearest sectors."""
        if (count := len(self.images)) == 1:
            return self.images[0]
        knots = np.append(self.angles_rad - self.angles_rad[0], 2 * np.pi)
        place = float(np.interp((angle_rad - self.angles_rad[0]) % (2 * np.pi), knots, np.arange(count + 1)))
        before, after = self.images[int(place) % count], self.images[(int(place) + 1) % count]
        return before + place % 1 * (after - before)


def exposures_of(frames: Frames, air: Frames | None) -> tuple[FloatArray, FloatArray | None]:
    """Of the scan's frames and of the air scan's, in one unit; the second is None where they share none.

    The monitor chamber comes first, since it also sees the tube's drift.
    """
    for name in ("chamber", "mas"):
        if air is not None and getattr(frames, name) is not None and getattr(air, name) is not None:
            return getattr(frames, name), getattr(air, name)
    return relative_exposures(frames), None


def relative_exposures(frames: Frames) -> FloatArray:
    values = next((found for found in (frames.chamber, frames.mas) if found is not None), np.ones(frames.count))
    return values / np.median(values)


def require_matching_air(frames: Frames, air: Frames) -> None:
    if air.shape != frames.shape:
        gap = f"has {air.shape[1]} × {air.shape[0]} pixels, and the scan {frames.shape[1]} × {frames.shape[0]}"
    elif air.kvp and frames.kvp and abs(air.kvp - frames.kvp) > LARGEST_VOLTAGE_GAP_KV:
        gap = f"was taken at {air.kvp:g} kV, and the scan at {frames.kvp:g} kV"
    elif (
        air.shift_mm is not None
        and frames.shift_mm is not None
        and abs(air.shift_mm - frames.shift_mm) > LARGEST_SHIFT_GAP_MM
    ):
        gap = f"has the detector shifted by {air.shift_mm:.0f} mm, and the scan by {frames.shift_mm:.0f} mm"
    else:
        return
    raise InputError(f'The air scan "{air.source}" {gap}. Give one that was taken with the same settings.')
