"""A spline field at chosen points of a lattice, and its adjoint, for an optimiser's inner loop.

The coefficients are first spread along x. A plane of the lattice is then a blend of four planes of those lines, and
a row a blend of four lines of that plane, so that every loop runs along x and is vectorised.
"""

import numpy as np
from numba import njit

from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.registration.spline import Bases

Taps = tuple[IntArray, FloatArray]
"""For each position, the first of its four control points, and their weights."""


class SampledSpline:
    """`evaluate` and `adjoint` at the points of the lattice that `chosen` [z, y, x] marks, as (3, n)."""

    def __init__(self, bases: Bases, chosen: BoolArray) -> None:
        along_z, along_y, self._along_x = bases
        self._shape = (3, *(basis.shape[1] for basis in bases))
        (first_z, weights_z), self._along_y = _taps(along_z), _taps(along_y)
        self._planes = slice(first_z.min(), first_z.max() + 4)
        self._along_z = first_z - first_z.min(), weights_z
        z, y, x = np.nonzero(np.diff(chosen, prepend=False, append=False))
        self._runs, self._count = np.column_stack([z[::2], y[::2], x[::2], x[1::2]]), np.count_nonzero(chosen)

    def __call__(self, coefficients: FloatArray) -> FloatArray:
        own = coefficients[:, self._planes].astype(np.float32)
        lines = (own.reshape(-1, own.shape[3]) @ self._along_x.T).reshape(*own.shape[:3], -1)
        values = np.empty((3, self._count), np.float32)
        _gather(lines, self._along_z, self._along_y, self._runs, values)
        return values

    def adjoint(self, values: FloatArray) -> FloatArray:
        result = np.zeros(self._shape, np.float32)
        own = result[:, self._planes]
        lines = np.zeros((*own.shape[:3], len(self._along_x)), np.float32)
        _spread(values, self._along_z, self._along_y, self._runs, lines)
        own[...] = (lines.reshape(-1, lines.shape[3]) @ self._along_x).reshape(own.shape)
        return result


def _taps(basis: FloatArray) -> Taps:
    first = np.minimum((basis != 0).argmax(axis=1), basis.shape[1] - 4)
    return first, np.take_along_axis(basis, first[:, None] + np.arange(4), axis=1)


@njit(cache=True, fastmath=True, nogil=True)
def _gather(lines: FloatArray, along_z: Taps, along_y: Taps, runs: IntArray, values: FloatArray) -> None:
    """A run is z, y, and the first and the end of its x."""
    plane, width = np.empty(lines.shape[2] * lines.shape[3], np.float32), lines.shape[3]
    for axis in range(3):
        source, target, done = lines[axis].ravel(), values[axis], 0
        for run in range(len(runs)):
            z, y, start, end = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
            if run == 0 or z != runs[run - 1, 0]:
                _blend(source, 0, len(plane), along_z, z, plane, 0, len(plane))
            _blend(plane, start, width, along_y, y, target, done, end - start)
            done += end - start


@njit(cache=True, fastmath=True, nogil=True)
def _spread(values: FloatArray, along_z: Taps, along_y: Taps, runs: IntArray, lines: FloatArray) -> None:
    plane, width = np.zeros(lines.shape[2] * lines.shape[3], np.float32), lines.shape[3]
    for axis in range(3):
        source, target, done = values[axis], lines[axis].ravel(), 0
        for run in range(len(runs)):
            z, y, start, end = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
            _share_out(plane, start, width, along_y, y, source, done, end - start)
            done += end - start
            if run == len(runs) - 1 or z != runs[run + 1, 0]:
                _share_out(target, 0, len(plane), along_z, z, plane, 0, len(plane))
                plane[:] = 0


@njit(fastmath=True, _nrt=False)
def _blend(
    controls: FloatArray, start: int, stride: int, taps: Taps, position: int, values: FloatArray, at: int, count: int
) -> None:
    """Fills `count` values from four lines of the controls, `stride` apart. Unsigned indices need no test."""
    first, step, weights = np.uint64(start + taps[0][position] * stride), np.uint64(stride), taps[1]
    a, b, c, d = weights[position, 0], weights[position, 1], weights[position, 2], weights[position, 3]
    for n in range(np.uint64(count)):
        near, far = first + n, first + n + step + step
        blend = a * controls[near] + b * controls[near + step] + c * controls[far] + d * controls[far + step]
        values[np.uint64(at) + n] = blend


@njit(fastmath=True, _nrt=False)
def _share_out(
    controls: FloatArray, start: int, stride: int, taps: Taps, position: int, values: FloatArray, at: int, count: int
) -> None:
    """The adjoint of `_blend`."""
    for tap in range(4):
        first, weight = np.uint64(start + (taps[0][position] + tap) * stride), taps[1][position, tap]
        for n in range(np.uint64(count)):
            controls[first + n] += weight * values[np.uint64(at) + n]
