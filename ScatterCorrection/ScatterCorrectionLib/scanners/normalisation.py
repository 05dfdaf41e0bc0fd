"""From a detector's counts to line integrals."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.binning import Binning
from ScatterCorrectionLib.scanners.calibration import Calibration
from ScatterCorrectionLib.scanners.recording import lost_frames

FEWEST_COUNTS = 0.5
"""What a pixel that counted nothing is taken to hold."""
DARK_BESIDE_NEIGHBOURS, DARK_BESIDE_SCAN = 0.6, 0.02
NEIGHBOURS, NEIGHBOURS_WITHIN_DEG = 11, 3.0
"""Frames that lie further apart can differ by as much through anatomy alone."""
NOTED_HIDDEN_WATER_MM = 1.0


@dataclass(frozen=True, eq=False)
class Normalised:
    line_integrals: FloatArray
    kept: IntArray
    """Which of the recording's frames they are."""
    air: FloatArray | None
    notes: tuple[str, ...] = ()


def normalise(calibration: Calibration, binning: Binning) -> Normalised:
    """Counts are binned before the logarithm, which would be biased by the noise of small pixels."""
    recording, exposures, repair = calibration.recording, calibration.exposures, calibration.repair
    frames, air = recording.frames, calibration.air.mapped(binning)
    values = np.empty((frames.count, *air.images.shape[1:]), np.float32)
    levels, hidden = np.zeros(frames.count), np.zeros(frames.count)

    def fill(index: int) -> None:
        counts = repair(frames.read(index).astype(np.float32)) if repair else frames.read(index)
        expected = np.maximum(
            air.at(recording.geometry.angles_rad[index]) * np.float32(exposures[index]), FEWEST_COUNTS
        )
        signal = binning(counts)
        if np.isfinite(frames.saturation) and counts.max() >= frames.saturation:
            shortfall = binning(counts >= frames.saturation) * np.maximum(expected - np.float32(frames.saturation), 0)
            signal += shortfall
            hidden[index] = np.log1p(shortfall.max() / frames.saturation)
        levels[index] = signal.mean() / exposures[index]
        np.log(expected / np.maximum(signal, FEWEST_COUNTS), out=values[index])

    for done, _ in enumerate(in_threads(fill, np.flatnonzero(exposures).tolist())):
        progress.report(done / frames.count)
    is_lit = exposures > 0 if recording.air_counts else _is_lit(levels, recording.geometry.angles_rad)
    kept = np.flatnonzero(is_lit)
    notes = lost_frames(frames.source, frames.count - len(kept), frames.count, "are dark")
    for place in np.flatnonzero(kept != np.arange(len(kept))):
        values[place] = values[kept[place]]
    if (hidden_mm := hidden.max() / WATER_MU_PER_MM) >= NOTED_HIDDEN_WATER_MM:
        notes += (
            f"Saturated pixels are taken as air. They can hide up to {hidden_mm:.0f} mm of water along rays that "
            "graze the skin.",
        )
    profile = air.mean() / np.float32(recording.air_counts or air.mean().max()) if recording.air else None
    return Normalised(values[: len(kept)], kept, profile, notes)


def _is_lit(levels: FloatArray, angles_rad: FloatArray) -> BoolArray:
    is_lit = levels > DARK_BESIDE_SCAN * np.percentile(levels, 90)
    steps_deg = np.degrees(np.abs(np.diff(np.unwrap(angles_rad))))
    if is_lit.sum() > NEIGHBOURS and np.median(steps_deg) <= NEIGHBOURS_WITHIN_DEG:
        lit = levels[is_lit]
        usual = ndimage.median_filter(lit, NEIGHBOURS, mode="mirror")
        # Mirrored, a tube that starts up or dies away would be its own neighbour.
        reach = NEIGHBOURS // 2
        usual[:reach], usual[-reach:] = usual[reach], usual[-reach - 1]
        is_lit[is_lit] = lit > DARK_BESIDE_NEIGHBOURS * usual
    return is_lit
