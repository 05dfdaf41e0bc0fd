"""One thread for each breathing phase: a phase's steps are too many and too short to share out one by one."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from DoseReadyLib import progress
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.reconstruction.projectors import Projector

VOXELS_AT_ONCE = 40_000_000
"""A phase at work holds about six copies of itself. Larger phases go fewer at a time, with more cores each."""

Result = TypeVar("Result")


def each_phase(projector: Projector, count: int, work: Callable[[int], Result]) -> Iterator[Result]:
    """`work(index)` for every phase, in order. The job can be cancelled after each."""
    most = 1 if projector.device == "cuda" else max(VOXELS_AT_ONCE // math.prod(projector.grid.size), 1)
    for result in in_threads(work, range(count), most):
        progress.report(0)
        yield result
