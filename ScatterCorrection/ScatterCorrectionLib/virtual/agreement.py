"""Whether the planning CT is of the patient and the site that were scanned."""

from dataclasses import dataclass

import numpy as np

from DoseReadyLib import morphology
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.likeness import detail_correlation
from ScatterCorrectionLib.virtual.prior import Prior
from ScatterCorrectionLib.virtual.skeleton import SkeletonFit, skeleton_fit
from ScatterCorrectionLib.virtual.volumes import steps_mm

SKIN_MM = 8.0
"""Any outline can be deformed to any other, so it is no evidence."""
UNEXPLAINED_HU = 400.0
LEAST_CORRELATION, GOOD_CORRELATION = 0.15, 0.5
MOST_UNEXPLAINED = 0.08


@dataclass(frozen=True)
class Agreement:
    """Inside the body, after the registration."""

    correlation: float
    """Of fine structure."""
    unexplained_share: float
    skeleton: SkeletonFit

    @property
    def is_wrong(self) -> bool:
        """A poor scan has a low correlation, and a collapsed lung leaves much unexplained. A wrong CT does both."""
        is_poor = self.correlation < GOOD_CORRELATION and self.unexplained_share > MOST_UNEXPLAINED
        return is_poor or self.correlation < LEAST_CORRELATION or self.skeleton.is_anothers

    def __str__(self) -> str:
        if self.skeleton.is_anothers:
            return f"their bones differ in size and shape by {self.skeleton.stretch:.0%}, as two people's do"
        return (
            f"their fine detail has a correlation of {self.correlation:.2f}, and {self.unexplained_share:.0%} of the "
            f"body differs by over {UNEXPLAINED_HU:.0f} HU"
        )


def agreement_of(match: Match) -> Agreement:
    inside = match.compared & morphology.eroded(match.body, SKIN_MM, steps_mm(match.moved.grid))
    if not inside.any():
        return Agreement(0.0, 1.0, SkeletonFit())
    correlation = detail_correlation(match.levelled, match.moved, inside)
    unexplained = np.abs(match.levelled.values - match.moved.values)[inside] > UNEXPLAINED_HU
    return Agreement(correlation, float(unexplained.mean()), skeleton_fit(match, inside))


def mismatch(day: Day, prior: Prior, cause: str) -> InputError:
    return InputError(
        f"The {prior.name} does not match the {day.name}: {cause}. Check that they show the same site of one patient, "
        "and that the patient position is right."
    )
