"""A TorchScript network. Loading one can run any code."""

import warnings
from collections.abc import Callable

import torch

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.networks.runtime import torch_device
from SyntheticCTLib.published.sources import Files


def load_network(files: Files, name: str) -> Callable[[FloatArray], FloatArray]:
    device = torch_device()
    # torch opens a path itself only if it is ASCII, on Windows.
    with files(name).open("rb") as file, warnings.catch_warnings(action="ignore"):
        network = torch.jit.load(file, map_location=device).eval().float()

    @torch.no_grad()
    def run(batch: FloatArray) -> FloatArray:
        output = network(torch.from_numpy(batch).to(device))
        return (output[0] if isinstance(output, (list, tuple)) else output).cpu().numpy()

    return run
