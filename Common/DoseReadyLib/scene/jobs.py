"""One job at a time, calculated in the worker. The panel watches it; the console waits for it."""

import functools
import logging
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import slicer

from DoseReadyLib.errors import InputError, explain_shortage
from DoseReadyLib.scene import interpreter
from DoseReadyLib.scene.wording import in_slicers_terms
from DoseReadyLib.scratch import scratch_folder
from DoseReadyLib.worker.exchange import read_value, write_value
from DoseReadyLib.worker.process import WorkerProcess
from DoseReadyLib.worker.task import Task

Value = TypeVar("Value")


class Cancelled(Exception):
    """The user, or the closing of the scene, ended the job."""


class JobFailed(RuntimeError):
    """The calculation broke, or its process died. The job's log has the details."""


@dataclass(frozen=True)
class Call:
    task: Task
    arguments: dict[str, Any]


Steps = Generator[Call, Any, Value]
"""Reads nodes, yields each call to the worker and is sent its result (or thrown its error), and returns new nodes.

Files in a result last until the steps end.
"""


class Job:
    running: ClassVar["Job | None"] = None

    def __init__(self, steps: Steps[Any]) -> None:
        if Job.running:
            Job.running.poll()
        if Job.running:
            raise InputError("Another DoseReady job is running. Wait for it, or cancel it.")
        self.percent = 0
        self.label = "Starting"
        self.log: list[str] = []
        self.is_finished = False
        self.error: BaseException | None = None
        self._value: Any = None
        self._steps = steps
        self._worker: WorkerProcess | None = None
        self._is_advancing = False
        self._last_output: deque[str] = deque(maxlen=1)
        self._until_finished = ExitStack()
        self._folder = self._until_finished.enter_context(scratch_folder("doseready-job-"))
        self._observer = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, lambda *_: self.cancel())
        Job.running = self
        self._advance(steps.send, None)

    def poll(self, wait_s: float = 0.005) -> None:
        """Take in what the worker has said. Waiting a little also lets Python's other threads run inside Slicer."""
        if self._worker is None:
            return
        for kind, content in self._worker.messages(wait_s):
            if kind == "log":
                self.log.append(content)
                self._last_output.append(content)
            elif kind == "progress":
                self._note_progress(*content)
            else:
                self._worker = None
                self._advance(self._resume, (kind, content))
                return

    def wait(self) -> Any:
        """The job's result. With a main window, a dialog shows the progress and offers Cancel meanwhile."""
        dialog = None
        if slicer.util.mainWindow() and not self.is_finished:
            dialog = slicer.util.createProgressDialog(windowTitle="DoseReady", autoClose=False, autoReset=False)
        try:
            while not self.is_finished:
                self.poll(0.05)
                if dialog:
                    dialog.labelText, dialog.value = self.label, self.percent
                    slicer.app.processEvents()
                    if dialog.wasCanceled:
                        break
        finally:
            self.cancel()
            if dialog:
                dialog.close()
                dialog.deleteLater()
        return self.result()

    def result(self) -> Any:
        if not self.is_finished:
            raise RuntimeError("The job is still running. Call wait().")
        if self.error:
            raise self.error
        return self._value

    def cancel(self) -> None:
        if self.is_finished or self._is_advancing:
            return
        interpreter.stop_worker()
        self._finish(Cancelled("Cancelled."))

    def _note_progress(self, percent: int, label: str) -> None:
        self.percent = percent
        if label and label != self.label:
            self.label = label
            self.log.append(label)

    def _resume(self, message: tuple[str, Any]) -> Call:
        kind, content = message
        if kind == "done":
            return self._steps.send(read_value(self._folder / "result"))
        if kind == "refused":
            return self._steps.throw(InputError(content))
        if kind == "ended":
            cause = "".join(self._last_output) or "It may have run out of memory."
            content = f"its Python process ended with code {content}. {cause}"
        return self._steps.throw(JobFailed(f"The calculation failed: {content}"))

    def _advance(self, resume: Callable[[Any], Call], argument: Any) -> None:
        """Run the steps up to their next call, and hand that to the worker."""
        self._is_advancing = True  # A dialog that asks to install packages lets other events in.
        try:
            call = resume(argument)
            worker = interpreter.worker_for(call.task)
            write_value(call.arguments, self._folder / "arguments")
            worker.submit(call.task, self._folder)
            self._worker = worker
        except StopIteration as end:
            self._value = end.value
            self._finish(None)
        except (OSError, MemoryError) as error:
            self._finish(InputError(explain_shortage(error)))
        except BaseException as error:
            self._finish(error)
        finally:
            self._is_advancing = False

    def _finish(self, error: BaseException | None) -> None:
        if isinstance(error, InputError):
            error.args = (in_slicers_terms(str(error)),)
        self.error, self.is_finished, self._worker = error, True, None
        Job.running = None
        slicer.mrmlScene.RemoveObserver(self._observer)
        self._steps.close()
        self._until_finished.close()
        if isinstance(error, JobFailed):
            logging.error("\n".join(self.log))


def operation(steps: Callable[..., Steps[Any]]) -> Callable[..., Any]:
    """Makes a method of steps: it waits and returns their result, or with `wait=False` returns the running `Job`."""

    @functools.wraps(steps)
    def start(*arguments: Any, wait: bool = True, **keywords: Any) -> Any:
        job = Job(steps(*arguments, **keywords))
        return job.wait() if wait else job

    return start
