"""Which images a series should have, by a structure set or a DICOMDIR. An absent end slice leaves no other trace."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import MediaStorageDirectoryStorage, RTStructureSetStorage

from DoseReadyLib.dicom.datasets import PARSING_ERRORS, parsing, quietly
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.frames import require_listed_images

_LAST_NEEDED_TAG = Tag("ReferencedFrameOfReferenceSequence")


def images_listed_in(structure_set: Dataset) -> dict[str, list[str]]:
    """SOP Instance UIDs by series UID."""
    return {
        str(series.get("SeriesInstanceUID")): [
            str(uid)
            for image in series.get("ContourImageSequence") or []
            if (uid := image.get("ReferencedSOPInstanceUID"))
        ]
        for frame in structure_set.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for series in study.get("RTReferencedSeriesSequence") or []
    }


def require_whole_series(volume: list[Header], nearby: list[Header], name: str) -> None:
    """Against the listings that lie `nearby`. Other volumes and scouts of the series count as present."""
    listings = [h for h in nearby if h.sop_class_uid in (RTStructureSetStorage, MediaStorageDirectoryStorage)]
    if not listings:
        return
    with parsing(volume[0].path):
        series_uid = str(volume[0].dataset.get("SeriesInstanceUID"))
        present = {str(header.dataset.get("SOPInstanceUID")) for header in nearby if header.is_whole}
    for header in listings:
        listed = []
        # A damaged listing is no fault of the series.
        with suppress(*PARSING_ERRORS), quietly():
            if header.sop_class_uid == RTStructureSetStorage:
                listed = images_listed_in(_before_contours(header.path)).get(series_uid, [])
            else:
                listed = list(_in_directory(header.dataset, series_uid))
        require_listed_images(present, name, listed, f'"{header.path}"')


def _before_contours(path: Path) -> Dataset:
    with path.open("rb") as file:
        return read_partial(file, lambda tag, vr, length: tag > _LAST_NEEDED_TAG, force=True)


def _in_directory(directory: Dataset, series_uid: str) -> Iterator[str]:
    """Records point at each other by their places in the file, and may stand in any order (PS3.3 F.3.2.2)."""
    unvisited = {record.seq_item_tell: record for record in directory.DirectoryRecordSequence}
    for series in [record for record in unvisited.values() if record.get("SeriesInstanceUID") == series_uid]:
        offset = series.OffsetOfReferencedLowerLevelDirectoryEntity
        while (record := unvisited.pop(offset, None)) is not None:
            if record.get("RecordInUseFlag") != 0 and record.DirectoryRecordType == "IMAGE":
                yield str(record.ReferencedSOPInstanceUIDInFile)
            offset = record.OffsetOfTheNextDirectoryRecord
