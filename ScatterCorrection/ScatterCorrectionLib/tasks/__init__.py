"""What the module's logic asks of the worker process: one file a task, calling what its command calls."""

from DoseReadyLib.worker.task import KERNELS, Task

_SIMULATION = (*KERNELS, "xraylib")
_CORRECTION = (*_SIMULATION, "scikit-image")
_NETWORK = ("safetensors", "torch")

RECONSTRUCT = Task(f"{__name__}.reconstruct", _CORRECTION)
CORRECT = Task(f"{__name__}.correct", _CORRECTION)
VIRTUAL_CT = Task(f"{__name__}.virtual_ct", _CORRECTION)
COMPARE_CORRECTIONS = Task(f"{__name__}.compare_corrections", (*_CORRECTION, "jinja2", "matplotlib"))
TRAIN_SCATTER = Task(f"{__name__}.train_scatter", (*_CORRECTION, *_NETWORK))
SIMULATE = Task(f"{__name__}.simulate", _SIMULATION)
GENERATE_LUNG_CASE = Task(f"{__name__}.generate_lung_case", _SIMULATION)


def with_network(task: Task, has_model: bool = True) -> Task:
    """torch is large, so only those who use ScatterNet are asked to install it."""
    return Task(task.module, (*task.packages, *_NETWORK)) if has_model else task
