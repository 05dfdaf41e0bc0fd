"""Slicer's end: starts the worker, hands it a task, and hears what it says."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from DoseReadyLib.caches import library_folders
from DoseReadyLib.errors import InputError
from DoseReadyLib.worker.task import MESSAGE_MARK, Task

Message = tuple[str, Any]
"""A kind and its content: log, progress, then done, refused or failed; or ended, when the process is gone."""


class WorkerProcess:
    """One interpreter that stays up between tasks, so that libraries and kernels load once."""

    def __init__(self, interpreter: str, environment: Mapping[str, str]) -> None:
        self.interpreter = interpreter
        self.pid: int | None = None
        """The interpreter's own. Slicer's Python, and a Windows virtual environment's, sit behind a launcher."""
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        try:
            self._process = subprocess.Popen(
                [interpreter, "-u", "-m", "DoseReadyLib.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_with_our_libraries(environment),
                encoding="utf-8",
                errors="replace",
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise InputError(
                f'Python "{interpreter}" cannot be started: {error.strerror}. Choose another under "Python for jobs".'
            ) from error
        self._input: Any = self._process.stdin
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def submit(self, task: Task, folder: Path) -> None:
        """Run the task on the arguments that are in `folder`."""
        request = {"module": task.module, "folder": str(folder), "oldest_versions": task.oldest_versions()}
        with contextlib.suppress(OSError):  # A process that has died says so in its messages.
            print(json.dumps(request), file=self._input, flush=True)

    def messages(self, wait_s: float) -> Iterator[Message]:
        """What has arrived, or arrives within `wait_s`."""
        with contextlib.suppress(queue.Empty):
            yield self._messages.get(timeout=wait_s)
            while True:
                yield self._messages.get_nowait()

    def stop(self) -> None:
        """End the process now. Closing its input is not enough: a compiled kernel can keep it from noticing."""
        with contextlib.suppress(OSError):
            if self.pid and self.is_running:
                os.kill(self.pid, signal.SIGTERM)
        with contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _read(self, output: Any) -> None:
        with output:
            for line in output:
                text, _, message = line.partition(MESSAGE_MARK)
                if text.strip():
                    self._messages.put(("log", text.rstrip()))
                if message:
                    kind, content = json.loads(message)
                    if kind == "started":
                        self.pid = content
                    else:
                        self._messages.put((kind, content))
        self._messages.put(("ended", self._process.wait()))


def _with_our_libraries(environment: Mapping[str, str]) -> dict[str, str]:
    folders = [str(library.parent) for library in library_folders()]
    search_path = filter(None, dict.fromkeys([*folders, environment.get("PYTHONPATH")]))
    # The safe path keeps files in Slicer's working folder, which may be a user's download, from being imported.
    return {
        **environment,
        "PYTHONPATH": os.pathsep.join(search_path),
        "PYTHONSAFEPATH": "1",
        "PYTHONIOENCODING": "utf-8",
    }
