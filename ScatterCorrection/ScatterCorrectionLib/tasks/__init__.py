"""What the module's logic asks of the worker process: one file a task, calling what its command calls."""

from DoseReadyLib.worker.task import KERNELS, Task

_NETWORK = ("safetensors", "torch")

RECONSTRUCT = Task(f"{__name__}.reconstruct", KERNELS)
CORRECT = Task(f"{__name__}.correct", KERNELS)
VIRTUAL_CT = Task(f"{__name__}.virtual_ct", KERNELS)
COMPARE_CORRECTIONS = Task(f"{__name__}.compare_corrections", (*KERNELS, "jinja2", "matplotlib"))
TRAIN_SCATTER = Task(f"{__name__}.train_scatter", (*KERNELS, *_NETWORK))
SIMULATE = Task(f"{__name__}.simulate", KERNELS)
GENERATE_LUNG_CASE = Task(f"{__name__}.generate_lung_case", SIMULATE.packages)


def with_network(task: Task, has_model: bool = True) -> Task:
    """torch is large, so only those who use ScatterNet are asked to install it."""
    return Task(task.module, (*task.packages, *_NETWORK)) if has_model else task
