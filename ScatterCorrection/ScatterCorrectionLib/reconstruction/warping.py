"""Warps and resizes arrays that all fill one box, each with as many voxels as it needs.

A field is float32 [3, ...]: displacements along the array's own axes, as shares of the box's sides.
"""

import numba
import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import run_on_cpu

INVERSION_DAMPING = 0.6
"""Undamped, the iteration diverges where tissue stretches to twice its length, as in a sliding layer."""
f32 = np.float32


def warped(volume: FloatArray, field: FloatArray) -> FloatArray:
    """volume(x + field(x)), trilinear in both. Beyond the box the volume keeps the value at its edge."""
    out = np.empty_like(volume)
    run_on_cpu(_warp, len(volume), volume, field, out)
    return out


def inverted(field: FloatArray, guess: FloatArray | None = None, steps: int = 8) -> FloatArray:
    inverse = -field if guess is None else guess.copy()
    for _ in range(steps):
        inverse -= INVERSION_DAMPING * (inverse + np.stack([warped(part, inverse) for part in field]))
    return inverse


def resized(volume: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Linear interpolation on to finer voxels, and a mean with linear weights on to coarser ones."""
    places = [(np.arange(new) + 0.5) * old / new - 0.5 for old, new in zip(volume.shape, shape, strict=True)]
    return sampled(volume, places, [max(old / new, 1) for old, new in zip(volume.shape, shape, strict=True)])


def sampled(volume: FloatArray, places: list[FloatArray], widths: list[float]) -> FloatArray:
    """At the indices `places` of each axis, with linear weights that reach `widths` voxels either way."""
    for count, place, width in zip(volume.shape, places, widths, strict=True):
        weights = np.maximum(1 - np.abs(np.arange(count)[:, None] - np.clip(place, 0, count - 1)) / width, 0)
        volume = np.tensordot(volume, (weights / weights.sum(axis=0)).astype(f32), (0, 0))
    return volume


@numba.njit(inline="always")
def _neighbours(place: np.float32, count: int) -> tuple[np.uint32, np.uint32, np.float32]:
    inside = min(max(place, f32(0)), f32(count - 1))
    low = np.int32(inside)
    return np.uint32(low), np.uint32(min(int(low) + 1, count - 1)), inside - f32(low)


@numba.njit(inline="always")
def _mix(low: np.float32, high: np.float32, share: np.float32) -> np.float32:
    return low + share * (high - low)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _warp(first: int, last: int, volume: FloatArray, field: FloatArray, out: FloatArray) -> None:
    ni, nj, nk = volume.shape
    _, mi, mj, mk = field.shape
    line, moves = np.empty(mk, f32), np.empty((3, nk), f32)
    lows, highs, shares = np.empty(nk, np.uint32), np.empty(nk, np.uint32), np.empty(nk, f32)
    for k in range(nk):
        lows[k], highs[k], shares[k] = _neighbours(f32((k + 0.5) * mk / nk - 0.5), mk)
    for i in range(first, last):
        i0, i1, s = _neighbours(f32((i + 0.5) * mi / ni - 0.5), mi)
        for j in range(nj):
            j0, j1, t = _neighbours(f32((j + 0.5) * mj / nj - 0.5), mj)
            for axis in range(3):
                for k in range(mk):
                    near = _mix(field[axis, i0, j0, k], field[axis, i0, j1, k], t)
                    far = _mix(field[axis, i1, j0, k], field[axis, i1, j1, k], t)
                    line[k] = _mix(near, far, s) * f32(volume.shape[axis])
                for k in range(nk):
                    moves[axis, k] = _mix(line[lows[k]], line[highs[k]], shares[k])
            for k in range(nk):
                a0, a1, a = _neighbours(f32(i) + moves[0, k], ni)
                b0, b1, b = _neighbours(f32(j) + moves[1, k], nj)
                c0, c1, c = _neighbours(f32(k) + moves[2, k], nk)
                near = _mix(
                    _mix(volume[a0, b0, c0], volume[a0, b0, c1], c), _mix(volume[a0, b1, c0], volume[a0, b1, c1], c), b
                )
                far = _mix(
                    _mix(volume[a1, b0, c0], volume[a1, b0, c1], c), _mix(volume[a1, b1, c0], volume[a1, b1, c1], c), b
                )
                out[i, j, k] = _mix(near, far, a)
