"""Outputs appear whole or not at all, and never replace a user's file unasked."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from DoseReadyLib.errors import InputError


def check_output(path: Path, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy an input or an unasked-for file."""
    target = path.resolve()
    for source in filter(None, inputs):
        if source.resolve().is_relative_to(target):
            raise InputError(f"Output {path} would replace the input {source}. Choose another output.")
    if _holds_something(path) and not overwrite:
        raise InputError(f"Output {path} already exists. Choose another name, or pass --overwrite to replace it.")


@contextmanager
def new_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path of the same name, to be made a file or a folder; it becomes `path` if all goes well.

    Overwriting a folder replaces the entries that the draft also has and leaves the others, which may be the user's.
    """
    check_output(path, overwrite)
    target = path.resolve()
    try:
        nearest_folder = next(parent for parent in target.parents if parent.exists())
        with tempfile.TemporaryDirectory(prefix=".doseready-", dir=nearest_folder) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            check_output(path, overwrite)
            target.parent.mkdir(parents=True, exist_ok=True)
            _move_into_place(draft, target)
    except OSError as error:
        raise InputError(f"Output {path} cannot be written: {error.strerror or error}.") from error


def remove_scratch(folder: Path) -> None:
    """Removes what is named by a digest of 24 digits, and drafts that a killed job left. The rest may be the user's."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        if not re.fullmatch(r"[0-9a-f]{24}(\.\w+)?|\.doseready-\w+", entry.name):
            continue
        with suppress(OSError):
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
    with suppress(OSError):
        folder.rmdir()


def _holds_something(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _move_into_place(draft: Path, target: Path) -> None:
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
        return
    for entry in draft.iterdir():
        if entry.is_dir() and (target / entry.name).is_dir():
            shutil.rmtree(target / entry.name)
        entry.replace(target / entry.name)
