"""Which files make up the image series that the user means."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path

from pydicom import uid

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import damaged, numbers, parsing
from DoseReadyLib.dicom.listings import require_whole_series
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.dicom.split_series import continuation
from DoseReadyLib.errors import InputError

MODALITIES: dict[str, str] = {
    uid.CTImageStorage: "CT",
    uid.EnhancedCTImageStorage: "CT",
    uid.LegacyConvertedEnhancedCTImageStorage: "CT",
    uid.MRImageStorage: "MR",
    uid.EnhancedMRImageStorage: "MR",
    uid.LegacyConvertedEnhancedMRImageStorage: "MR",
}
_VOLUME_ATTRIBUTES = ("EchoNumbers", "EchoTime", "ImageType", "TemporalPositionIdentifier", "AcquisitionNumber")
"""What tells apart the volumes of a series that holds several at the same place."""


def find_series(path: Path, headers: list[Header], kind: str, series: str) -> list[Header]:
    """The files of one volume: the only one in a folder, or the one that a named file belongs to."""
    named = headers[0] if len(headers) == 1 and headers[0].path == path else None
    what = f"{kind or 'CT or MR'} series"
    classes = [sop_class for sop_class, modality in MODALITIES.items() if kind in ("", modality)]
    if not any(header.is_whole and header.sop_class_uid in classes for header in headers):
        broken = [header for header in headers if header.may_be(classes)]
        raise damaged(broken[0].path) if broken else search.nothing_found(path, what, headers)
    if named:
        headers = search.beside(path)
        with parsing(path):
            own = [h for h in headers if h.dataset.get("SeriesInstanceUID") == named.dataset.get("SeriesInstanceUID")]
        headers += continuation(own)
    volumes = _volumes([header for header in headers if header.is_whole and header.sop_class_uid in classes], path)
    if named:
        volumes = [volume for volume in volumes if any(header.path == path for header in volume)]
    else:
        volumes = _matching(volumes, series, path) if series else _without_scouts(volumes)
    if len(volumes) > 1:
        raise search.several(path, what, _listed(volumes, path), "Name any one file of the series that you mean.")
    _require_no_stump(volumes[0], headers)
    require_whole_series(volumes[0], headers, f'{MODALITIES[volumes[0][0].sop_class_uid]} series "{path}"')
    files = search.distinct(volumes[0])
    with parsing(path):
        if len(files) < (parts := int(files[0].dataset.get("InConcatenationTotalNumber") or 0)):
            raise InputError(f'"{path}" holds {len(files)} of the {parts} files of its image. Export it again.')
    return files


def volumes_in(path: Path, headers: list[Header], kind: str) -> list[list[Header]]:
    """The files of each "CT" or "MR" volume among those scanned at `path`, such as the phases of a 4D CT."""
    of_kind = [header for header in headers if header.is_whole and MODALITIES.get(header.sop_class_uid) == kind]
    return _without_scouts(_volumes(of_kind, path))


def _volumes(headers: list[Header], path: Path) -> list[list[Header]]:
    with parsing(path):
        return [
            volume
            for series in _grouped(headers, lambda header: header.dataset.get("SeriesInstanceUID"))
            for stack in _grouped(series, _is_scout)
            for parallel in _by_orientation(stack)
            for volume in _split_repeats(parallel)
        ]


def _grouped(headers: Iterable[Header], key: Callable[[Header], Hashable]) -> list[list[Header]]:
    groups = defaultdict(list)
    for header in headers:
        with parsing(header.path):
            groups[key(header)].append(header)
    return list(groups.values())


def _is_scout(header: Header) -> bool:
    return "LOCALIZER" in (header.dataset.get("ImageType") or ())


def _by_orientation(headers: list[Header]) -> list[list[Header]]:
    """Slices that are only slightly turned stay with their series, which is then refused rather than shortened."""

    def nearest_axes(header: Header) -> Hashable:
        cosines = numbers(header.dataset, "ImageOrientationPatient")
        return tuple(abs(cosines).reshape(2, 3).argmax(axis=1)) if len(cosines) == 6 else None

    groups = _grouped(headers, nearest_axes)
    return [headers] if any(nearest_axes(group[0]) is None for group in groups) else groups


def _split_repeats(headers: list[Header]) -> list[list[Header]]:
    """Echoes, Dixon contrasts or phases that share a series, and copies of a series in other folders."""
    places = _grouped(headers, _place)
    if len(places) == len(headers) or len(places) == len(search.distinct(headers)):
        return [headers]
    keys: list[Callable[[Header], Hashable]] = [lambda header: header.path.parent]
    # Two scan ranges that share a slice or two are one faulty volume, not two good ones.
    if 2 * sum(len(same) > 1 for same in places) >= len(places):
        keys += [partial(_text, keyword) for keyword in _VOLUME_ATTRIBUTES]
    for key in keys:
        groups = _grouped(headers, key)
        if len(groups) > 1 and min(map(len, groups)) > 1 and any(len(set(map(key, same))) > 1 for same in places):
            return [volume for group in groups for volume in _split_repeats(group)]
    if all(header.frames > 1 for header in headers):
        # These state no position up front. Each is a volume, unless it says that it is part of one.
        return _grouped(headers, lambda header: header.dataset.get("ConcatenationUID") or header.path)
    return [headers]


def _text(keyword: str, header: Header) -> str:
    return str(header.dataset.get(keyword))


def _place(header: Header) -> Hashable:
    return tuple(numbers(header.dataset, "ImagePositionPatient").round(2))


def _without_scouts(volumes: list[list[Header]]) -> list[list[Header]]:
    return [v for v in volumes if not _is_scout(v[0]) and (len(v) > 1 or v[0].frames > 1)] or volumes


def _matching(volumes: list[list[Header]], series: str, path: Path) -> list[list[Header]]:
    keywords = ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")
    wanted = series.strip().casefold()
    with parsing(path):
        matches = [v for v in volumes if wanted in (str(v[0].dataset.get(k)).strip().casefold() for k in keywords)]
    if not matches:
        raise InputError(f'"{path}" has no series "{series}". It holds {"; ".join(_listed(volumes, path))}.')
    return _without_scouts(matches)


def _listed(volumes: list[list[Header]], root: Path) -> list[str]:
    return [
        search.described(v[0], root, f"{MODALITIES[v[0].sop_class_uid]}, {sum(header.frames for header in v)} slices")
        for v in volumes
    ]


def _require_no_stump(volume: list[Header], headers: list[Header]) -> None:
    """An end slice that was cut off before its series UID leaves no gap, so it has to be noticed as a file."""
    folders = {header.path.parent for header in volume}
    series_uid = str(volume[0].dataset.get("SeriesInstanceUID"))
    for header in headers:
        if not header.is_whole and header.path.parent in folders and header.may_be([volume[0].sop_class_uid]):
            with parsing(header.path):
                if series_uid.startswith(header.dataset.get("SeriesInstanceUID") or ""):
                    raise damaged(header.path)
    if len(volume) > 1:
        patterns = {_name_pattern(header.path) for header in volume}
        known = {header.path for header in headers}
        for file in (file for folder in folders for file in folder.iterdir()):
            if file not in known and file.is_file() and _name_pattern(file) in patterns:
                raise damaged(file, "it is named like a slice of the series, but is not DICOM")


def _name_pattern(path: Path) -> str:
    return re.sub(r"\d[\d.]*", "0", path.name)
