"""The loops behind `fields`. A frame is [(first node, step), (z, y, x)] in mm."""

import numpy as np
from numba import njit

from DoseReadyLib.arrays import FloatArray

INVERSION_STEPS, INVERSION_TOLERANCE_MM = 100, 0.005


@njit(cache=True, fastmath=True, nogil=True)
def _cell(index: np.float32, count: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """The neighbours on either side, and the share of the second."""
    within = min(max(np.float32(index), np.float32(0)), np.float32(count - 1))
    low = np.int32(within)
    return np.uint32(low), np.uint32(min(int(low) + 1, count - 1)), within - np.float32(low)


@njit(cache=True, fastmath=True, nogil=True)
def _vector_at(
    field: FloatArray, frame: FloatArray, z: np.float32, y: np.float32, x: np.float32
) -> tuple[np.float32, np.float32, np.float32]:
    k0, k1, fz = _cell((z - frame[0, 0]) / frame[1, 0], field.shape[0])
    j0, j1, fy = _cell((y - frame[0, 1]) / frame[1, 1], field.shape[1])
    i0, i1, fx = _cell((x - frame[0, 2]) / frame[1, 2], field.shape[2])
    one = np.float32(1)
    dz = dy = dx = np.float32(0)
    for k, of_plane in ((k0, one - fz), (k1, fz)):
        for j, of_row in ((j0, one - fy), (j1, fy)):
            first, second = of_plane * of_row * (one - fx), of_plane * of_row * fx
            dz += first * field[k, j, i0, 0] + second * field[k, j, i1, 0]
            dy += first * field[k, j, i0, 1] + second * field[k, j, i1, 1]
            dx += first * field[k, j, i0, 2] + second * field[k, j, i1, 2]
    return dz, dy, dx


@njit(cache=True, fastmath=True, nogil=True)
def compose(first: FloatArray, frame: FloatArray, second: FloatArray, its_frame: FloatArray, out: FloatArray) -> None:
    for k, j, i in np.ndindex(first.shape[:3]):
        z, y, x = _node_mm(frame, k, j, i)
        dz, dy, dx = first[k, j, i, 0], first[k, j, i, 1], first[k, j, i, 2]
        ez, ey, ex = _vector_at(second, its_frame, z + dz, y + dy, x + dx)
        out[k, j, i, 0], out[k, j, i, 1], out[k, j, i, 2] = dz + ez, dy + ey, dx + ex


@njit(cache=True, fastmath=True, nogil=True)
def invert(field: FloatArray, frame: FloatArray, out: FloatArray) -> None:
    """A fixed-point iteration from the neighbour's answer, whose step is halved whenever it overshoots."""
    dz = dy = dx = np.float32(0)
    for k, j, i in np.ndindex(field.shape[:3]):
        z, y, x = _node_mm(frame, k, j, i)
        share, last = np.float32(1), np.float32(1e30)
        for _ in range(INVERSION_STEPS):
            ez, ey, ex = _vector_at(field, frame, z + dz, y + dy, x + dx)
            error = (dz + ez) ** 2 + (dy + ey) ** 2 + (dx + ex) ** 2
            if error < INVERSION_TOLERANCE_MM**2:
                break
            if error > np.float32(0.9) * last:
                share = max(share * np.float32(0.5), np.float32(0.2))
            dz, dy, dx, last = dz - share * (dz + ez), dy - share * (dy + ey), dx - share * (dx + ex), error
        out[k, j, i, 0], out[k, j, i, 1], out[k, j, i, 2] = dz, dy, dx


@njit(cache=True, fastmath=True, nogil=True)
def _node_mm(frame: FloatArray, k: int, j: int, i: int) -> tuple[np.float32, np.float32, np.float32]:
    return (
        frame[0, 0] + np.float32(k) * frame[1, 0],
        frame[0, 1] + np.float32(j) * frame[1, 1],
        frame[0, 2] + np.float32(i) * frame[1, 2],
    )


@njit(cache=True, fastmath=True, nogil=True)
def warp(
    volume: FloatArray,
    field: FloatArray,
    nodes: FloatArray,
    frame: FloatArray,
    to_index: FloatArray,
    cubic: bool,
    out: FloatArray,
) -> None:
    """The field is interpolated to each row once, at the nodes' columns, and then only along the row."""
    row = np.empty((field.shape[2], 3), np.float32)
    for k, j in np.ndindex(out.shape[:2]):
        z, y, _ = _node_mm(frame, k, j, 0)
        for n in range(len(row)):
            row[n, 0], row[n, 1], row[n, 2] = _vector_at(field, nodes, z, y, _node_mm(nodes, 0, 0, n)[2])
        for i in range(out.shape[2]):
            x = _node_mm(frame, k, j, i)[2]
            n0, n1, share = _cell((x - nodes[0, 2]) / nodes[1, 2], len(row))
            a = z + row[n0, 0] + share * (row[n1, 0] - row[n0, 0])
            b = y + row[n0, 1] + share * (row[n1, 1] - row[n0, 1])
            c = x + row[n0, 2] + share * (row[n1, 2] - row[n0, 2])
            k0, k1, fz = _cell(
                to_index[0, 0] * a + to_index[0, 1] * b + to_index[0, 2] * c + to_index[0, 3], len(volume)
            )
            j0, j1, fy = _cell(
                to_index[1, 0] * a + to_index[1, 1] * b + to_index[1, 2] * c + to_index[1, 3], volume.shape[1]
            )
            i0, i1, fx = _cell(
                to_index[2, 0] * a + to_index[2, 1] * b + to_index[2, 2] * c + to_index[2, 3], volume.shape[2]
            )
            if cubic:
                total = np.float32(0)
                (first, of_first), (second, of_second), (third, of_third), (fourth, of_fourth) = _taps(
                    i0, i1, fx, volume.shape[2]
                )
                rows = _taps(j0, j1, fy, volume.shape[1])
                for p, of_plane in _taps(k0, k1, fz, len(volume)):
                    for q, of_row in rows:
                        outer = of_first * volume[p, q, first] + of_fourth * volume[p, q, fourth]
                        inner = of_second * volume[p, q, second] + of_third * volume[p, q, third]
                        total += of_plane * of_row * (outer + inner)
                out[k, j, i] = total
            else:
                v00 = volume[k0, j0, i0] + fx * (volume[k0, j0, i1] - volume[k0, j0, i0])
                v01 = volume[k0, j1, i0] + fx * (volume[k0, j1, i1] - volume[k0, j1, i0])
                v10 = volume[k1, j0, i0] + fx * (volume[k1, j0, i1] - volume[k1, j0, i0])
                v11 = volume[k1, j1, i0] + fx * (volume[k1, j1, i1] - volume[k1, j1, i0])
                v0, v1 = v00 + fy * (v01 - v00), v10 + fy * (v11 - v10)
                out[k, j, i] = v0 + fz * (v1 - v0)


@njit(cache=True, fastmath=True, nogil=True)
def _taps(low: np.uint32, high: np.uint32, t: np.float32, count: int) -> tuple[tuple[np.uint32, np.float32], ...]:
    """Indices and weights of Keys' cubic convolution."""
    half, rest = np.float32(0.5), np.float32(1) - t
    before, after = -half * t * rest * rest, -half * t * t * rest
    return (
        (np.uint32(max(int(low), 1) - 1), before),
        (low, rest - before - before + after),
        (high, t + before - after - after),
        (np.uint32(min(int(high) + 1, count - 1)), after),
    )
