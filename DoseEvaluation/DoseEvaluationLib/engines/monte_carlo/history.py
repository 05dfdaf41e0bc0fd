"""One proton from the source to its end, and the launchers that run many.

Between hinges it flies straight through the cells, and scores its track length times water's stopping power. Hinges
lie at residual ranges, not at places, so that a history takes the same turns in two similar CTs.
"""

from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

from DoseEvaluationLib.engines.monte_carlo import tables
from DoseEvaluationLib.engines.monte_carlo.interactions import ONE, ZERO, at_hinge, next_step, real
from DoseEvaluationLib.engines.monte_carlo.lattice import BLOCK_CELLS
from DoseEvaluationLib.engines.monte_carlo.random_numbers import STRIDE, mixed
from DoseEvaluationLib.engines.monte_carlo.source import emitted
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS

_ROWS_PER_MM, _PER_BLOCK = real(tables.ROWS_PER_MM), real(1 / BLOCK_CELLS)
_GAS = real(0.02)
"""Below this stopping power, a cell takes too little energy for the difference of two energies to be precise."""
_ALMOST_ZERO, _SLACK_MM, _SIDEWAYS = real(1e-9), real(0.002), real(0.05)


@register_jitable
def _history(index: int, count: int, keys: Any, source: Any, cells: Any, water: Any, dose: Any, add: Any) -> None:
    beams, materials = source[3], cells[4]
    counter = mixed(keys[0] + np.uint64(index) * STRIDE)
    beam, x, y, z, stretch, proton = emitted(index, count, keys, mixed(counter), source, water[4])

    # The range shifter, in beam coordinates. Without one, the proton starts at its exit.
    exit_mm, power = beams[beam, 3, 2], beams[beam, 3, 3] * stretch
    while z < exit_mm:
        counter += STRIDE
        bits = mixed(counter)
        u, v, w, range_mm, top_mm, birth_mm, weight = proton
        step_mm, hinge_mm = next_step(top_mm, bits)
        to_exit_mm, to_hinge_mm = (exit_mm - z) / w, (range_mm - hinge_mm) / power
        if to_exit_mm <= to_hinge_mm:
            x, y, z, range_mm = x + u * to_exit_mm, y + v * to_exit_mm, exit_mm, range_mm - to_exit_mm * power
            proton = u, v, w, range_mm, range_mm, birth_mm, weight
        else:
            if hinge_mm <= ZERO:
                return
            x, y, z = x + u * to_hinge_mm, y + v * to_hinge_mm, z + w * to_hinge_mm
            proton = at_hinge((u, v, w, hinge_mm, top_mm, birth_mm, weight), step_mm, bits, source[4], beam, water)
            if proton[2] < _SIDEWAYS or proton[6] <= ZERO:
                return

    u, v, w, range_mm, top_mm, birth_mm, weight = proton
    x, y, z = _turned(beams, beam, x, y, z)
    u, v, w = _turned(beams, beam, u, v, w)
    x, y, z = x + beams[beam, 0, 3], y + beams[beam, 1, 3], z + beams[beam, 2, 3]
    per_x, per_y, per_z = cells[3][0], cells[3][1], cells[3][2]
    enters, x, y, z = _entry(x * per_x, y * per_y, z * per_z, u * per_x, v * per_y, w * per_z, cells)
    while enters and weight > ZERO:
        counter += STRIDE
        bits = mixed(counter)
        step_mm, hinge_mm = next_step(top_mm, bits)
        i, j, k = u * per_x, v * per_y, w * per_z
        flight_mm, cell = _fly(x, y, z, i, j, k, range_mm, hinge_mm, stretch, weight, cells, water[0], dose, add)
        if flight_mm < ZERO or hinge_mm <= ZERO:
            return
        x, y, z = x + i * flight_mm, y + j * flight_mm, z + k * flight_mm
        proton = u, v, w, hinge_mm, top_mm, birth_mm, weight
        u, v, w, range_mm, top_mm, birth_mm, weight = at_hinge(proton, step_mm, bits, materials, cells[1][cell], water)


