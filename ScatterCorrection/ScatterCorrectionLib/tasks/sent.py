"""Results in the plain values that can be sent to Slicer's process."""

from typing import Any

import numpy as np

from ScatterCorrectionLib.day import Day
from ScatterCorrectionLib.pipeline import Reconstruction


def reconstruction_values(result: Reconstruction) -> dict[str, Any]:
    images = {"phases": result.phases, "field_of_view": result.field_of_view}
    return images | {"summary": result.summary(), "notes": result.notes, "breathing": breathing_values(result.day)}


def breathing_values(day: Day) -> dict[str, list[float]] | None:
    """By frame, with the depth from 0 to 1 like the phase."""
    if day.sorting is None:
        return None
    depth = day.sorting.breathing.depth
    return {"Depth": ((depth - depth.min()) / np.ptp(depth)).tolist(), "Phase": day.sorting.breathing.phase.tolist()}
