"""Stands in for a task in the worker, and notes how long the real one calculates."""

import importlib
import time
from pathlib import Path

ORDER = "timed task.txt"


def run(folder, **arguments):
    module, log = (folder / ORDER).read_text(encoding="utf-8").splitlines()
    task, start_s = importlib.import_module(module), time.perf_counter()
    result = task.run(folder, **arguments)
    with Path(log).open("a") as file:
        print(time.perf_counter() - start_s, file=file)
    return result
