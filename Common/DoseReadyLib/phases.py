"""The breathing phases of a 4D CT, in whatever form it was exported. A phase is read only when it is needed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import parsing
from DoseReadyLib.dicom.listings import require_whole_series
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.dicom.series import read_series
from DoseReadyLib.dicom.series_search import volumes_in
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image
from DoseReadyLib.image_checks import require_kind
from DoseReadyLib.image_files import image_suffix
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.volume_sequences import frame_count, read_frame

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_PERCENT = re.compile(r"(\d+(?:\.\d+)?) ?%")
_PROJECTION = re.compile(r"(?<![a-z])(mip|min-?ip|aip|ave?|avg|average|mean|untag(ged)?)(?![a-z])", re.IGNORECASE)
"""Scanners export these beside the phases, often with the phases' percentages in their descriptions."""
_EXPORTED_FOLDER = re.compile(r"(s|se|ser|series)[ _-]?\d+|\d{4,}", re.IGNORECASE)
_LARGEST_PHASE_NUMBER = 100


@dataclass(frozen=True)
class Phase:
    name: str
    """Its number, such as "50": nothing that could identify the patient."""
    read: Callable[[], sitk.Image]


def find_phases(path: Path | str) -> list[Phase]:
    """In the order of their numbers. A 3D image has one phase.

    `ct.mha`, where no such file exists, stands for `ct_phase00.mha` and its fellows.
    """
    path = search.meant_by(path)
    if not path.exists() and (files := phase_files_of(path)):
        return _numbered_files(files, path)
    search.require_readable(path)
    if path.is_file() and (count := frame_count(path)) > 1:
        return [Phase(str(index), partial(_ct_frame, path, index)) for index in range(count)]
    if path.is_dir():
        entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
        headers = search.scan(path)
        volumes = volumes_in(path, headers, "CT")
        if len(volumes) > 1:
            for volume in volumes:
                require_whole_series(volume, headers, f'The CT series of "{volume[0].path}"')
            return _numbered_series(volumes, path)
        if not volumes and (files := [entry for entry in entries if image_suffix(entry)] or _one_in_each(entries)):
            return _numbered_files([file for file in files if "phase" in file.name.lower()] or files, path)
        if not volumes and all(header.is_whole for header in headers):
            raise search.nothing_found(path, "CT series", headers)
    return [Phase("0", partial(read_image, path, "CT"))]


def read_phases(path: Path | str) -> list[sitk.Image]:
    return [phase.read() for phase in progress.each(find_phases(path))]


def is_4d(path: Path | str) -> bool:
    try:
        return len(find_phases(path)) > 1
    except InputError:
        return False


def phase_files_of(path: Path) -> list[Path]:
    suffix = image_suffix(path)
    if not (suffix and path.parent.is_dir()):
        return []
    pattern = re.escape(path.name.lower().removesuffix(suffix)) + r"_phase\d+" + re.escape(suffix)
    return [file for file in path.parent.iterdir() if re.fullmatch(pattern, file.name.lower())]


def _one_in_each(entries: Sequence[Path]) -> list[Path]:
    """The image files in phase folders."""
    return [file for entry in entries if entry.is_dir() for file in entry.iterdir() if image_suffix(file)]


def _numbered_files(files: Sequence[Path], source: Path) -> list[Phase]:
    files = [file for file in files if not _PROJECTION.search(file.name)]
    numbers = _varying_number([f"{file.parent.name}/{file.name}".lower() for file in files])
    if not numbers:
        raise InputError(
            f'The image files of "{source}" are not the phases of one CT: their names must differ by a number alone, '
            "as ct_phase00.mha and ct_phase01.mha do. Name one file for a 3D image."
        )
    return _in_order(numbers, [partial(read_image, file, "CT") for file in files])


def _numbered_series(volumes: list[list[Header]], folder: Path) -> list[Phase]:
    def text(volume: list[Header], keyword: str) -> str:
        with parsing(volume[0].path):
            return str(volume[0].dataset.get(keyword, ""))

    volumes = [volume for volume in volumes if not _PROJECTION.search(text(volume, "SeriesDescription"))]
    gated = [(found[-1], v) for v in volumes if (found := _PERCENT.findall(text(v, "SeriesDescription")))]
    candidates = [
        ([percent for percent, _ in gated], [volume for _, volume in gated]),
        ([text(volume, "NominalPercentageOfRespiratoryPhase") for volume in volumes], volumes),
        ([text(volume, "TemporalPositionIdentifier") for volume in volumes], volumes),
        ([text(volume, "SeriesDescription") for volume in volumes], volumes),
        ([_given_name(volume[0].path.parent.relative_to(folder)) for volume in volumes], volumes),
    ]
    for labels, chosen in candidates:
        if numbers := _varying_number(labels):
            return _in_order(numbers, [partial(_ct_series, folder, volume) for volume in chosen])
    raise InputError(
        f'"{folder}" holds several CT series, but they do not say which breathing phase each is, or two are the same '
        "phase. Put each phase in a folder named by its number, or name one file of the series for a 3D image."
    )


def _given_name(folder: Path) -> str:
    """Empty for a folder that an export numbered: it does so for any series, phase or not."""
    return "" if _EXPORTED_FOLDER.fullmatch(folder.name) else str(folder)


def _varying_number(labels: Sequence[str]) -> list[float]:
    """The number that tells the labels apart; none unless they are otherwise alike."""
    parts = [_NUMBER.split(label) for label in labels]
    if len(parts) < 2 or len({tuple(pieces[::2]) for pieces in parts}) > 1:
        return []
    columns = ([float(text) for text in column] for column in zip(*(pieces[1::2] for pieces in parts), strict=True))
    return next((c for c in columns if len(set(c)) == len(c) and max(c) <= _LARGEST_PHASE_NUMBER), [])


def _in_order(numbers: Sequence[float], readers: Sequence[Callable[[], sitk.Image]]) -> list[Phase]:
    return [Phase(f"{number:g}", read) for number, read in sorted(zip(numbers, readers, strict=True))]


def _ct_series(folder: Path, volume: list[Header]) -> sitk.Image:
    return _as_ct(read_series(folder, volume, "CT", ""))


def _ct_frame(path: Path, index: int) -> sitk.Image:
    return _as_ct(read_frame(path, index))


def _as_ct(image: sitk.Image) -> sitk.Image:
    require_kind(image, "CT")
    return with_provenance(image, modality="CT")
