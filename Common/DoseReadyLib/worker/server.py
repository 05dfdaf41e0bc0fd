"""The worker's end: takes one request a line on standard input, and answers on standard output."""

import importlib
import json
import os
import queue
import re
import shutil
import sys
import tempfile
import threading
import traceback
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any, TextIO

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError, explain_shortage
from DoseReadyLib.worker.task import MESSAGE_MARK


def serve() -> None:
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(_private_input(), requests), daemon=True).start()
    _send("started", os.getpid())
    warnings.filterwarnings("ignore", module="pydicom")  # They quote the values, which can be the patient's.
    while True:
        try:
            _run(**requests.get())
        except InputError as error:
            _send("refused", str(error))
        except (OSError, MemoryError) as error:
            traceback.print_exc()
            _send("refused", explain_shortage(error))
        except Exception as error:
            traceback.print_exc()
            _send("failed", f"{type(error).__name__}: {error}")
        else:
            _send("done", None)


def _private_input() -> TextIO:
    """On Windows, loading a library that probes standard input hangs while another thread is reading it."""
    private = os.fdopen(os.dup(0), encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return private


def _listen(lines: TextIO, requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    """The input ends when Slicer does, even by a crash; patient data must not stay behind in the job's folder."""
    request = None
    for line in lines:
        request = json.loads(line)
        requests.put(request)
    if request:
        shutil.rmtree(request["folder"], ignore_errors=True)
    os._exit(0)


def _run(module: str, folder: str, oldest_versions: dict[str, str]) -> None:
    importlib.invalidate_caches()
    _require(oldest_versions)
    from DoseReadyLib.worker.exchange import read_value, write_value

    # Whatever a cancelled job or its own children leave is then removed with its folder.
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    with progress.listening(_ProgressSender()):
        result = importlib.import_module(module).run(Path(folder), **read_value(Path(folder, "arguments")))
    write_value(result, Path(folder, "result"))


def _require(oldest_versions: dict[str, str]) -> None:
    missing = [f'"{name}>={oldest}"' for name, oldest in oldest_versions.items() if _installed(name) < _release(oldest)]
    if missing:
        raise InputError(
            "The Python that runs the jobs lacks packages that this one needs. Install them with: "
            f'"{sys.executable}" -m pip install {" ".join(missing)}'
        )


def _installed(package: str) -> tuple[int, ...]:
    try:
        return _release(metadata.version(package))
    except metadata.PackageNotFoundError:
        return ()


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class _ProgressSender:
    """Passes on only what would change the progress bar."""

    def __init__(self) -> None:
        self._last = (-1, "")

    def __call__(self, fraction: float, label: str) -> None:
        state = (int(100 * fraction), label)
        if state != self._last:
            self._last = state
            _send("progress", state)


def _send(kind: str, content: Any) -> None:
    sys.stdout.write(f"{MESSAGE_MARK}{json.dumps([kind, content])}\n")
    sys.stdout.flush()
