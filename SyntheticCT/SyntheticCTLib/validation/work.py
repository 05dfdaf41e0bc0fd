"""The work folder. Each result is named after all that it depends on, so a run resumes and never takes a stale one."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from DoseReadyLib import __version__
from DoseReadyLib.clusters import on_cluster
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import DRAFT_PREFIX, new_output, remove_scratch
from DoseReadyLib.settings import Settings

Key = TypeVar("Key")
Result = TypeVar("Result")

PARTS = ("pairs", "made", "scores", "checkpoints")
KEEP_MARK = "kept"
"""A file in a work folder that the user named, which no later run may then take for a passing one."""


@contextmanager
def work_folder(named: str, output: Path) -> Iterator[Path]:
    output = output.resolve()
    work = Path(named).resolve() if named else output.with_name(f"{output.name}.work")
    if work.is_relative_to(output):
        raise InputError(f"The work folder {work} lies in the output {output}. Choose another.")
    if named and not (work / KEEP_MARK).exists():
        keep({}, work / KEEP_MARK)
    if (work / KEEP_MARK).exists():
        yield work
        return
    with _alone_in(work):
        yield work
        if not (work / KEEP_MARK).exists():
            for part in PARTS:
                remove_scratch(work / part)


@contextmanager
def _alone_in(work: Path) -> Iterator[None]:
    """The first run to end would delete the other's work. The system frees the lock of a run that is killed."""
    lock = FileLock(work / f"{DRAFT_PREFIX}lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another validation is using {work}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()
        remove_scratch(work)


def name_for(*parts: object) -> str:
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:24]


def stamps_of(paths: Iterable[Path | None]) -> list[tuple[str, int, int]]:
    """Changes when a file, or any file in a folder, does."""
    files = [file for path in filter(None, paths) for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def changed_values(settings: Settings) -> dict[str, Any]:
    defaults = type(settings)().values()
    return {name: value for name, value in settings.values().items() if value != defaults[name]}


def keep(values: Mapping[str, Any], path: Path) -> None:
    with new_output(path, overwrite=True) as draft:
        draft.write_text(json.dumps(values), encoding="utf-8")


def kept(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def failures_of(
    jobs: Mapping[Key, Callable[[], Result]], scheduler: str, workers: int | None
) -> Iterator[tuple[Key, Exception]]:
    """Runs the jobs. One that broke off, as when its worker was killed, gets a second try."""
    for is_last_try in (False, True):
        broken = {}
        with closing(on_cluster(jobs, scheduler, workers)) as ended:
            for key, outcome in ended:
                if isinstance(outcome, InputError) or (is_last_try and isinstance(outcome, Exception)):
                    yield key, outcome
                elif isinstance(outcome, Exception):
                    broken[key] = jobs[key]
        jobs = broken
