"""Where numba and matplotlib keep their caches, and that no compiled loop outlives the source that it was made from."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from DoseReadyLib.scratch import lasting_scratch_folder

LIBRARIES = ("DoseReadyLib", "DoseEvaluationLib", "SyntheticCTLib", "ScatterCorrectionLib")
LONGEST_WINDOWS_ROOT = 110
"""numba adds up to 150 characters, Windows allows 260, and Slicer's extensions lie 130 deep."""
_IMPORT = re.compile(r"^from (\w+Lib[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CONSTANT = re.compile(r"\b[A-Z][A-Z\d_]+\b")


def library_folders() -> list[Path]:
    return [Path(str(spec.origin)).parent for spec in filter(None, map(importlib.util.find_spec, LIBRARIES))]


def prepare_caches() -> None:
    """Runs as the library is imported, which is before any kernel is. Child processes inherit what it sets."""
    libraries, own = library_folders(), Path(os.path.expanduser("~"), ".cache")  # noqa: PTH111 - this never raises
    if not (own.is_absolute() and _is_writable(own)):
        own = lasting_scratch_folder()  # Private and new each time: numba runs what it finds in its cache.
        os.environ.setdefault("MPLCONFIGDIR", str(own / "matplotlib"))
    is_too_deep = sys.platform == "win32" and len(str(libraries[0].parent)) > LONGEST_WINDOWS_ROOT
    if is_too_deep or not _is_writable(libraries[0] / "__pycache__"):
        # Left to find a place itself, numba raises where there is no home, and on Windows tries for hours.
        newest = max(file.stat().st_mtime_ns for library in libraries for file in library.rglob("*.py"))
        os.environ.setdefault("NUMBA_CACHE_DIR", str(own / "doseready" / f"numba-{newest}"))
        if config := sys.modules.get("numba.core.config"):
            config.reload_config()
    drop_stale_kernels(libraries)


def drop_stale_kernels(libraries: list[Path]) -> None:
    """numba notices a change to a kernel's own file, but not to a function or constant that it imports."""
    roots = {library.name: library.parent for library in libraries}

    @functools.cache
    def text_of(source: Path) -> str:
        return source.read_text(encoding="utf-8") if source.is_file() else ""

    @functools.cache
    def imports_changed_ns(source: Path) -> int:
        """When the last changed of the files whose constants or compiled functions it takes did."""
        times = [0]
        for module, names in _IMPORT.findall(text_of(source)):
            place = Path(roots.get(module.partition(".")[0], ""), *module.split("."))
            for file in (place.with_suffix(".py"), *(place / f"{name}.py" for name in re.findall(r"\w+", names))):
                if "numba" in text_of(file):
                    times += [file.stat().st_mtime_ns, imports_changed_ns(file)]
                elif text_of(file) and _CONSTANT.search(names):
                    times.append(file.stat().st_mtime_ns)
        return max(times)

    for index, folder in _kernel_indexes(libraries):
        with suppress(OSError):  # Another job was quicker.
            if index.stat().st_mtime_ns < imports_changed_ns(folder / f"{index.name.partition('.')[0]}.py"):
                for file in (*index.parent.glob(f"{index.stem}.*.nbc"), index):
                    file.unlink()


def _kernel_indexes(libraries: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Each with the folder of its source. In a cache that is named, numba adds a hash to that folder's name."""
    named = os.environ.get("NUMBA_CACHE_DIR")
    for folder in (package.parent for library in libraries for package in library.rglob("__init__.py")):
        indexes = Path(named).glob(f"{folder.name}_*/*.nbi") if named else folder.glob("__pycache__/*.nbi")
        yield from ((index, folder) for index in indexes)


def _is_writable(folder: Path) -> bool:
    """By trying, since `os.access` knows nothing of Windows' permissions."""
    try:
        (trial := folder / f"doseready-{os.urandom(5).hex()}").mkdir(parents=True)
        trial.rmdir()
    except OSError:
        return False
    return True
