"""Shares the frames between breathing phases."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.breathing.cycles import Breathing


def bin_weights(breathing: Breathing, count: int = 10, by: str = "phase") -> FloatArray:
    """[frame, bin]. Bin 0 is centred on the end of inhalation, and a frame is shared between the two nearest bins."""
    places = cycle_places(breathing, by)[:, None] * count
    below, beyond = np.divmod(places, 1)
    bins = np.arange(count)
    return (1 - beyond) * (below % count == bins) + beyond * ((below + 1) % count == bins)


def cycle_places(breathing: Breathing, by: str) -> FloatArray:
    """In [0, 1]. By amplitude, exhalation fills the first half and inhalation the second, so that the bins still form
    a cycle. The depths that part them give each as many frames, since a bin with few would be all streaks."""
    if by == "phase":
        return breathing.phase
    if by != "amplitude":
        raise InputError(f"Frames cannot be binned by {by!r}. Choose phase or amplitude.")
    depth = breathing.depth
    deeper = (np.argsort(np.argsort(-depth)) + 0.5) / len(depth)
    return np.where(np.gradient(depth) < 0, deeper / 2, 1 - deeper / 2)
