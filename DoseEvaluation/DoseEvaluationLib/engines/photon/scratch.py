"""Arrays that a thread uses again at each step of an arc. Fresh memory costs more to map than to fill."""

import math
import threading

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import arrays_on

_kept = threading.local()


def scratch(name: str, shape: tuple[int, ...], device: str) -> FloatArray:
    """Not cleared, and valid until this thread next asks for `name`."""
    if device == "cuda":
        return arrays_on(device).empty(shape, np.float32)
    size, kept = math.prod(shape), vars(_kept)
    if len(kept.get(name, ())) < size:
        kept[name] = np.empty(size, np.float32)
    return kept[name][:size].reshape(shape)
