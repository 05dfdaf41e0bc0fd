"""Each ray's dose, sorted into classes by how far it has spread sideways; and the transpose, for optimisation."""

from typing import Any, NamedTuple

import numba
from numba import cuda
from numba.extending import register_jitable

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS, run_on_cpu, run_on_cuda

TABLE_STEP_MM = 0.2
CORE, SCATTER, HALO = range(3)


class Transport(NamedTuple):
    """What protons meet on a stack of planes. Layers are in order of falling energy, and variances are in mm²."""

    water_mm: FloatArray
    """[plane, ray]"""
    lever: FloatArray
    """[plane, ray]: times the table's SCATTER entry, the variance from scattering in the patient."""
    drift_variance: FloatArray
    """[plane, layer]: what the spot gains beyond the skin, from its divergence and the range shifter."""
    tables: FloatArray
    """[water depth, layer, CORE or SCATTER or HALO + Gaussian]"""
    class_variances: FloatArray
    """Of the core's classes. One class for each of the halo's three Gaussians follows them."""


def deposit(transport: Transport, fluence: FloatArray, classes: FloatArray, device: str) -> None:
    """Add the dose of `fluence[ray, layer]` to `classes[class, plane, ray]`."""
    _launch(transport, fluence, classes, False, device)


def collect(transport: Transport, fluence: FloatArray, classes: FloatArray, device: str) -> None:
    """The transpose of `deposit`: add to `fluence`."""
    _launch(transport, fluence, classes, True, device)


def _launch(transport: Transport, fluence: FloatArray, classes: FloatArray, transposed: bool, device: str) -> None:
    arguments = (fluence, classes, transposed, tuple(transport))
    if device == "cuda":
        run_on_cuda(_exchange_on_cuda, len(fluence), *arguments, outputs=[fluence if transposed else classes])
    else:
        run_on_cpu(_exchange_on_cpu, len(fluence), *arguments)


@register_jitable
def _class_below(variance: float, class_variances: Any, guess: int) -> tuple[int, float]:
    """The class below a variance, and the share that the next one must take for the mixture to have that variance."""
    while guess > 0 and variance < class_variances[guess]:
        guess -= 1
    while guess < class_variances.shape[0] - 2 and variance > class_variances[guess + 1]:
        guess += 1
    share = (variance - class_variances[guess]) / (class_variances[guess + 1] - class_variances[guess])
    return guess, 0.0 if share < 0 else share if share < 1 else 1.0


@register_jitable
def _exchange(plane: int, ray: int, fluence: Any, classes: Any, transposed: bool, transport: Any) -> None:
    water_mm, lever, drift_variance, tables, class_variances = transport
    position = water_mm[plane, ray] * (1 / TABLE_STEP_MM)
    row = int(position)
    if row >= tables.shape[0] - 1:
        return
    between = position - row
    first = class_variances.shape[0]
    narrow = middle = wide = 0.0
    if transposed:
        narrow, middle, wide = (
            classes[first, plane, ray],
            classes[first + 1, plane, ray],
            classes[first + 2, plane, ray],
        )
    below = 0
    for layer in range(tables.shape[1]):
        if tables[row, layer, CORE] == 0:
            break
        if not transposed and fluence[ray, layer] == 0:
            continue
        core = tables[row, layer, CORE] * (1 - between) + tables[row + 1, layer, CORE] * between
        variance = drift_variance[plane, layer] + tables[row, layer, SCATTER] * lever[plane, ray]
        below, share = _class_below(variance, class_variances, below)
        if transposed:
            spread = classes[below, plane, ray] * (1 - share) + classes[below + 1, plane, ray] * share
            fluence[ray, layer] += (
                core * spread
                + tables[row, layer, HALO] * narrow
                + tables[row, layer, HALO + 1] * middle
                + tables[row, layer, HALO + 2] * wide
            )
        else:
            classes[below, plane, ray] += fluence[ray, layer] * core * (1 - share)
            classes[below + 1, plane, ray] += fluence[ray, layer] * core * share
            narrow += fluence[ray, layer] * tables[row, layer, HALO]
            middle += fluence[ray, layer] * tables[row, layer, HALO + 1]
            wide += fluence[ray, layer] * tables[row, layer, HALO + 2]
    if not transposed:
        classes[first, plane, ray] += narrow
        classes[first + 1, plane, ray] += middle
        classes[first + 2, plane, ray] += wide


@numba.njit(**CPU_OPTIONS)
def _exchange_on_cpu(first: int, last: int, fluence: Any, classes: Any, transposed: bool, transport: Any) -> None:
    for plane in range(classes.shape[1]):
        for ray in range(first, last):
            _exchange(plane, ray, fluence, classes, transposed, transport)


@cuda.jit(**CUDA_OPTIONS)
def _exchange_on_cuda(fluence: Any, classes: Any, transposed: bool, transport: Any) -> None:
    ray = cuda.grid(1)
    if ray < fluence.shape[0]:
        for plane in range(classes.shape[1]):
            _exchange(plane, ray, fluence, classes, transposed, transport)
