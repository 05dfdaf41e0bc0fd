"""The rest of a series that an export spread over several folders, as discs and archives do with long ones."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import numbers, parsing
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.errors import InputError


def continuation(volume: list[Header]) -> list[Header]:
    """The files in the folders before and after its own, for as long as those go on with new slices of the series."""
    folder = volume[0].path.absolute().parent
    siblings = sorted((entry for entry in _entries(folder.parent) if os.path.isdir(entry)), key=_in_number_order)  # noqa: PTH112 (Path.is_dir raises where it is not permitted)
    if folder not in siblings:
        return []
    place, found = siblings.index(folder), list(volume)
    for others in (siblings[:place][::-1], siblings[place + 1 :]):
        for further in itertools.takewhile(bool, (_new_slices(other, found) for other in others)):
            found += further
    return found[len(volume) :]


def _new_slices(folder: Path, known: list[Header]) -> list[Header]:
    """None if the folder repeats a place or an image number: it then holds another phase, echo or copy."""
    files = sorted(filter(os.path.isfile, _entries(folder)), key=_in_number_order)
    # A neighbouring folder need not be ours to read, or be sound.
    with suppress(InputError), parsing(folder):
        series_uid = known[0].dataset.SeriesInstanceUID
        if any(_of_series(map(search.read_header, files[:1] + files[-1:]), series_uid)):
            slices = list(_of_series(map(search.read_header, files), series_uid))
            return slices if _marks(slices).isdisjoint(_marks(known)) else []
    return []


def _of_series(headers: Iterable[Header | None], series_uid: str) -> Iterator[Header]:
    return (h for h in headers if h and h.is_whole and h.dataset.get("SeriesInstanceUID") == series_uid)


def _marks(headers: list[Header]) -> set[object]:
    places = {tuple(numbers(header.dataset, "ImagePositionPatient").round(2)) for header in headers}
    return {*places, *(header.dataset.get("InstanceNumber") for header in headers)}


def _entries(folder: Path) -> list[Path]:
    try:
        return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError:
        return []


def _in_number_order(path: Path) -> tuple[int, str]:
    return len(path.name), path.name