@register_jitable
def _turned(beams: Any, beam: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    return (
        beams[beam, 0, 0] * x + beams[beam, 0, 1] * y + beams[beam, 0, 2] * z,
        beams[beam, 1, 0] * x + beams[beam, 1, 1] * y + beams[beam, 1, 2] * z,
        beams[beam, 2, 0] * x + beams[beam, 2, 1] * y + beams[beam, 2, 2] * z,
    )


@register_jitable
def _entry(x: Any, y: Any, z: Any, i: Any, j: Any, k: Any, cells: Any) -> tuple[Any, Any, Any, Any]:
    """Whether a line comes near matter, and where it first does. Places are in cells, and (i, j, k) in cells a mm."""
    clearances_mm, size = cells[2], cells[5]
    first_mm, last_mm = _within(x, i, size[0], real(-1e4), real(1e4))
    first_mm, last_mm = _within(y, j, size[1], first_mm, last_mm)
    first_mm, last_mm = _within(z, k, size[2], first_mm, last_mm)
    at_mm = first_mm + _SLACK_MM
    while at_mm < last_mm - _SLACK_MM:
        a, b, c = x + i * at_mm, y + j * at_mm, z + k * at_mm
        clear_mm = clearances_mm[np.uint32(c * _PER_BLOCK), np.uint32(b * _PER_BLOCK), np.uint32(a * _PER_BLOCK)]
        if clear_mm < ONE:
            return True, a, b, c
        at_mm += clear_mm
    return False, x, y, z


@register_jitable
def _within(place: Any, rate: Any, size: Any, first_mm: Any, last_mm: Any) -> tuple[Any, Any]:
    """Narrows a stretch of the line to where it is between the border cells of one axis."""
    per_cell_mm = ONE / (rate + _ALMOST_ZERO if rate >= ZERO else rate - _ALMOST_ZERO)
    low_mm, high_mm = (ONE - place) * per_cell_mm, (real(size) - ONE - place) * per_cell_mm
    if rate < ZERO:
        low_mm, high_mm = high_mm, low_mm
    return low_mm if low_mm > first_mm else first_mm, high_mm if high_mm < last_mm else last_mm


@register_jitable
def _crossings(place: Any, rate: Any, stride: Any) -> tuple[Any, Any, Any, Any]:
    """Along one axis: the cell's offset, the way to the next face and between faces, and the offset of a crossing."""
    whole = np.int32(place)
    between_mm, behind = ONE / (abs(rate) + _ALMOST_ZERO), place - real(whole)
    forward = rate >= ZERO
    return (
        whole * stride,
        (ONE - behind if forward else behind) * between_mm,
        between_mm,
        stride if forward else -stride,
    )


@register_jitable
def _left_mev(to_deposit_mev: Any, range_mm: Any) -> tuple[Any, Any]:
    """And its slope over one row."""
    place = range_mm * _ROWS_PER_MM
    row = np.int32(place)
    below = to_deposit_mev[np.uint32(row)]
    slope = to_deposit_mev[np.uint32(row + 1)] - below
    return below + slope * (place - real(row)), slope


@register_jitable
def _fly(
    x: Any,
    y: Any,
    z: Any,
    i: Any,
    j: Any,
    k: Any,
    range_mm: Any,
    hinge_mm: Any,
    stretch: Any,
    weight: Any,
    cells: Any,
    to_deposit_mev: Any,
    dose: Any,
    add: Any,
) -> tuple[Any, Any]:
    """The distance to the hinge, which is negative if the proton leaves first, and the hinge's cell."""
    powers, size = cells[0], cells[5]
    column, next_x, between_x, step_x = _crossings(x, i, 1)
    row, next_y, between_y, step_y = _crossings(y, j, size[0])
    plane, next_z, between_z, step_z = _crossings(z, k, size[0] * size[1])
    index, at_mm = column + row + plane, ZERO
    before_mev, slope = _left_mev(to_deposit_mev, range_mm)
    while True:
        cell = np.uint64(index)
        power = powers[cell]
        face_mm = next_x if next_x < next_y else next_y
        face_mm = face_mm if face_mm < next_z else next_z
        after_mm = range_mm - (face_mm - at_mm) * (power * stretch)
        if power < ZERO:
            return -ONE, cell
        if after_mm <= hinge_mm and power > ZERO:
            add(dose, cell, weight * (before_mev - _left_mev(to_deposit_mev, hinge_mm)[0]) / power)
            return at_mm + abs(range_mm - hinge_mm) / (power * stretch), cell
        after_mev, slope = _left_mev(to_deposit_mev, after_mm)
        if power > _GAS:
            add(dose, cell, weight * (before_mev - after_mev) / power)
        else:
            add(dose, cell, weight * slope * _ROWS_PER_MM * (face_mm - at_mm))
        range_mm, before_mev, at_mm = after_mm, after_mev, face_mm
        crosses_x, crosses_y, crosses_z = next_x <= face_mm, next_y <= face_mm, next_z <= face_mm
        index += step_x * crosses_x + step_y * crosses_y + step_z * crosses_z
        next_x += between_x * real(crosses_x)
        next_y += between_y * real(crosses_y)
        next_z += between_z * real(crosses_z)


@register_jitable
def _add(dose: Any, cell: Any, amount: Any) -> None:
    dose[cell] += amount


@register_jitable
def _add_atomically(dose: Any, cell: Any, amount: Any) -> None:
    cuda.atomic.add(dose, cell, amount)


@numba.njit(**CPU_OPTIONS)
def histories_on_cpu(count: int, keys: Any, source: Any, cells: Any, water: Any, dose: Any) -> None:
    for index in range(count):
        _history(index, count, keys, source, cells, water, dose, _add)


@cuda.jit(**CUDA_OPTIONS)
def histories_on_cuda(count: int, keys: Any, source: Any, cells: Any, water: Any, dose: Any) -> None:
    if cuda.grid(1) < count:
        _history(cuda.grid(1), count, keys, source, cells, water, dose, _add_atomically)
