"""Total-variation denoising in space and round the breathing cycle, by projected ascent of its dual problem.

No voxel changes by more than a few times the weight, so edges stay while streaks and noise go.
"""

import numba
import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, run_on_cpu

SPATIAL_STEPS = 6
TEMPORAL_STEPS = 12
BLOCK = 256
"""Voxels whose phases are worked on together, in the processor's first cache."""
f32 = np.float32


def denoise_in_space(volume: FloatArray, weight: float, spacing_mm: FloatArray, steps: int = SPATIAL_STEPS) -> None:
    """In place: towards the least ½‖x − volume‖² + weight × TV(x). Differences count per the finest spacing."""
    if weight == 0:
        return
    scales = (np.min(spacing_mm) / spacing_mm).astype(f32)
    step = f32(0.48 / np.sum(scales**2))
    dual = np.zeros((3, *(count + 1 for count in volume.shape)), f32)
    given = volume.copy()
    for _ in range(steps):
        run_on_cpu(_raise_dual, len(volume), volume, dual, *(step * scales), f32(weight))
        run_on_cpu(_add_divergence, len(volume), given, dual, *scales, volume)


def to_temporal_corrections(phases: FloatArray, weight: float, steps: int = TEMPORAL_STEPS) -> None:
    """Overwrites the phases with what denoising would add to each. The last phase neighbours the first."""
    flat = phases.reshape(len(phases), -1)
    run_on_cpu(_denoise_blocks, -(-flat.shape[1] // BLOCK), flat, f32(weight), steps)


@numba.njit(**CPU_OPTIONS)
def _raise_dual(
    first: int, last: int, volume: FloatArray, dual: FloatArray, di: float, dj: float, dk: float, weight: float
) -> None:
    """dual[:, i + 1, j + 1, k + 1] belongs to voxel (i, j, k). Its leading faces stay zero."""
    ni, nj, nk = volume.shape
    for i in range(first, last):
        for j in range(nj):
            here, next_i, next_j = volume[i, j], volume[min(i + 1, ni - 1), j], volume[i, min(j + 1, nj - 1)]
            along_i, along_j, along_k = dual[0, i + 1, j + 1], dual[1, i + 1, j + 1], dual[2, i + 1, j + 1]
            for k in range(nk - 1):
                along_k[k + 1] += dk * (here[k + 1] - here[k])
            for k in range(nk):
                a = along_i[k + 1] + di * (next_i[k] - here[k])
                b = along_j[k + 1] + dj * (next_j[k] - here[k])
                c = along_k[k + 1]
                shrink = weight / max(np.sqrt(a * a + b * b + c * c), weight)
                along_i[k + 1], along_j[k + 1], along_k[k + 1] = a * shrink, b * shrink, c * shrink


@numba.njit(**CPU_OPTIONS)
def _add_divergence(
    first: int, last: int, given: FloatArray, dual: FloatArray, di: float, dj: float, dk: float, out: FloatArray
) -> None:
    for i in range(first, last):
        for j in range(given.shape[1]):
            along_i, along_j, along_k = dual[0, i + 1, j + 1], dual[1, i + 1, j + 1], dual[2, i + 1, j + 1]
            before_i, before_j, source, target = dual[0, i, j + 1], dual[1, i + 1, j], given[i, j], out[i, j]
            for k in range(given.shape[2]):
                target[k] = (
                    source[k]
                    + di * (along_i[k + 1] - before_i[k + 1])
                    + dj * (along_j[k + 1] - before_j[k + 1])
                    + dk * (along_k[k + 1] - along_k[k])
                )


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _denoise_blocks(first: int, last: int, phases: FloatArray, weight: float, steps: int) -> None:
    count = len(phases)
    jumps, dual = np.zeros((count, BLOCK), f32), np.zeros((count, BLOCK), f32)
    for block in range(first, last):
        start = block * BLOCK
        width = min(BLOCK, phases.shape[1] - start)
        for phase in range(count):
            here, following = phases[phase, start:], phases[(phase + 1) % count, start:]
            for v in range(width):
                jumps[phase, v], dual[phase, v] = following[v] - here[v], 0
        # Each jump in turn takes its best value, overshot a little, which needs far fewer steps than all at once.
        for _ in range(steps):
            for phase in range(count):
                own, before, after = dual[phase], dual[(phase + count - 1) % count], dual[(phase + 1) % count]
                for v in range(width):
                    best = f32(0.5) * (jumps[phase, v] + before[v] + after[v])
                    own[v] = min(max(own[v] + f32(1.4) * (best - own[v]), -weight), weight)
        for phase in range(count):
            here, own, before = phases[phase, start:], dual[phase], dual[(phase + count - 1) % count]
            for v in range(width):
                here[v] = own[v] - before[v]
