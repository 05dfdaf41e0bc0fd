"""What can be asked of the worker, and the packages that each request needs."""

from dataclasses import dataclass

BUNDLED = {"numpy": "2.0", "pillow": "10", "pydicom": "3.0", "scipy": "1.13", "SimpleITK": "2.4"}
"""The oldest version that we accept of each package that Slicer brings along."""

INSTALLED_ON_DEMAND = {
    "dask": "2024.8",
    "distributed": "2024.8",
    "filelock": "3.16",
    "huggingface-hub": "1.0",
    "jinja2": "3.1",
    "matplotlib": "3.8",
    "numba": "0.60",
    "onnx": "1.17",
    "onnxruntime": "1.20",
    "safetensors": "0.4",
    "scikit-image": "0.24",
    "scikit-learn": "1.5",
    "threadpoolctl": "3.1",
    "torch": "2.9",
    "xraylib": "4.3",
}

KERNELS = ("numba", "threadpoolctl")
"""What compiled loops need."""

MESSAGE_MARK = "\x1eDoseReady "
"""Starts each of the worker's messages. Whatever else it prints is its log."""


@dataclass(frozen=True)
class Task:
    """A module whose `run(folder, **arguments)` calls one calculation, writing files only into `folder`."""

    module: str
    packages: tuple[str, ...] = ()
    """What it needs besides the bundled ones."""

    def oldest_versions(self) -> dict[str, str]:
        return BUNDLED | {package: INSTALLED_ON_DEMAND[package] for package in self.packages}
