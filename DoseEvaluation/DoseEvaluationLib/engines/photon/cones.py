"""Carries released energy along the axes of collapsed cones, through a lattice of cubes.

Each cone sweeps the lattice plane by plane along the axis that it is nearest to. A plane is one flat array, so that the
CPU's loop over it is vectorised. The lattice's outermost cells absorb everything, and so keep one row from the next.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

from DoseEvaluationLib.engines.photon.kernels import Cones
from DoseEvaluationLib.engines.photon.scratch import scratch
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS, arrays_on, run_on_cuda

_ABSORBING_MM = 1e7
_ORDERS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))
_GOLDEN = (math.sqrt(5) - 1) / 2
_ONE, _HALF, _NEGLIGIBLE = np.float32(1), np.float32(0.5), np.float32(1e-15)
_THREADS_PER_CONE = 512
"""A block has 65,536 registers, and a thread needs up to 70."""
_PLANES_IN_CACHE = 8
_inlined = register_jitable(forceinline=True, fastmath=True, error_model="numpy")


def add_transported(
    dose: FloatArray,
    released: FloatArray,
    cells_mm: FloatArray,
    cones: Cones,
    device: str,
    steps_from: tuple[int, ...] | None = None,
) -> None:
    """Add the dose from energy `released` per unit mass. `cells_mm` is each cell's water-equivalent width.

    Between planes a cone's energy is shared among the nearest cells. Over many planes that would blur it, so given
    `steps_from`, the number of the lattice's first cell along each axis, it moves by whole cells instead.
    The outermost cells of `released` and `cells_mm` are overwritten, and get no dose.
    """
    for axis, size in enumerate(released.shape):
        ends = (*[slice(None)] * axis, slice(None, None, max(size - 1, 1)))
        cells_mm[ends], released[ends] = _ABSORBING_MM, 0
    nearest = np.argmax(np.abs(cones.axes) + np.array([2e-6, 1e-6, 0]), axis=1)
    for axis in np.unique(nearest):
        order = _ORDERS[axis]
        source, widths_mm, swept = released, cells_mm, dose
        if axis:
            source, widths_mm, swept = scratch("turned over", (3, *released.transpose(order).shape), device)
            swept[:] = 0
            at_once = len(released) if device == "cuda" else _PLANES_IN_CACHE
            for start in range(0, len(released), at_once):
                some = slice(start, start + at_once)
                source[:, some], widths_mm[:, some] = released[some].transpose(order), cells_mm[some].transpose(order)
        flat = [values.reshape(len(values), -1) for values in (source, widths_mm, swept)]
        paths = _paths(cones, nearest == axis, order, source.shape, steps_from[axis] if steps_from else None)
        # [plane's parity, exponential, cell], with a row and two cells to spare at each end.
        flows = (2, 2, (source.shape[1] + 2) * source.shape[2] + 4)
        if device != "cuda":
            _sweep_on_cpu(*flat, *paths, np.zeros(flows, np.float32))
        else:
            count, threads = len(paths[0]), min(_THREADS_PER_CONE, flat[0].shape[1])
            arguments = (*flat, *paths, arrays_on(device).zeros((count, *flows), np.float32))
            run_on_cuda(_sweep_on_cuda, count * threads, *arguments, outputs=flat[2:], threads_per_block=threads)
        if axis:
            dose += swept.transpose(np.argsort(order).tolist())


def _paths(cones: Cones, chosen: BoolArray, order: tuple[int, ...], shape: tuple[int, ...], first: int | None) -> tuple:
    """For each cone: its constants, and for each step the plane, the flow's two upstream rows and their weights."""
    axes = cones.axes[chosen][:, order]
    lengths = 1 / np.abs(axes[:, :1])
    constants = np.column_stack([cones.shares[chosen], lengths / cones.lengths_mm[chosen]]).astype(np.float32)
    steps = np.arange(shape[0])
    planes = np.where(axes[:, :1] > 0, steps, steps[::-1])
    slopes = np.clip(axes[:, None, 1:] * lengths[..., None], -1, 1).round(6)
    if first is None:
        moves = np.broadcast_to(slopes, (len(axes), shape[0], 2))
    else:
        # Mirrored cones step together, which keeps the dose symmetric; the others do not, which keeps it smooth.
        phases = 97 * _GOLDEN * np.abs(slopes).sum(axis=2, keepdims=True) % 1
        across = np.abs(slopes) * (np.sign(axes[:, :1]) * (first + planes))[..., None] + phases
        moves = np.sign(slopes) * (np.floor(across) - np.floor(across - np.abs(slopes)))
    whole = np.floor(-moves)
    (row, column), (v, u) = whole.transpose(2, 0, 1), (-moves - whole).transpose(2, 0, 1)
    spare = shape[2] + 2
    near = spare + row * shape[2] + column
    places = np.stack([planes, near, near + shape[2] * (v > 0), np.full_like(near, spare)], axis=2).astype(np.uint32)
    weights = np.stack([(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u], axis=2).astype(np.float32)
    return constants, np.ascontiguousarray(places), np.ascontiguousarray(weights)


@_inlined
def _inflow(flow: Any, near: Any, far: Any, weights: Any) -> Any:
    one = np.uint64(1)
    upper = weights[0] * flow[near] + weights[1] * flow[near + one]
    return upper + weights[2] * flow[far] + weights[3] * flow[far + one]


@_inlined
def _cross(inflow: Any, released: Any, thickness: Any) -> tuple[Any, Any]:
    """What flows out of a cell, and the mean dose in it. exp(−x) is 1 / (1 + x + x²/2), which conserves energy too."""
    half = _ONE + _HALF * thickness
    surplus = (inflow - released) / (_ONE + thickness * half)
    # Numbers that fade into the subnormal range would slow the CPU a hundredfold.
    return released + surplus + _NEGLIGIBLE, released + surplus * half


@_inlined
def _advance(cell: Any, released: Any, width_mm: Any, step: Any) -> Any:
    """Carry a cone's two flows through one cell, and return the dose that they leave."""
    before, after, constants, (near, far, here), weights = step
    short_in = _inflow(before[0], near + cell, far + cell, weights)
    long_in = _inflow(before[1], near + cell, far + cell, weights)
    after[0][here + cell], short_dose = _cross(short_in, released * constants[0], width_mm * constants[2])
    after[1][here + cell], long_dose = _cross(long_in, released * constants[1], width_mm * constants[3])
    return short_dose + long_dose


@_inlined
def _step(number: int, constants: Any, places: Any, weights: Any, flows: Any) -> tuple:
    """What all the cells of a plane share, as plain numbers that stay in registers."""
    old, new = number % 2, 1 - number % 2
    return (
        (flows[old, 0], flows[old, 1]),
        (flows[new, 0], flows[new, 1]),
        (constants[0], constants[1], constants[2], constants[3]),
        (np.uint64(places[number, 1]), np.uint64(places[number, 2]), np.uint64(places[number, 3])),
        (weights[number, 0], weights[number, 1], weights[number, 2], weights[number, 3]),
    )


@numba.njit(**CPU_OPTIONS)
def _sweep_on_cpu(source: Any, cells_mm: Any, dose: Any, constants: Any, places: Any, weights: Any, flows: Any) -> None:
    for cone in range(len(constants)):
        for number in range(len(source)):
            plane, step = places[cone, number, 0], _step(number, constants[cone], places[cone], weights[cone], flows)
            released, widths_mm, left = source[plane], cells_mm[plane], dose[plane]
            for cell in range(len(left)):
                left[cell] += _advance(np.uint64(cell), released[cell], widths_mm[cell], step)


@cuda.jit(**CUDA_OPTIONS)
def _sweep_on_cuda(
    source: Any, cells_mm: Any, dose: Any, constants: Any, places: Any, weights: Any, flows: Any
) -> None:
    """One block a cone, as each plane needs the whole of the plane before it."""
    cone = cuda.blockIdx.x
    for number in range(len(source)):
        plane, step = places[cone, number, 0], _step(number, constants[cone], places[cone], weights[cone], flows[cone])
        for cell in range(cuda.threadIdx.x, source.shape[1], cuda.blockDim.x):
            left = _advance(np.uint64(cell), source[plane, cell], cells_mm[plane, cell], step)
            cuda.atomic.add(dose, (plane, cell), left)
        cuda.syncthreads()
