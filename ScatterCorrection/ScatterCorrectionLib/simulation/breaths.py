"""Irregular breathing, as a path through the phases of a 4D CT."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError

SHORTEST_BREATH = 0.5
SHALLOWEST_BREATH = 0.4
SAMPLED_VOXELS = 500_000


@dataclass(frozen=True, eq=False)
class TrueBreathing:
    """For each frame."""

    depth: FloatArray
    """0 at the CT's end of exhalation and 1 at its end of inhalation."""
    phase: FloatArray
    """The share of the time from one end of inhalation to the next."""
    shares: FloatArray
    """[frame, phase of the CT]: what was in the beam is this mixture."""


def depths_of(levels: NDArray[np.int16]) -> FloatArray:
    """How far each phase has inhaled, from 0 to 1: its place along the main way in which the phases differ."""
    stride = max(round((levels[0].size / SAMPLED_VOXELS) ** (1 / 3)), 1)
    samples = levels[:, ::stride, ::stride, ::stride].reshape(len(levels), -1).astype(float)
    changes = samples - samples.mean(axis=0)
    if not changes.any():
        raise InputError("Nothing moves between the phases of the 4D CT. Give one of them as a 3D CT.")
    scores = np.linalg.eigh(changes @ changes.T)[1][:, -1]
    # Inhaling pushes the abdomen out of the image, and puts air in its place.
    if scores @ changes.sum(axis=1) > 0:
        scores = -scores
    return (scores - scores.min()) / np.ptp(scores)


def draw_breathing(
    depths: FloatArray, times_s: FloatArray, period_s: float, irregularity: float, random: np.random.Generator
) -> TrueBreathing:
    """The phases are evenly spaced in time. A shallow breath turns back early; none is deeper than the CT's."""
    count = len(depths)
    exhaled = int(depths.argmin())
    loop = depths[(exhaled + np.arange(count + 1)) % count]
    top = int(loop.argmax())

    breaths = int(times_s[-1] / (SHORTEST_BREATH * period_s)) + 5
    lengths_s = period_s * np.maximum(1 + irregularity * random.standard_normal(breaths), SHORTEST_BREATH)
    reaches = np.maximum(1 - irregularity * np.abs(random.standard_normal(breaths)), SHALLOWEST_BREATH)
    starts_s = np.cumsum(lengths_s) - lengths_s - lengths_s[0] - random.random() * lengths_s[1]
    breath, elapsed = np.divmod(np.interp(times_s, starts_s, np.arange(breaths)), 1)

    # Each limb is made strictly monotonic, so that a depth names one place on it.
    steps, tilt = np.arange(count + 1), 1e-9
    rising = np.maximum.accumulate(loop[: top + 1]) + tilt * steps[: top + 1]
    falling = np.maximum.accumulate(loop[top:][::-1]) + tilt * steps[: count - top + 1]
    is_rising = elapsed * count <= top
    limbs = ((rising, elapsed * count), (falling, (1 - elapsed) * count))
    along = [
        np.interp(reaches[breath.astype(int)] * np.interp(nominal, steps[: len(limb)], limb), limb, steps[: len(limb)])
        for limb, nominal in limbs
    ]
    places = exhaled + np.where(is_rising, along[0], count - along[1])
    shares = np.maximum(1 - np.abs((places[:, None] - np.arange(count) + count / 2) % count - count / 2), 0)
    peaks_s = starts_s + lengths_s * top / count
    return TrueBreathing(shares @ depths, np.interp(times_s, peaks_s, np.arange(breaths)) % 1, shares)
