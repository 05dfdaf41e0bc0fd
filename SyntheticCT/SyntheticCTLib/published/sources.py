"""Where a published model's files are: in a folder, or in a repository on a model hub."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from DoseReadyLib.errors import InputError

HUB_PREFIX = "hf:"
_ON_HUB = re.compile(r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)

Files = Callable[[str], Path]
"""Gives the file of a name within the model, and refuses any name that leads out of it."""


def is_on_hub(source: Path | str) -> bool:
    return str(source).startswith(HUB_PREFIX)


def is_published(source: Path | str) -> bool:
    return is_on_hub(source) or Path(source).is_dir()


def files_of(source: Path | str) -> Files:
    find = _on_hub(str(source)) if is_on_hub(source) else _in_folder(Path(source))

    def file(name: str) -> Path:
        parts = PurePosixPath(name.replace("\\", "/"))
        if parts.is_absolute() or ".." in parts.parts or re.search(r"[:\0]", name):
            raise _outside(source, name)
        return find(str(parts))

    return file


def _in_folder(folder: Path) -> Files:
    def find(name: str) -> Path:
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise _outside(folder, name)
        if not path.is_file():
            raise _missing(folder, name)
        return path

    return find


def _on_hub(source: str) -> Files:
    """Only the files that are asked for are fetched."""
    if not (match := _ON_HUB.fullmatch(source)) or ".." in source:
        raise InputError(f'Model "{source}" is not of the form hf:owner/name or hf:owner/name@revision.')
    hub = importlib.import_module(f"{__package__}.hub")

    def find(name: str) -> Path:
        if not (path := hub.download(match["repository"], match["revision"], name)):
            raise _missing(source, name)
        return path

    return find


def _outside(source: Path | str, name: str) -> InputError:
    return InputError(f'Model "{source}" refers to "{name}", which lies outside it. Copy its files into one folder.')


def _missing(source: Path | str, name: str) -> InputError:
    way_out = "Write one, and give it with --description." if name.endswith(".txt") else "Check its description."
    return InputError(f'Model "{source}" has no file "{name}". {way_out}')
