"""Varian keeps the frames one or two folders below the XML that describes them. Either folder may be given."""

import re
from pathlib import Path

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.scanners.recording import files_in


def acquisitions_in(folder: Path, frame_name: str) -> list[Path]:
    numbered = [inner for outer in files_in(folder, "Acquisitions") for inner in files_in(outer, ".*")]
    return [near for near in (folder, *files_in(folder, r"Scan\d+"), *numbered) if files_in(near, frame_name)]


def acquisition_in(folder: Path, frame_name: str) -> Path:
    first, *others = acquisitions_in(folder, frame_name)
    if others:
        raise InputError(
            f'"{folder}" holds several acquisitions: {", ".join(one.name for one in [first, *others])}. '
            "Give the folder of the one that you mean."
        )
    return first


def listing_of(acquisition: Path, name: str) -> Path:
    for near in (acquisition, *acquisition.resolve().parents[:2]):
        if found := files_in(near, re.escape(name)):
            return found[0]
    raise InputError(f'"{acquisition}" holds Varian frames, but their {name} is missing. Copy the whole export.')
