"""What a sample of the frames and the air scan say about the panel: where it is open, what is broken, and the scale."""

from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners import air_level
from ScatterCorrectionLib.scanners.air import Air, exposures_of, relative_exposures
from ScatterCorrectionLib.scanners.bad_pixels import Repair, find_bad_pixels
from ScatterCorrectionLib.scanners.collimator import open_span
from ScatterCorrectionLib.scanners.recording import Recording

SAMPLES = 15
WEAKEST_EXPOSURE = 0.1
"""Of the median. A weaker frame is mostly noise and lag."""
AXIS_MARGIN_MM = 5.0


@dataclass(frozen=True, eq=False)
class Calibration:
    recording: Recording
    """Cropped to the open field, and with the notes."""
    air: Air
    exposures: FloatArray
    """0 for a frame without a pulse."""
    repair: Repair | None = None


def calibrate(recording: Recording) -> Calibration:
    if recording.air_counts:
        ones, flat = np.ones(recording.frames.count), Air.flat(recording.air_counts, recording.frames.shape)
        return Calibration(recording, Air.of(recording.air, ones[:1]) if recording.air else flat, ones)
    if border := recording.border_pixels:
        recording = recording.cropped(slice(border, -border), slice(border, -border))
    exposures, air, is_absolute = _air_and_exposures(recording)
    exposures = np.where(exposures >= WEAKEST_EXPOSURE * np.median(exposures), exposures, 0)
    lit = np.flatnonzero(exposures)
    chosen = lit[np.linspace(0, len(lit) - 1, min(SAMPLES, len(lit))).astype(int)]
    samples = np.array(list(in_threads(recording.frames.read, chosen)), np.float32)
    if not samples.mean() > 1:
        raise InputError(f'The frames of "{recording.frames.source}" are dark. Give a scan with the tube on.')
    air_counts = air.mean() * np.median(exposures) if recording.air else None
    is_bad = find_bad_pixels(samples, air_counts, _near_axis(recording.geometry))
    repair = Repair.of(is_bad)
    for image in (*samples, *air.images):
        repair(image)
    rows, columns = _open_field(recording, samples, air)
    recording = recording.cropped(rows, columns).noted(*_panel_notes(is_bad, rows, columns))
    air = air.mapped(lambda image: np.maximum(image[rows, columns], 1e-4 * image.max()))
    found = _brightest(recording, samples[:, rows, columns], chosen, air, exposures)
    if is_absolute:
        level, notes = air_level.checked_level(recording, found)
    else:
        level, notes = air_level.matched_level(found) if recording.air else air_level.estimated_level(recording, found)
    is_bad = is_bad[rows, columns]
    air = replace(air, images=air.images * np.float32(level))
    return Calibration(recording.noted(*notes), air, exposures, Repair.of(is_bad) if is_bad.any() else None)


def _air_and_exposures(recording: Recording) -> tuple[FloatArray, Air, bool]:
    """And whether the files say how the two scale."""
    frames = recording.frames
    exposures, air_exposures = exposures_of(frames, recording.air)
    if recording.air:
        with progress.stage("Reading the air scan", 0.0, 0.8):
            air = Air.of(recording.air, relative_exposures(recording.air) if air_exposures is None else air_exposures)
        return exposures, air, air_exposures is not None
    if recording.air_counts_per_mas and frames.mas is not None:
        return frames.mas, Air.flat(recording.air_counts_per_mas, frames.shape), True
    return exposures, Air.flat(1.0, frames.shape), False


def _near_axis(geometry: Geometry) -> BoolArray:
    return np.abs(np.median(geometry.columns_mm(), axis=0)) <= AXIS_MARGIN_MM + geometry.pixel_mm[0]


def _open_field(recording: Recording, samples: FloatArray, air: Air) -> tuple[slice, slice]:
    """Without an air scan, a blade at the side cannot be told from the skin of a round phantom."""
    width_mm, height_mm = recording.geometry.pixel_mm
    if not recording.air:
        return open_span(samples.max(axis=(0, 2)), height_mm), slice(None)
    image = air.mean()
    return open_span(image.mean(axis=1), height_mm), open_span(image.mean(axis=0), width_mm)


def _panel_notes(is_bad: BoolArray, rows: slice, columns: slice) -> list[str]:
    kept, notes = is_bad[rows, columns], []
    if (shaded := np.subtract(is_bad.shape, kept.shape)).any():
        notes.append(f"The collimator shades {shaded[0]} rows and {shaded[1]} columns, which are left out.")
    if kept.any():
        notes.append(f"Bad pixels are filled in from their neighbours: {kept.sum()} of {kept.size}.")
    return notes


def _brightest(
    recording: Recording, samples: FloatArray, chosen: IntArray, air: Air, exposures: FloatArray
) -> air_level.Brightest:
    def summary(place: int) -> tuple[FloatArray, float]:
        counts, index = samples[place], chosen[place]
        expected = air.at(recording.geometry.angles_rad[index]) * np.float32(exposures[index])
        saturated = np.count_nonzero(counts >= recording.frames.saturation)
        return air_level.blocks_of(counts / expected), saturated / counts.size

    blocks, saturated_shares = zip(*in_threads(summary, range(len(chosen))), strict=True)
    return air_level.brightest_of(np.array(blocks), float(np.mean(saturated_shares)), air.mean())
