"""Finding DICOM objects in files and folders, whatever the files are called."""

import filecmp
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.filereader import read_file_meta_info, read_partial
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, MediaStorageDirectoryStorage, RTDoseStorage

from DoseReadyLib import progress
from DoseReadyLib.dicom.datasets import PARSING_ERRORS, damaged, parsing, quietly, read_dataset
from DoseReadyLib.dicom.pixels import PlainPixels
from DoseReadyLib.dicom.precedent import LAST_HEADER_TAG, Precedent
from DoseReadyLib.errors import InputError
from DoseReadyLib.file_integrity import swells_past

MOST_FILES = 100_000
MOST_INFLATED_BYTES = 2**30
_BEST_DEFLATION, _META_GROUP_START = 1032, 144
_MOST_LISTED = 12
_FIRST_BYTES_WITHOUT_PREAMBLE = (b"\x02\0", b"\x08\0", b"\0\x08")


@dataclass(frozen=True, eq=False)
class Header:
    """The start of a DICOM file: all that stands before pixels, contours and beams."""

    path: Path
    dataset: pydicom.Dataset
    sop_class_uid: str
    is_whole: bool
    pixels: PlainPixels | None = None
    """Of a classic slice that is known to be complete, so that its file need not be parsed again."""

    @property
    def frames(self) -> int:
        with parsing(self.path):
            return int(self.dataset.get("NumberOfFrames") or 1)

    @property
    def instance_uid(self) -> str:
        with parsing(self.path):
            return str(self.dataset.get("SOPInstanceUID"))

    def may_be(self, sop_class_uids: Iterable[str]) -> bool:
        """Whether this is of one of the classes, or was cut off before it could say otherwise."""
        return any(
            uid == self.sop_class_uid or (not self.is_whole and uid.startswith(self.sop_class_uid))
            for uid in sop_class_uids
        )


def read_object(
    path: Path | str, sop_class_uids: Collection[str], what: str, headers: list[Header] | None = None
) -> pydicom.Dataset:
    """The one object of these classes in a file or folder. `what` names it in messages, as in "RT Plan"."""
    path = meant_by(path)
    found = distinct(find(path, sop_class_uids, what, headers or scan(path)))
    if len(found) > 1:
        raise several(path, what, [described(header, path) for header in found], "Name the file that you mean.")
    return read_dataset(found[0].path)


def find(path: Path, sop_class_uids: Collection[str], what: str, headers: list[Header]) -> list[Header]:
    """The objects of these classes among those scanned at `path`: at least one, and none visibly cut short."""
    found = [header for header in headers if header.may_be(sop_class_uids)]
    if broken := [h for h in found if not h.is_whole and (h.sop_class_uid or not any(f.is_whole for f in found))]:
        raise damaged(broken[0].path)
    if not found:
        raise nothing_found(path, what, headers)
    return [header for header in found if header.is_whole]


def meant_by(path: Path | str) -> Path:
    """A DICOMDIR stands for its folder. Discs give its name in either case, and sometimes with a version after it."""
    path = Path(path)
    is_directory = path.name.upper().startswith("DICOMDIR") and _stated_class(path) == MediaStorageDirectoryStorage
    return path.parent if is_directory else path


def scan(path: Path) -> list[Header]:
    """The DICOM files at or below `path`."""
    require_readable(path)
    if (path := meant_by(path)).is_file():
        header = read_header(path)
        return [header] if header else []
    files: list[Path] = []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        if len(files) > MOST_FILES:
            raise InputError(f'Folder "{path}" holds more than {MOST_FILES:,} files. Name the patient\'s own folder.')
    return _headers(files)


def beside(file: Path) -> list[Header]:
    """The DICOM files in the same folder as `file`."""
    return _headers([path for path in file.parent.iterdir() if path == file or not path.name.startswith(".")])


def around(path: Path) -> list[Header]:
    """The DICOM files of a folder, or of the folder that a file lies in."""
    return beside(path) if meant_by(path).is_file() else scan(path)


