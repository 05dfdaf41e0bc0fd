"""The simulator runs any Python, also what a GPU's compiler refuses. So each kernel is compiled too, but not run."""

import re
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.cuda import compiler, dispatcher
from numba.cuda.cudadrv import devices as cuda_devices

from DoseEvaluationLib.gamma_cuda import search_on_cuda
from DoseReadyLib import devices
from Testing.DoseEvaluation.photons import test_photon_cuda
from Testing.DoseEvaluation.protons import test_cuda, test_monte_carlo
from Testing.figures import ROOT
from Testing.ScatterCorrection.reconstruction import test_projectors


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The arrays that no kernel filled hold anything.
def test_every_cuda_kernel_compiles_for_the_arguments_that_it_is_given(monkeypatch):
    compiled = set()

    def launcher(kernel, _):
        def compile_for(*arguments):
            if kernel.py_func not in compiled:
                compiler.compile_cuda(kernel.py_func, None, tuple(map(numba.typeof, arguments)), cc=(7, 5))
                compiled.add(kernel.py_func)

        return compile_for

    context = SimpleNamespace(device=SimpleNamespace(compute_capability=(7, 5)))
    monkeypatch.setattr(cuda_devices, "get_context", lambda *_: context)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: context.device)
    monkeypatch.setattr(dispatcher.CUDADispatcher, "__getitem__", launcher)
    monkeypatch.setattr(devices, "_cuda_fault", lambda: "")
    monkeypatch.setitem(sys.modules, "cupy", np)

    test_cuda.every_kernel("cuda")
    test_photon_cuda.every_kernel("cuda")
    test_monte_carlo.few_histories("cuda")
    test_projectors.both_ways("cuda")
    search_on_cuda[1, 1](np.ones((2, 2, 2), np.float32), (1.0, 1.0, 1.0), np.ones((1, 5)), 2.0, np.ones(1))

    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("[A-Z]*/*Lib/**/*.py"))
    assert len(compiled) == sum(len(re.findall("^@cuda.jit", source, re.MULTILINE)) for source in sources)
