"""Whether the planning CT is of the patient and the site that were scanned."""

from dataclasses import dataclass

import numpy as np

from DoseReadyLib import morphology
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.prior import Prior
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

DETAIL_MM, DETAIL_HU = 5.0, 50.0
SKIN_MM = 8.0
"""Any outline can be deformed to any other, so it is no evidence."""
UNEXPLAINED_HU = 400.0
LEAST_CORRELATION, GOOD_CORRELATION = 0.15, 0.5
MOST_UNEXPLAINED = 0.08


@dataclass(frozen=True)
class Agreement:
    """Inside the body, after the registration."""

    correlation: float
    """Of fine structure, with faint and strong contrasts weighing alike."""
    unexplained_share: float

    @property
    def is_wrong(self) -> bool:
        """A poor scan has a low correlation, and a collapsed lung leaves much unexplained. A wrong CT does both."""
        is_poor = self.correlation < GOOD_CORRELATION and self.unexplained_share > MOST_UNEXPLAINED
        return is_poor or self.correlation < LEAST_CORRELATION

    def __str__(self) -> str:
        return (
            f"their fine detail has a correlation of {self.correlation:.2f}, and {self.unexplained_share:.0%} of the "
            f"body differs by over {UNEXPLAINED_HU:.0f} HU"
        )


def agreement_of(match: Match) -> Agreement:
    inside = match.compared & morphology.eroded(match.body, SKIN_MM, steps_mm(match.moved.grid))
    if not inside.any():
        return Agreement(0.0, 1.0)
    day, prior = (_detail(volume)[inside].astype(float) for volume in (match.levelled, match.moved))
    unexplained = np.abs(match.levelled.values - match.moved.values)[inside] > UNEXPLAINED_HU
    return Agreement(float(day @ prior / np.sqrt((day @ day) * (prior @ prior) + 1e-9)), float(unexplained.mean()))


def mismatch(day: Day, prior: Prior, cause: str) -> InputError:
    return InputError(
        f"The {prior.name} does not match the {day.name}: {cause}. Check that they show the same site of one patient, "
        "and that the patient position is right."
    )


def _detail(volume: Volume) -> FloatArray:
    return np.tanh((volume.values - volume.blurred(max(DETAIL_MM, volume.grid.spacing_mm[0])).values) / DETAIL_HU)
