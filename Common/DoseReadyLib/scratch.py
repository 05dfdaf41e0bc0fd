"""Passing folders. They hold patients' images, so they go even when their job is killed."""

import atexit
import functools
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from DoseReadyLib import janitor

_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def scratch_folder(prefix: str = "doseready-", parent: Path | None = None) -> Iterator[Path]:
    """A folder that only this user can enter, by default among the system's temporary files."""
    with removed_afterwards(lasting_scratch_folder(prefix, parent)) as folder:
        yield folder


def lasting_scratch_folder(prefix: str = "doseready-", parent: Path | None = None) -> Path:
    """The same, until this process ends."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
    _tell_janitor(folder, ())
    return folder


@contextmanager
def removed_afterwards(folder: Path) -> Iterator[Path]:
    """What cannot be removed at once, as an open file on Windows, goes when the process ends."""
    try:
        _tell_janitor(folder, ())
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            _tell_janitor(folder, None)


def rename_all(renames: Sequence[tuple[Path, Path]], scratch: Path) -> None:
    """All of them or none, even if the process is killed. `scratch` is a folder that is `removed_afterwards`."""
    planned = [(str(old), str(new)) for old, new in renames]
    _tell_janitor(scratch, planned)
    try:
        for old, new in renames:
            old.rename(new)
    except BaseException:
        janitor.undo(planned)
        raise
    finally:
        _tell_janitor(scratch, ())


def _tell_janitor(folder: Path, renames: Sequence[janitor.Rename] | None) -> None:
    with _ONE_AT_A_TIME, suppress(OSError):  # A job does not fail for want of its janitor.
        line = _janitors_input()
        line.write(f"{json.dumps([str(folder), renames])}\n".encode())
        line.flush()


@functools.cache
def _janitors_input() -> Any:
    """In a session or console of its own, where what ends the job's whole group does not reach it."""
    process = subprocess.Popen(
        [sys.executable, "-S", "-P", janitor.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    atexit.register(_dismiss, process)
    return process.stdin


def _dismiss(process: "subprocess.Popen[bytes]") -> None:
    """A user's forked process can hold the line open, and the janitor then waits for that one."""
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=3)
