"""numba reads its switch for the CUDA simulator once, so the CUDA launchers run in a process of their own."""

import os
import subprocess
import sys

import numpy as np

from Testing.figures import ROOT


def assert_cuda_equals_cpu(arrays_on, folder):
    """`arrays_on(device)` gives arrays by name, and is a function at the top of a test module."""
    script = (
        f"import sys, numpy; from {arrays_on.__module__} import {arrays_on.__name__} as arrays_on; "
        "numpy.savez(sys.argv[1], **arrays_on('cuda'))"
    )
    command = [sys.executable, "-c", script, folder / "cuda.npz"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
    with np.load(folder / "cuda.npz") as on_cuda:
        for name, on_cpu in arrays_on("cpu").items():
            assert on_cpu.max() > 0
            np.testing.assert_allclose(on_cuda[name], on_cpu, atol=1e-4 * on_cpu.max())
