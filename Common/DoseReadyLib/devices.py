"""Where kernels run. A per-item function is written once, with `numba.extending.register_jitable`, and has two thin
launchers: `cpu(first, last, *arguments)`, compiled with `nogil=True`, and a CUDA kernel with one thread an item.

Shared functions avoid `min` and `max`: numba's own CUDA target cannot compile them, though its simulator runs them.
"""

import functools
import importlib.util
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import cores, in_threads

THREADS_PER_BLOCK = 128
CHUNKS_PER_CORE = 4
CPU_OPTIONS = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy", "_nrt": False}
"""For launchers that allocate nothing. With `_nrt` on, every call would count references to its arrays."""
CUDA_OPTIONS = {"cache": True, "fastmath": True}


def choose_device(requested: str = "auto") -> str:
    """Either "cpu" or "cuda". numba's CUDA simulator is far too slow to be chosen unasked."""
    if requested == "cpu":
        return "cpu"
    import numba

    if requested == "auto":
        return "cpu" if numba.config.ENABLE_CUDASIM or _cuda_fault() else "cuda"
    if fault := _cuda_fault():
        raise InputError(f"The CUDA device cannot be used: {fault}. Choose the device cpu or auto.")
    return "cuda"


def arrays_on(device: str) -> Any:
    """The module whose arrays live there: NumPy, or CuPy with the same functions. The simulator takes NumPy's."""
    import numba
    import numpy as np

    return importlib.import_module("cupy") if device == "cuda" and not numba.config.ENABLE_CUDASIM else np


def placed_on(device: str, value: Any) -> Any:
    """An array, or plain tuples of them."""
    if isinstance(value, tuple):
        return tuple(placed_on(device, part) for part in value)
    return arrays_on(device).asarray(value)


def on_host(array: Any) -> Any:
    return array.get() if _is_on_gpu(array) else array


def run_on_cpu(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Share `kernel(first, last, *arguments)` over `range(count)` between the cores."""
    import numba

    threads = min(numba.config.NUMBA_NUM_THREADS, cores())
    size = max(-(-count // (threads * CHUNKS_PER_CORE)) if threads > 1 else count, 1)
    list(in_threads(lambda first: kernel(first, min(first + size, count), *arguments), range(0, count, size), threads))


def run_on_cuda(
    kernel: Any, count: int, *arguments: Any, outputs: Sequence[Any], threads_per_block: int = THREADS_PER_BLOCK
) -> None:
    """Run `kernel(*arguments)` in at least `count` threads. The host's arrays are copied over, and `outputs` back."""
    import numpy as np
    from numba import cuda

    if count == 0:
        return
    copies: dict[int, Any] = {}

    def on_device(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(on_device, value))
        if isinstance(value, np.ndarray):
            value = copies.setdefault(id(value), arrays_on("cuda").array(value))
        # CuPy and numba queue their work on the same stream, so neither need wait.
        return cuda.as_cuda_array(value, sync=False) if _is_on_gpu(value) else value

    kernel[-(-count // threads_per_block), threads_per_block](*on_device(arguments))
    for array in outputs:
        if isinstance(array, np.ndarray):
            np.copyto(array, on_host(copies[id(array)]))


def _is_on_gpu(value: Any) -> bool:
    return hasattr(type(value), "__cuda_array_interface__")


@functools.cache
def _cuda_fault() -> str:
    """Why CUDA fails, or nothing. A driver can list a GPU that cannot compile or run a kernel, so one is run."""
    import numba

    if not (numba.config.ENABLE_CUDASIM or all(map(importlib.util.find_spec, ("cupy", "numba_cuda")))):
        return "the packages of doseready[gpu] are not installed"
    try:
        from numba import cuda

        if not cuda.is_available():
            return "no NVIDIA GPU with a working driver was found"
        warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")

        @cuda.jit(**CUDA_OPTIONS)
        def double(values: Any) -> None:
            values[0] *= 2

        values = arrays_on("cuda").ones(1, "float32")
        run_on_cuda(double, 1, values, outputs=[values], threads_per_block=1)
        return "" if values[0] == 2 else "it gave a wrong result in a trial"
    except Exception as error:  # Drivers and toolkits fail in ways of their own.
        return f"a trial failed with {type(error).__name__}"
