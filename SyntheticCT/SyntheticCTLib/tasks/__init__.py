"""What the module's logic asks of the worker process: one file a task, calling what its command calls."""

from DoseReadyLib.worker.task import KERNELS, Task
from SyntheticCTLib.methods import NETWORK_METHODS

_PREPARATION = (*KERNELS, "scikit-image")
ONNX, HUB = ("onnx", "onnxruntime"), ("huggingface-hub",)
"""What a published model adds."""

ALIGN = Task(f"{__name__}.align", _PREPARATION)
SYNTHESIZE = Task(f"{__name__}.synthesize", (*_PREPARATION, "safetensors"))
TRAIN = Task(f"{__name__}.train", (*_PREPARATION, "safetensors", "scikit-learn"))
VALIDATE = Task(f"{__name__}.validate", (*TRAIN.packages, "dask", "distributed", "filelock", "jinja2", "matplotlib"))
DRR = Task(f"{__name__}.drr", ("threadpoolctl",))
ATTENUATION_MAP = Task(f"{__name__}.attenuation_map")
UNDISTORT = Task(f"{__name__}.undistort", _PREPARATION)
DISTORTION_DOSE = Task(f"{__name__}.distortion_dose", (*KERNELS, "jinja2", "matplotlib"))
CONE_BEAM_CHECK = Task(f"{__name__}.cone_beam_check", DISTORTION_DOSE.packages)


def for_methods(task: Task, *methods: str) -> Task:
    """torch is large, so only those who use a network are asked to install it."""
    return Task(task.module, (*task.packages, "torch")) if set(methods) & set(NETWORK_METHODS) else task
