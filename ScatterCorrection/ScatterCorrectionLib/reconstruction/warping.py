"""Warps and resizes arrays that all fill one box, each with as many voxels as it needs.

A field is float32 [3, ...]: displacements along the array's own axes, as shares of the box's sides. Axes before the
last three count separate volumes.
"""

from collections.abc import Sequence

import numba
import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import run_on_cpu
from DoseReadyLib.separable import along_axes, blurring, interpolating

INVERSION_DAMPING = 0.6
"""Undamped, the iteration diverges where tissue stretches to twice its length, as in a sliding layer."""
f32, u32 = np.float32, np.uint32


def warped(volume: FloatArray, field: FloatArray) -> FloatArray:
    """volume(x + field(x)), trilinear in both. Beyond the box the volume keeps the value at its edge."""
    shape = volume.shape[-3:]
    out = np.empty(volume.shape, f32)
    if (count := field.shape[3]) != shape[2]:
        field = along_axes([interpolating(count, _centres(count, shape[2]))], field)
    run_on_cpu(_warp, shape[0], np.ascontiguousarray(volume).reshape(-1, *shape), field, out.reshape(-1, *shape))
    return out


def inverted(field: FloatArray, guess: FloatArray | None = None, steps: int = 8) -> FloatArray:
    inverse = -field if guess is None else guess
    for _ in range(steps):
        inverse = (1 - INVERSION_DAMPING) * inverse - INVERSION_DAMPING * warped(field, inverse)
    return inverse


def resized(volume: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Linear interpolation on to finer voxels, and a mean with linear weights on to coarser ones."""
    return along_axes(resizing(volume.shape[-3:], shape), volume)


def resizing(shape: Sequence[int], new_shape: Sequence[int]) -> list[FloatArray]:
    """What `resized` does, as a matrix for each axis."""
    return [
        interpolating(old, _centres(old, new), max(old / new, 1)) for old, new in zip(shape, new_shape, strict=True)
    ]


def smoothing(shape: Sequence[int], new_shape: Sequence[int], sigma: FloatArray) -> list[FloatArray]:
    """`resizing`, and then a Gaussian whose sigmas are shares of the box's sides."""
    steps = zip(new_shape, sigma, resizing(shape, new_shape), strict=True)
    return [blurring(count, share * count, truncate=2.5) @ resize for count, share, resize in steps]


def _centres(old: int, new: int) -> FloatArray:
    """Of `new` voxels, as indices of `old` ones."""
    return (np.arange(new) + 0.5) * old / new - 0.5


@numba.njit(inline="always")
def _cell(place: np.float32, count: int) -> tuple[np.int32, np.float32]:
    """The lower of the two neighbours, and the share of the upper."""
    low = min(max(np.floor(place), f32(0)), f32(max(count - 2, 0)))
    return np.int32(low), min(max(place - low, f32(0)), f32(1))


@numba.njit(inline="always")
def _mix(low: np.float32, high: np.float32, share: np.float32) -> np.float32:
    return low + share * (high - low)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _warp(first: int, last: int, volumes: FloatArray, field: FloatArray, out: FloatArray) -> None:
    """The field's last axis is as long as the volumes'. Each row takes several loops, so that most are vectorised."""
    count, ni, nj, nk = volumes.shape
    _, mi, mj, _ = field.shape
    flat = volumes.reshape(count, -1)
    plane, row, one = u32(nj * nk * (ni > 1)), u32(nk * (nj > 1)), u32(nk > 1)
    moves, shares, corners = np.empty((3, nk), f32), np.empty((3, nk), f32), np.empty(nk, u32)
    for i in range(first, last):
        i0, s = _cell(f32((i + 0.5) * mi / ni - 0.5), mi)
        for j in range(nj):
            j0, t = _cell(f32((j + 0.5) * mj / nj - 0.5), mj)
            i1, j1 = i0 + (mi > 1), j0 + (mj > 1)
            for axis in range(3):
                side = f32(volumes.shape[axis + 1])
                for k in range(nk):
                    near = _mix(field[axis, u32(i0), u32(j0), k], field[axis, u32(i0), u32(j1), k], t)
                    far = _mix(field[axis, u32(i1), u32(j0), k], field[axis, u32(i1), u32(j1), k], t)
                    moves[axis, k] = _mix(near, far, s) * side
            for k in range(nk):
                a, shares[0, k] = _cell(f32(i) + moves[0, k], ni)
                b, shares[1, k] = _cell(f32(j) + moves[1, k], nj)
                c, shares[2, k] = _cell(f32(np.int32(k)) + moves[2, k], nk)
                corners[k] = u32(a) * plane + u32(b) * row + u32(c)
            for n in range(count):
                for k in range(nk):
                    at, a, b, c = corners[k], shares[0, k], shares[1, k], shares[2, k]
                    near = _in_plane(flat, n, at, row, one, b, c)
                    out[n, i, j, k] = _mix(near, _in_plane(flat, n, at + plane, row, one, b, c), a)


@numba.njit(inline="always")
def _in_plane(flat: FloatArray, n: int, at: int, row: int, one: int, b: np.float32, c: np.float32) -> np.float32:
    return _mix(_mix(flat[n, at], flat[n, at + one], c), _mix(flat[n, at + row], flat[n, at + row + one], c), b)
