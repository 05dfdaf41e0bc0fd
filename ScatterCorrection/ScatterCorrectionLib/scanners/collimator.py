"""The part of the panel that the collimator leaves open."""

import numpy as np

from DoseReadyLib.arrays import FloatArray

PENUMBRA_MM = 8.0
SHADE = 0.3
"""Of the open field beside it. The shadow holds scatter, so it is not black."""


def open_span(brightest: FloatArray, pixel_mm: float) -> slice:
    """Of a profile across the panel. A blade darkens it abruptly and up to the edge; a bow-tie does so gradually."""
    reach = max(round(PENUMBRA_MM / pixel_mm), 2)
    return slice(_first_open(brightest, reach), len(brightest) - _first_open(brightest[::-1], reach))


def _first_open(profile: FloatArray, reach: int) -> int:
    peak = int(np.argmax(profile))
    outer = np.maximum.accumulate(profile)
    edges = np.flatnonzero(outer[:-reach] < SHADE * outer[reach:])
    if not len(edges := edges[edges < peak]):
        return 0
    # The last edge has the field beside it. Its penumbra ends where nine tenths of that are reached.
    field = outer[min(edges[-1] + reach, len(outer) - 1)]
    return int(np.argmax(outer >= 0.9 * field))
