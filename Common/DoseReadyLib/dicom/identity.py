"""Whose an object is, and in which study and frame of reference: read from a dataset, and given to a new one."""

import re
import uuid
from datetime import datetime
from pathlib import Path

from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.multival import MultiValue
from pydicom.uid import UID, ExplicitVRLittleEndian, RTDoseStorage, generate_uid

from DoseReadyLib import __version__
from DoseReadyLib.dicom.datasets import parsing, quietly
from DoseReadyLib.dicom.spectral import spectral_map_of, spectral_notes
from DoseReadyLib.dicom.technique import technique_of
from DoseReadyLib.frames import STAND_IN_NAME, placeholder_frame_uid
from DoseReadyLib.provenance import Provenance

MANUFACTURER = "DoseReady"
SYNTHETIC_PREFIX = "Synthetic CT, for research. Method: "
STOPPING_POWER_TYPE = "SPR"
ASSUMED_DENSITIES_COMMENT = "For research. Densities assumed from contours, not from a CT."

_STOPPING_POWER = re.compile(r"(?<![a-z])((direct)?spr|stopping ?power|rsp ?(map|image))(?![a-z])", re.IGNORECASE)
_ONLY_ABOUT_IT = re.compile(r"calib|\b(for|no|non|pre|before|without)\W+(direct)?(spr|stopping)", re.IGNORECASE)
_DATE, _TIME = r"[12]\d{3}[01]\d[0-3]\d", r"\d\d(\d\d(\d\d(\.\d{1,6})?)?)?$"
_REQUIRED = {
    "PatientName": ".*",
    "PatientID": ".*",
    "PatientBirthDate": _DATE,
    "PatientSex": "[MFO]",
    "StudyInstanceUID": ".*",
    "StudyDate": _DATE,
    "StudyTime": _TIME,
    "StudyID": ".{0,16}",
    "AccessionNumber": ".{0,16}",
    "ReferringPhysicianName": ".*",
    "PositionReferenceIndicator": ".{0,64}",
}
"""The part of each value that is valid DICOM. What identifies the patient and the study is never cut."""
_OPTIONAL = {"IssuerOfPatientID": ".{0,64}", "StudyDescription": ".{0,64}"}


def provenance_from(dataset: Dataset, source: Path | str) -> Provenance:
    with parsing(source):
        is_ours = _text(dataset, "Manufacturer") == MANUFACTURER
        derivation = _text(dataset, "DerivationDescription")
        is_stopping_power = _says_stopping_power(dataset, is_ours)
        other_values = "" if is_stopping_power else spectral_map_of(dataset)
        return Provenance(
            source=str(source),
            modality=f"multi-energy {other_values}" if other_values else _text(dataset, "Modality"),
            frame_of_reference_uid=_text(dataset, "FrameOfReferenceUID"),
            patient_position=_text(dataset, "PatientPosition"),
            identity={keyword: text for keyword in _REQUIRED | _OPTIONAL if (text := _text(dataset, keyword))},
            series_uid=_text(dataset, "SeriesInstanceUID"),
            sop_class_uid=_text(dataset, "SOPClassUID"),
            instance_uids=(_text(dataset, "SOPInstanceUID"),),
            referenced_uids=references_of(dataset),
            technique=technique_of(dataset),
            synthetic_method=derivation.partition(SYNTHETIC_PREFIX)[2],
            is_stopping_power=is_stopping_power,
            has_assumed_densities=_text(dataset, "DoseComment") == ASSUMED_DENSITIES_COMMENT,
            # Others' comments can name the patient.
            notes=tuple(_text(dataset, "ImageComments").splitlines()) if is_ours else _notes_on_values(dataset),
        )


