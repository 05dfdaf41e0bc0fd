"""Which of a folder's objects belong with another: by the chain dose, plan, structure set, series, or else by frame."""

from collections.abc import Collection
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import RTDoseStorage, RTStructureSetStorage

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import parsing, read_dataset
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES
from DoseReadyLib.dicom.identity import frame_uid_of, references_of
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.dicom.series_search import MODALITIES
from DoseReadyLib.provenance import Provenance

_REFERRING_CLASSES = (RTDoseStorage, *PLAN_CLASSES, RTStructureSetStorage)


def frame_of_plan(plan: Dataset) -> str:
    """A plan need not state one. It is then in that of its structure set, if that lies beside it."""
    if (stated := frame_uid_of(plan)) or not (planned := references_of(plan)):
        return stated
    for header in search.beside(Path(str(plan.filename))):
        if header.is_whole and header.instance_uid in planned:
            with parsing(header.path):
                return frame_uid_of(read_dataset(header.path))
    return ""


class Study:
    """The references among the objects scanned at some place and those that lie beside a partner's own file."""

    def __init__(self, headers: list[Header], partner: Provenance) -> None:
        self._headers, self._partner = headers, partner
        source = Path(partner.source)
        is_on_disk = bool(partner.source and partner.instance_uids and partner.referenced_uids) and source.exists()
        beside = search.around(source) if is_on_disk else []
        self._referring = {
            self._uid(header, "SOPInstanceUID"): header
            for header in (*beside, *headers)
            if header.is_whole and header.sop_class_uid in _REFERRING_CLASSES
        }
        self._contents: dict[Path, tuple[tuple[str, ...], str]] = {}

    def narrowed(self, sop_class_uids: Collection[str]) -> list[Header]:
        """The headers, without the objects of these classes that belong less with the partner than others do."""
        candidates = [header for header in self._headers if header.is_whole and header.sop_class_uid in sop_class_uids]
        if len(candidates) < 2:
            return self._headers
        own = {*self._partner.instance_uids, self._partner.series_uid} - {""}
        made_from = self._lineage((*self._partner.referenced_uids, self._partner.plan_uid))
        frame_uid = self._partner.frame_of_reference_uid
        chosen = (
            [h for h in candidates if {self._uid(h, "SOPInstanceUID"), self._uid(h, "SeriesInstanceUID")} & made_from]
            or [h for h in candidates if own & self._lineage(self._content(h)[0])]
            or [h for h in candidates if frame_uid and self._content(h)[1] == frame_uid]
            or candidates
        )
        dropped = set(candidates) - set(chosen)
        return [header for header in self._headers if header not in dropped]

    def series_uid(self, kind: str) -> str:
        """Of the one "CT" or "MR" series that belongs with the partner. Empty unless there is just one."""
        classes = [sop_class for sop_class, modality in MODALITIES.items() if kind in ("", modality)]
        uids = {self._uid(h, "SeriesInstanceUID") for h in self.narrowed(classes) if h.sop_class_uid in classes}
        return uids.pop() if len(uids) == 1 else ""

    def planned_structure_sets(self) -> set[str]:
        """The UIDs of the structure sets that the partner, a dose or a plan, was made on. Empty if it does not say."""
        if self._partner.modality not in ("RTDOSE", "RTPLAN"):
            return set()
        plan = self._referring.get(self._partner.plan_uid)
        return {*self._partner.referenced_uids, *(self._content(plan)[0] if plan else ())} - {self._partner.plan_uid}

    def _lineage(self, uids: Collection[str]) -> set[str]:
        """These UIDs, and all that their objects were made from."""
        found, waiting = {""}, list(uids)
        while waiting:
            if (uid := waiting.pop()) not in found:
                found.add(uid)
                waiting += self._content(self._referring[uid])[0] if uid in self._referring else ()
        return found - {""}

    def _content(self, header: Header) -> tuple[tuple[str, ...], str]:
        """Its references and its frame of reference."""
        if header.path not in self._contents:
            dataset = read_dataset(header.path) if header.sop_class_uid in _REFERRING_CLASSES else header.dataset
            with parsing(header.path):
                self._contents[header.path] = references_of(dataset), frame_uid_of(dataset)
        return self._contents[header.path]

    @staticmethod
    def _uid(header: Header, keyword: str) -> str:
        with parsing(header.path):
            return str(header.dataset.get(keyword) or "")