def read_header(path: Path) -> Header | None:
    """None for a file that is not DICOM."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, quietly():
            start = file.read(132)
            has_preamble = start[128:] == b"DICM"
            if not (has_preamble or start.startswith(_FIRST_BYTES_WITHOUT_PREAMBLE)):
                return None
            if has_preamble:
                _require_bounded_inflation(path)
            file.seek(0)
            passed: list[int] = []

            def is_past_header(tag: int, vr: str | None, length: int) -> bool:
                if int(tag) > LAST_HEADER_TAG:
                    passed.append(tag)
                return bool(passed)

            try:
                dataset = read_partial(file, is_past_header, defer_size=2**20, force=True)
                sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""
                if not sop_class and dataset.get("Modality") == "RTDOSE":  # Scripts write doses with no class.
                    sop_class = RTDoseStorage
            except PARSING_ERRORS:
                return Header(path, pydicom.Dataset(), _stated_class(path), False) if has_preamble else None
            return Header(path, dataset, str(sop_class), bool(passed)) if has_preamble or sop_class else None
    except OSError as error:
        raise InputError(f'"{path}" cannot be read: {error.strerror}.') from error


def require_readable(path: Path) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long or not permitted)
        raise InputError(f'"{path}" does not exist. Check the path.')
    if not os.access(path, os.R_OK):
        raise InputError(f'"{path}" cannot be read: permission denied.')
    if path.is_file() and not path.stat().st_size:
        raise InputError(f'"{path}" is empty. Copy or export it again.')


def distinct(headers: Iterable[Header]) -> list[Header]:
    """Without second copies of a file. Equal UIDs are not enough: editing tools often leave them unchanged."""
    kept: dict[str, list[Header]] = {}
    with quietly():
        for header in headers:
            twins = kept.setdefault(str(header.dataset.get("SOPInstanceUID")), [])
            if not any(filecmp.cmp(twin.path, header.path, shallow=False) for twin in twins):
                twins.append(header)
    return [header for twins in kept.values() for header in twins]


def described(header: Header, root: Path, detail: str = "") -> str:
    """A file as an entry in a list of candidates."""
    with quietly():
        details = ", ".join(filter(None, [str(header.dataset.get("SeriesDescription") or "").strip(), detail]))
    name = header.path.relative_to(root) if root in header.path.parents else header.path.name
    return f'"{name}" ({" ".join(details.split())})' if details else f'"{name}"'


def several(path: Path, what: str, candidates: Sequence[str], way_out: str) -> InputError:
    rest = f"; and {len(candidates) - _MOST_LISTED} more" if len(candidates) > _MOST_LISTED else ""
    return InputError(f'"{path}" holds more than one {what}: {"; ".join(candidates[:_MOST_LISTED])}{rest}. {way_out}')


def nothing_found(path: Path, what: str, headers: Sequence[Header]) -> InputError:
    with quietly():
        kinds = sorted({UID(h.sop_class_uid).name.removesuffix(" Storage") for h in headers if h.sop_class_uid})
    if kinds:
        return InputError(f'"{path}" holds no {what}, only: {", ".join(kinds)}. Check which file goes where.')
    if path.is_dir():
        return InputError(f'Folder "{path}" holds no {what}, and no DICOM file at all. Name the file itself.')
    return InputError(f'"{path}" is no {what}: it is not DICOM, or is truncated. Check the path, or export it again.')


def _headers(files: list[Path]) -> list[Header]:
    headers: list[Header] = []
    precedent: Precedent | None = None
    for file in sorted(files):
        progress.report(0.0)
        with quietly():
            if precedent and file.is_file() and (alike := precedent.read(file)):
                headers.append(Header(file, alike[0], str(alike[0].SOPClassUID), True, alike[1]))
            elif header := read_header(file):
                headers.append(header)
                if header.is_whole and isinstance(header.dataset, pydicom.FileDataset):
                    precedent = Precedent.of(file, header.dataset) or precedent
    return headers


def _require_bounded_inflation(path: Path) -> None:
    """pydicom inflates a deflated file whole, even for its header."""
    if path.stat().st_size * _BEST_DEFLATION <= MOST_INFLATED_BYTES:
        return
    try:
        meta = read_file_meta_info(path)
        start = _META_GROUP_START + meta.FileMetaInformationGroupLength
        swells = meta.TransferSyntaxUID == DeflatedExplicitVRLittleEndian and swells_past(
            path, start, MOST_INFLATED_BYTES
        )
    except PARSING_ERRORS:
        return
    if swells:
        raise InputError(f'"{path}" swells to over 1 GB, the limit for a deflated file. Export it uncompressed.')


def _stated_class(path: Path) -> str:
    try:
        return str(read_file_meta_info(path).get("MediaStorageSOPClassUID") or "")
    except PARSING_ERRORS:
        return ""