def references_of(dataset: Dataset) -> tuple[str, ...]:
    """The UIDs of what an RT object was made from. A plan's predecessors are not among them."""
    is_dose = dataset.get("SOPClassUID") == RTDoseStorage
    keywords = ("ReferencedRTPlanSequence",) * is_dose + ("ReferencedStructureSetSequence",)
    instances = [_text(item, "ReferencedSOPInstanceUID") for keyword in keywords for item in dataset.get(keyword) or []]
    series = [
        _text(item, "SeriesInstanceUID")
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for item in study.get("RTReferencedSeriesSequence") or []
    ]
    return tuple(filter(None, instances + series))


def frame_uid_of(dataset: Dataset) -> str:
    """A structure set need not state its frame at the top level."""
    frames = dataset.get("ReferencedFrameOfReferenceSequence") or [dataset]
    return _text(dataset, "FrameOfReferenceUID") or _text(frames[0], "FrameOfReferenceUID")


def new_dataset(sop_class_uid: str, modality: str, provenance: Provenance) -> Dataset:
    """A new instance in a new series, with the provenance's patient, study and frame of reference.

    Where patient and study are unknown they are made from the frame of reference, so that all objects in one
    frame arrive in a planning system together.
    """
    frame_uid = provenance.frame_of_reference_uid or placeholder_frame_uid()
    date, time = datetime.now().strftime("%Y%m%d %H%M%S").split()
    dataset = Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    with quietly():
        identity = _stand_in_identity(frame_uid, provenance.identity, date) | provenance.identity
        for keyword, valid in (_REQUIRED | _OPTIONAL).items():
            if keyword in _REQUIRED or keyword in identity:
                match = re.match(valid, identity.get(keyword, ""))
                setattr(dataset, keyword, match[0] if match else "")
        dataset.FrameOfReferenceUID = frame_uid
    dataset.SOPClassUID = sop_class_uid
    dataset.SOPInstanceUID = generate_uid(None)
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = date, time
    dataset.Modality = modality
    dataset.SeriesInstanceUID = generate_uid(None)
    dataset.SeriesNumber = 901
    dataset.SeriesDate, dataset.SeriesTime = date, time
    if modality.startswith("RT"):
        dataset.OperatorsName = ""
    dataset.Manufacturer = dataset.ManufacturerModelName = MANUFACTURER
    dataset.SoftwareVersions = __version__
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.MediaStorageSOPClassUID = UID(sop_class_uid)
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def add_notes(dataset: Dataset, notes: tuple[str, ...]) -> None:
    if notes:
        dataset.ImageComments = "\r\n".join(notes)[:10_000]


def _notes_on_values(dataset: Dataset) -> tuple[str, ...]:
    is_lossy = _text(dataset, "LossyImageCompression") == "01"
    return spectral_notes(dataset) + ("The image was compressed with loss, which changed its values.",) * is_lossy


def _says_stopping_power(dataset: Dataset, is_ours: bool) -> bool:
    """DICOM has no code for it. Such series state HU as their unit, and are told by their description."""
    keywords = ("ImageType",) if is_ours else ("ImageType", "RescaleType", "SeriesDescription")
    texts = (_text(dataset, keyword).replace("_", " ") for keyword in keywords)
    is_ct = _text(dataset, "Modality") == "CT"
    return is_ct and any(_STOPPING_POWER.search(text) and not _ONLY_ABOUT_IT.search(text) for text in texts)


def _stand_in_identity(frame_uid: str, known: dict[str, str], date: str) -> dict[str, str]:
    seed = uuid.uuid5(uuid.NAMESPACE_OID, frame_uid)
    patient = {"PatientName": STAND_IN_NAME, "PatientID": f"DR{seed.hex[:12].upper()}"}
    study = {"StudyInstanceUID": f"2.25.{seed.int}", "StudyID": "1", "StudyDate": date, "StudyTime": "000000"}
    return ({} if known else patient) | ({} if "StudyInstanceUID" in known else study)


def _text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword) or ""
    return (" ".join(map(str, value)) if isinstance(value, MultiValue) else str(value)).strip()
