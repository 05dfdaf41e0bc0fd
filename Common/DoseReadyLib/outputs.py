"""Outputs appear whole or not at all, and never replace a user's file unasked."""

import errno
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from DoseReadyLib.errors import InputError
from DoseReadyLib.scratch import removed_afterwards, rename_all

DRAFT_PREFIX = ".doseready-"
LONGEST_TURN_S = 5.0
"""Moving a draft into place takes milliseconds, so a turn that lasts longer is the remnant of a power cut."""


def check_output(path: Path, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input or a file unasked."""
    with _refused_as_unwritable(path):
        target = path.resolve()
        for source in filter(None, inputs):
            place = source.resolve()
            if _is_or_holds(target, place) or (target.is_relative_to(place) and _is_clinics_file(target)):
                raise InputError(f"Output {path} would replace the input {source}. Choose another output.")
        _require_free(path, overwrite)
        _new_draft_folder(target).rmdir()


def check_folder_output(path: Path, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    check_output(path, overwrite, inputs)
    if path.is_file():
        raise InputError(f"Output {path} is a file, and this job needs a folder. Choose another name.")


@contextmanager
def new_output(path: Path, overwrite: bool = False, replacing: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a draft path of the same name, to be made a file or a folder; it becomes `path` if all goes well.

    Overwriting a folder replaces the entries that the draft also has and leaves the others, which may be the user's.
    `replacing` names further entries of an earlier output, which go at the same moment. A clinic's DICOM stays.
    """
    with _refused_as_unwritable(path):
        _require_free(path, overwrite)
        target = path.resolve()
        with removed_afterwards(_new_draft_folder(target)) as scratch:
            draft = scratch / (target.name or "root")
            yield draft
            if draft.is_dir() and target.is_dir():
                with _turn_in(target):
                    _require_free(path, overwrite)
                    _merge(draft, target, replacing)
            else:
                _require_free(path, overwrite)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)


def remove_scratch(folder: Path) -> None:
    """Removes what is named by a digest of 24 digits, and drafts that a power cut left. The rest may be the user's."""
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


@contextmanager
def _refused_as_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        way_out = "Choose another place."
        if isinstance(error, PermissionError):
            way_out = "Close it in other programs, or choose another place."
        elif error.errno in (errno.ENOSPC, errno.EDQUOT, None):
            way_out = "Make room on its disk, or choose another place."
        # A folder's copy fails with a list of every file that did not fit.
        cause = error.args[0][0][2] if type(error) is shutil.Error else error.strerror or error
        raise InputError(f"Output {path} cannot be written: {cause}. {way_out}") from error


def _is_or_holds(target: Path, source: Path) -> bool:
    """By identity too: on macOS, `CT.mha` and `ct.mha` are one file under two resolved paths."""
    if source.is_relative_to(target):
        return True
    return target.exists() and any(place.exists() and place.samefile(target) for place in (source, *source.parents))


def _is_clinics_file(target: Path) -> bool:
    """DICOM whose manufacturer is not DoseReady. In an input folder, any such file may be what is read from it."""
    if not target.is_file():
        return False
    with target.open("rb") as file:
        start = file.read(4096)
    return (target.suffix.lower() == ".dcm" or start[128:132] == b"DICM") and b"DoseReady" not in start


def _require_free(path: Path, overwrite: bool) -> None:
    is_taken = any(not one.name.startswith(DRAFT_PREFIX) for one in path.iterdir()) if path.is_dir() else path.exists()
    if is_taken and not overwrite:
        raise InputError(f"Output {path} already exists. Choose another name, or pass --overwrite to replace it.")


def _new_draft_folder(target: Path) -> Path:
    """On the target's own disk. Not from `tempfile`: on Windows, what is moved out of its folders stays private."""
    nearest = target if target.is_dir() else next((one for one in target.parents if one.exists()), target)
    folder = nearest / f"{DRAFT_PREFIX}{os.urandom(5).hex()}"
    folder.mkdir()
    return folder


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Two jobs that end together would otherwise leave a mixture of their files."""
    mark, deadline = folder / f"{DRAFT_PREFIX}turn", time.monotonic() + LONGEST_TURN_S
    while True:
        with suppress(FileExistsError):
            mark.mkdir(exist_ok=time.monotonic() > deadline)
            break
        time.sleep(0.01)
    with removed_afterwards(mark):
        yield


def _merge(draft: Path, target: Path, replacing: Iterable[str]) -> None:
    """The earlier entries step aside first, so that they can come back."""
    aside = draft.with_name(os.urandom(5).hex())
    aside.mkdir()
    new = [entry.name for entry in draft.iterdir()]
    stale = [name for name in replacing if not _is_clinics_file(target / name)]
    earlier = [name for name in dict.fromkeys([*new, *stale]) if os.path.lexists(target / name)]
    renames = [(target / name, aside / str(number)) for number, name in enumerate(earlier)]
    rename_all(renames + [(draft / name, target / name) for name in new], draft.parent)
