"""What the module's logic asks of the worker process: one file a task, calling what its command calls."""

from DoseReadyLib.worker.task import KERNELS, Task

_REPORT = (*KERNELS, "jinja2", "matplotlib")

ADD_CROSS_CHECK = Task(f"{__name__}.add_cross_check", _REPORT)
COMPARE_IMAGES = Task(f"{__name__}.compare_images", ("threadpoolctl",))
COMPARE_RANGES = Task(f"{__name__}.compare_ranges", _REPORT)
DVH = Task(f"{__name__}.dvh", KERNELS)
EVALUATE = Task(f"{__name__}.evaluate", _REPORT)
EVALUATE_4D = Task(f"{__name__}.evaluate_4d", _REPORT)
EVALUATE_COHORT = Task(f"{__name__}.evaluate_cohort", (*_REPORT, "dask", "distributed"))
FIT_MACHINE = Task(f"{__name__}.fit_machine", _REPORT)
GAMMA = Task(f"{__name__}.gamma", KERNELS)
PLAN = Task(f"{__name__}.plan", KERNELS)
RECALCULATE = Task(f"{__name__}.recalculate", KERNELS)
ROBUSTNESS = Task(f"{__name__}.robustness", KERNELS)
