"""One thread for each breathing phase: a phase's steps are too many and too short to share out one by one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from DoseReadyLib import progress
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.reconstruction.frame_fit import FrameFit

VOXELS_AT_ONCE = 40_000_000
"""A phase at work holds about six copies of itself. Larger phases go fewer at a time, with more cores each."""

Result = TypeVar("Result")


def each_phase(work: Callable[[int], Result], fits: Sequence[FrameFit]) -> Iterator[Result]:
    """`work(index)` for every phase, in order. The job can be cancelled after each."""
    projector = fits[0].projector
    most = 1 if projector.device == "cuda" else max(VOXELS_AT_ONCE // math.prod(projector.grid.size), 1)
    for result in in_threads(work, range(len(fits)), most):
        progress.report(0)
        yield result
