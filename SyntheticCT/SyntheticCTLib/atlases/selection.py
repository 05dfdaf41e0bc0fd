"""Chooses the atlases that suit a patient, and registers them. Each step is dearer than the last, and keeps fewer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import in_threads
from SyntheticCTLib.atlases.block_matching import Search, nearest_affine, refined
from SyntheticCTLib.atlases.placement import STEP_MM, importance, placements
from SyntheticCTLib.atlases.store import SIGNAL, Atlas, covering
from SyntheticCTLib.atlases.volumes import Volume, Warp

ROUGH = (Search(8, 16, (2, 3, 3), 0.03), Search(8, 16, (2, 3, 3), 0.03), Search(4, 12, (1, 2, 2), 0.02))
FINE = (Search(4, 8, (1, 2, 2), 0.005), Search(2, 6, (1, 2, 2), 0.003), Search(2, 4, (1, 1, 1), 0.003))
CHANNEL_WEIGHTS = (1.0, 1.0, 2.0)
"""Of body, bone and signal."""
SPARE_CANDIDATES = 8
REGION_MM = 40.0

Pyramid = dict[float, Volume]


@dataclass(frozen=True)
class Match:
    atlas: Atlas
    warp: Warp
    """From the patient's points to the atlas's."""


def matches_for(patient: Volume, atlases: Sequence[Atlas], count: int, deformable: bool) -> list[Match]:
    """The best first. An atlas can serve twice, once mirrored."""
    fixed, *moving = in_threads(_pyramid, [patient, *(atlas.mr for atlas in atlases)])
    placed = placements(fixed[STEP_MM], [pyramid[STEP_MM] for pyramid in moving])[: count + SPARE_CANDIDATES]

    def registered(candidates: list[tuple[int, Warp]], searches: Sequence[Search]) -> list[tuple[int, Warp]]:
        def one(candidate: tuple[int, Warp]) -> tuple[int, Warp]:
            number, warp = candidate
            for search in searches:
                warp = refined(warp, fixed[search.step_mm], moving[number][search.step_mm], search)
            return number, warp

        results = in_threads(one, candidates)
        return [next(results) for _ in progress.each(candidates)]

    with progress.stage("", 0.0, 0.4):
        rough = registered([(number, warp) for _, number, warp in placed], ROUGH)
    step_mm = ROUGH[-1].step_mm
    weights = Volume(importance(fixed[step_mm])[None], fixed[step_mm].spacing_mm)
    misfits = np.array([_misfit(fixed[step_mm], moving[number][step_mm], warp, weights) for number, warp in rough])
    best = [rough[row] for row in covering(misfits, count)]
    with progress.stage("", 0.4, 1.0):
        best = registered(best, FINE) if deformable else [(n, nearest_affine(warp, weights)) for n, warp in best]
    return [Match(atlases[number], warp) for number, warp in best]


def _pyramid(mr: Volume) -> Pyramid:
    """Body, bone and the one signal, weighted, at each search's voxel size."""
    weights = (np.array(CHANNEL_WEIGHTS, np.float32) / 255)[:, None, None, None]
    guide = Volume(mr.values[: SIGNAL + 1], mr.spacing_mm)
    shrunk = {step_mm: guide.shrunk(step_mm) for step_mm in {search.step_mm for search in (*ROUGH, *FINE)}}
    return {step_mm: Volume(one.values * weights, one.spacing_mm) for step_mm, one in shrunk.items()}


def _misfit(patient: Volume, atlas: Volume, warp: Warp, weights: Volume) -> FloatArray:
    """Region by region, so that an atlas of the knee and one of the hip can both be chosen for a thigh."""
    squares = (warp.pulled(atlas, patient.shape, patient.spacing_mm) - patient.values) ** 2
    return Volume(squares.sum(axis=0) * weights.values, patient.spacing_mm).shrunk(REGION_MM).values.ravel()
