"""From the depth of breath in each frame to cycles and phases."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from DoseReadyLib.arrays import FloatArray

LEAST_PROMINENCE = 0.22
"""Of a breath, as a share of the usual depth. The heart's beat stays below it."""
SMOOTHING_CYCLES = 0.05
FLOOR_BREATHS, SIZE_BREATHS = 0.7, 2.0


@dataclass(frozen=True, eq=False)
class Breathing:
    depth: FloatArray
    """For each frame: about 0 at the end of exhalation and 1 at the end of a usual inhalation."""
    phase: FloatArray
    """For each frame, in [0, 1): the share of the time from one end of inhalation to the next."""
    times_s: FloatArray | None = None
    notes: tuple[str, ...] = ()
    shroud: FloatArray | None = None
    """[frame, row]: the picture in which the breathing is seen."""

    def cycles_passed(self) -> FloatArray:
        """The phase, counted on from cycle to cycle."""
        return np.unwrap(self.phase, period=1.0)

    def cycles(self) -> float:
        return float(np.ptp(self.cycles_passed()))


def period_of(values: FloatArray, shortest: float, longest: float) -> float:
    """The strongest period between the limits, in samples."""
    from scipy import signal  # It takes a third of a second to load, and a 3D job has no use for it.

    frequencies = fft.rfftfreq(4 * len(values))
    power = np.abs(fft.rfft(signal.detrend(values), 4 * len(values))) ** 2
    allowed = (frequencies >= 1 / longest) & (frequencies <= 1 / shortest)
    return float(1 / frequencies[allowed][ndimage.gaussian_filter1d(power, 6)[allowed].argmax()])


def inhalations(depth: FloatArray, period: float) -> FloatArray:
    """The ends of inhalation, in fractions of samples."""
    from scipy import signal

    smooth = ndimage.gaussian_filter1d(depth, SMOOTHING_CYCLES * period, mode="nearest")
    usual = np.subtract(*np.percentile(smooth - ndimage.gaussian_filter1d(smooth, period), [95, 5]))
    # Without a low point beyond each end, a breath that the scan cuts short would not count as one.
    padded = np.pad(smooth, 1, constant_values=smooth.min())
    peaks = signal.find_peaks(padded, prominence=LEAST_PROMINENCE * usual, distance=max(0.35 * period, 1))[0] - 1
    peaks = peaks[(peaks > 0) & (peaks < len(depth) - 1)]
    before, top, after = (smooth[peaks + step] for step in (-1, 0, 1))
    return peaks + (after - before) / np.maximum(2 * (2 * top - before - after), 1e-12)


def phases_between(peaks: FloatArray, places: FloatArray) -> FloatArray:
    """A part-cycle at either end is as long as its neighbour, or as the time to the end if that is longer."""
    first = min(2 * peaks[0] - peaks[1], places[0])
    last = max(2 * peaks[-1] - peaks[-2], places[-1])
    return np.interp(places, [first, *peaks, last], np.arange(len(peaks) + 2.0)) % 1


def scaled_to_breaths(depth: FloatArray, phase: FloatArray) -> FloatArray:
    """With the median breath from 0 to 1."""
    breaths = np.split(depth, np.flatnonzero(np.diff(phase) < 0) + 1)
    low, high = np.median([(breath.min(), breath.max()) for breath in breaths], axis=0)
    return (depth - low) / (high - low)


def levelled(depth: FloatArray, phase: FloatArray) -> FloatArray:
    """Without slow changes of its floor and size. In projections these come mostly from the direction of view."""
    starts = np.flatnonzero(np.diff(phase) < 0) + 1
    breaths, middles = np.split(depth, starts)[1:-1], (starts[:-1] + starts[1:]) / 2
    floor, size = (
        np.interp(np.arange(len(depth)), middles, ndimage.gaussian_filter1d([measure(b) for b in breaths], sigma))
        for measure, sigma in ((np.min, FLOOR_BREATHS), (np.ptp, SIZE_BREATHS))
    )
    return (depth - floor) / size
