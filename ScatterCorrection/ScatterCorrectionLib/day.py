"""What a scan tells of the day, whichever way it is corrected: the breathing, and where the planning CT's tissue is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.signal import Breathing, find_breathing
from ScatterCorrectionLib.prior_match import PriorMatch, average_ct, match_prior
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.settings import DaySettings


@dataclass(frozen=True, eq=False)
class Sorting:
    breathing: Breathing
    weights: FloatArray
    """[frame, phase]."""
    by: str

    @property
    def count(self) -> int:
        return int(self.weights.shape[1])


@dataclass(frozen=True, eq=False)
class Day:
    sorting: Sorting | None
    """None in 3D."""
    match: PriorMatch | None
    """None without a prior."""

    @property
    def weights(self) -> FloatArray | None:
        return self.sorting.weights if self.sorting else None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*(self.sorting.breathing.notes if self.sorting else ()), *(self.match.notes if self.match else ()))

    def summary(self) -> dict[str, Any]:
        return {"phases": self.sorting.count if self.sorting else 1} | (self.match.summary() if self.match else {})


def study_day(scan: Scan, settings: DaySettings, phases: int, prior: Sequence[sitk.Image] | None = None) -> Day:
    share = 0.1 if prior else 1.0
    with progress.stage("Finding the breathing", 0.0, share):
        sorting = _sorted(scan, settings, phases) if phases > 1 else None
    if not prior:
        return Day(sorting, None)
    with progress.stage("Making the virtual CT", share, 1.0):
        if sorting:
            return Day(sorting, match_prior(scan, prior, settings.virtual_ct, sorting.weights))
        # A scan that is not sorted sees the average of the breath.
        return Day(None, match_prior(scan, [average_ct(prior)], settings.virtual_ct))


def _sorted(scan: Scan, settings: DaySettings, phases: int) -> Sorting:
    try:
        breathing = find_breathing(scan, Path(settings.breathing_signal) if settings.breathing_signal else None)
        return Sorting(breathing, bin_weights(breathing, phases, settings.bin_by), settings.bin_by)
    except InputError as error:
        if settings.phases or settings.breathing_signal:
            raise
        raise InputError(f"{error} For a 3D result, pass --phases 1 and no 4D method.") from error
