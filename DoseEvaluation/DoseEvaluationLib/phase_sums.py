"""One dose gathered over the phases: in the tissue that moves, and in the structures that stay in the room."""

from collections.abc import Callable, Collection

import SimpleITK as sitk

from DoseEvaluationLib.dose_accumulation import Accumulator
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.phase_motion import Motion


class PhaseSum:
    def __init__(self, planned: sitk.Image, fixed_structures: Collection[str]) -> None:
        self.in_tissue, self._fixed = Accumulator(planned), fixed_structures
        self._in_room = Accumulator(planned) if fixed_structures else None

    def add(self, dose: sitk.Image, motion: Motion | None) -> None:
        self.in_tissue.add(dose, motion.transform if motion else None)
        if self._in_room:
            self._in_room.add(dose, None)

    def dvhs(self, dvhs_of: Callable[[sitk.Image], dict[str, Dvh]]) -> dict[str, Dvh]:
        in_room = dvhs_of(self._in_room.dose()) if self._in_room else {}
        return dvhs_of(self.in_tissue.dose()) | {name: in_room[name] for name in self._fixed}
