"""Kernels that take values from a patient's grid to a lattice and back, one row at a time."""

from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS

_ZERO, _ONE = np.float32(0), np.float32(1)
_inlined = register_jitable(forceinline=True, fastmath=True, error_model="numpy")


def flat(volume: FloatArray) -> tuple:
    """For `_at`: the values, the steps from row to row and plane to plane, and the largest x, y and z."""
    _, height, width = volume.shape
    return volume.ravel(), np.uint64(width), np.uint64(width * height), *(np.array(volume.shape[::-1], "f4") - 1.001)


@_inlined
def _split(place: Any, largest: Any) -> tuple[Any, Any]:
    place = place if place > _ZERO else _ZERO
    place = place if place < largest else largest
    whole = np.int32(place)
    return np.uint64(whole), place - np.float32(whole)


@_inlined
def _along_row(values: Any, at: Any, u: Any) -> Any:
    return values[at] + u * (values[at + np.uint64(1)] - values[at])


@_inlined
def _at(volume: Any, x: Any, y: Any, z: Any) -> Any:
    """Trilinear. A border of zeros spares it the tests of `ray_tracing.interpolate`, which take most of the time."""
    values, row, plane, largest_x, largest_y, largest_z = volume
    (i, u), (j, v), (k, w) = _split(x, largest_x), _split(y, largest_y), _split(z, largest_z)
    at = k * plane + j * row + i
    near, far = _along_row(values, at, u), _along_row(values, at + plane, u)
    near += v * (_along_row(values, at + row, u) - near)
    far += v * (_along_row(values, at + plane + row, u) - far)
    return near + w * (far - near)


@_inlined
def _log(value: Any) -> Any:
    """By a series that is right to 0.1 mm of depth even at the machine's head."""
    t = (value - _ONE) / (value + _ONE)
    s = t * t
    series = np.float32(2 / 7) + s * (np.float32(2 / 9) + s * np.float32(2 / 11))
    return t * (np.float32(2) + s * (np.float32(2 / 3) + s * (np.float32(2 / 5) + s * series)))


@_inlined
def _sample(row: int, values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float) -> None:
    plane, j = row // len(ys), row % len(ys)
    scale = scales[plane]
    y, depth = ys[j] * scale, source_mm * (scale - 1)
    u = np.float32(to_index[0, 1] * y + to_index[0, 2] * depth + to_index[0, 3])
    v = np.float32(to_index[1, 1] * y + to_index[1, 2] * depth + to_index[1, 3])
    w = np.float32(to_index[2, 1] * y + to_index[2, 2] * depth + to_index[2, 3])
    du, dv, dw = (
        np.float32(to_index[0, 0] * scale),
        np.float32(to_index[1, 0] * scale),
        np.float32(to_index[2, 0] * scale),
    )
    line = values[plane, j]
    for i in range(len(xs)):
        line[i] = _at(volume, u + du * xs[i], v + dv * xs[i], w + dw * xs[i])


@_inlined
def _on_row(form: Any, j: int, k: int) -> tuple[Any, Any]:
    return np.float32(form[1] * j + form[2] * k + form[3]), np.float32(form[0])


@_inlined
def _add(row: int, total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int) -> None:
    k, j = row // total.shape[1], row % total.shape[1]
    low, high = 0.0, total.shape[2] - 1.0
    for face in range(len(faces)):
        slope, inside = faces[face, 0], faces[face, 1] * j + faces[face, 2] * k + faces[face, 3]
        if inside + slope * low < 0:
            if inside + slope * high < 0:
                return
            low = -inside / slope
        elif inside + slope * high < 0:
            high = -inside / slope
    scale_0, scale_step = _on_row(to_rays[0], j, k)
    (y_0, y_step), (x_0, x_step) = _on_row(to_rays[1], j, k), _on_row(to_rays[2], j, k)
    line, planes, first = total[k, j], np.float32(planes_per_log), np.float32(first_plane)
    for i in range(int(low + 0.999999), int(high) + 1):
        along = np.float32(i)
        scale = scale_0 + scale_step * along
        x, y = (x_0 + x_step * along) / scale, (y_0 + y_step * along) / scale
        line[np.uint64(i)] += _at(values, x, y, _log(scale) * planes - first)


@numba.njit(**CPU_OPTIONS)
def sample_on_cpu(
    first: int, last: int, values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float
) -> None:
    for row in range(first, last):
        _sample(row, values, volume, to_index, scales, ys, xs, source_mm)


@cuda.jit(**CUDA_OPTIONS)
def sample_on_cuda(values: Any, volume: Any, to_index: Any, scales: Any, ys: Any, xs: Any, source_mm: float) -> None:
    row = cuda.grid(1)
    if row < len(scales) * len(ys):
        _sample(row, values, volume, to_index, scales, ys, xs, source_mm)


@numba.njit(**CPU_OPTIONS)
def add_on_cpu(
    first: int, last: int, total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int
) -> None:
    for row in range(first, last):
        _add(row, total, values, to_rays, faces, planes_per_log, first_plane)


@cuda.jit(**CUDA_OPTIONS)
def add_on_cuda(total: Any, values: Any, to_rays: Any, faces: Any, planes_per_log: float, first_plane: int) -> None:
    row = cuda.grid(1)
    if row < total.shape[0] * total.shape[1]:
        _add(row, total, values, to_rays, faces, planes_per_log, first_plane)
