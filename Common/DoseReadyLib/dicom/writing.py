"""CT and MR series and RT Dose objects, written for planning systems."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from pydicom import Dataset, uid
from pydicom.tag import Tag

from DoseReadyLib import progress
from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import quietly
from DoseReadyLib.dicom.identity import (
    ASSUMED_DENSITIES_COMMENT,
    MANUFACTURER,
    STOPPING_POWER_TYPE,
    SYNTHETIC_PREFIX,
    add_notes,
    new_dataset,
)
from DoseReadyLib.dicom.technique import add_technique
from DoseReadyLib.images import index_to_patient, transform_points
from DoseReadyLib.provenance import Provenance, provenance_of

_OUR_FILE_NAME = re.compile(r"(CT|MR)\d{4,}\.dcm|RD\.dcm")
DOSE_FILE_NAME = "RD.dcm"


def write_series(image: sitk.Image, folder: Path) -> None:
    """One file a slice, on the image's own grid, in the modality that its provenance gives."""
    provenance = provenance_of(image)
    is_ct = provenance.modality == "CT"
    dataset = _ct_dataset(provenance) if is_ct else _mr_dataset(provenance)
    values = sitk.GetArrayViewFromImage(image)
    slope, is_signed = _sixteen_bit_scale(values, is_ct)
    if is_ct or slope != 1:
        dataset.RescaleIntercept, dataset.RescaleSlope = "0", _decimals(slope)
        dataset.RescaleType = "HU" if is_ct else "US"
    _add_grid(dataset, image, is_signed=is_signed)
    dataset.PatientPosition = provenance.patient_position
    dataset.Laterality = ""
    dataset.AcquisitionNumber = 1
    add_technique(dataset, provenance.technique)
    add_notes(dataset, provenance.notes)

    to_patient = index_to_patient(image)
    normal = np.cross(to_patient[:3, 0], to_patient[:3, 1])
    for index, plane in enumerate(values):
        progress.report(index / len(values))
        position = transform_points(to_patient, (0, 0, index))
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid(None)
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = _decimals(position)
        dataset.SliceLocation = _decimals(position @ normal / np.linalg.norm(normal))
        stored = plane if slope == 1 and plane.dtype.kind != "f" else np.rint(plane / slope)
        dataset.add_new("PixelData", "OW", stored.astype("<i2" if is_signed else "<u2").tobytes())
        with quietly():
            dataset.save_as(folder / f"{provenance.modality}{index + 1:04d}.dcm", enforce_file_format=True)


def write_rt_dose(dose: sitk.Image, file: Path) -> None:
    provenance = provenance_of(dose)
    dataset = new_dataset(uid.RTDoseStorage, "RTDOSE", provenance)
    dataset.SeriesDescription = "DoseReady dose, for research"
    dataset.DoseComment = "For research. See Image Comments." if provenance.notes else "For research."
    if provenance.has_assumed_densities:
        dataset.DoseComment = ASSUMED_DENSITIES_COMMENT
    dataset.InstanceNumber = 1
    add_notes(dataset, provenance.notes)
    _add_grid(dataset, dose, is_signed=False)

    values = sitk.GetArrayViewFromImage(dose)
    to_patient = index_to_patient(dose)
    if np.linalg.det(to_patient) < 0:
        dataset.ImagePositionPatient = _decimals(transform_points(to_patient, (0, 0, len(values) - 1)))
        values = values[::-1]
    else:
        dataset.ImagePositionPatient = _decimals(dose.GetOrigin())
    if len(values) > 1:
        dataset.NumberOfFrames = len(values)
        dataset.FrameIncrementPointer = Tag("GridFrameOffsetVector")
        dataset.GridFrameOffsetVector = _decimals(np.arange(len(values)) * dose.GetSpacing()[2])

    dataset.DoseUnits = "GY"
    dataset.DoseType = provenance.dose_type or "PHYSICAL"
    dataset.DoseSummationType = "PLAN"
    plan = Dataset()
    likely_class = uid.RTIonPlanStorage if provenance.dose_type == "EFFECTIVE" else uid.RTPlanStorage
    plan.ReferencedSOPClassUID = provenance.plan_sop_class_uid or likely_class
    # 16 bits round by under 0.001% of the maximum, and more programs read them than 32.
    dataset.DoseGridScaling = _decimals(float(values.max()) / 65_535 if values.max() > 0 else 1.0)
    stored = np.rint(np.maximum(values, 0, dtype=float) / float(dataset.DoseGridScaling))
    dataset.add_new("PixelData", "OW", stored.astype("<u2").tobytes())
    with quietly():
        plan.ReferencedSOPInstanceUID = provenance.plan_uid or uid.generate_uid(None)
        dataset.ReferencedRTPlanSequence = [plan]
        dataset.save_as(file, enforce_file_format=True)


def is_our_file(path: Path) -> bool:
    """Whether this is a slice or dose as we name and write them."""
    header = search.read_header(path) if _OUR_FILE_NAME.fullmatch(path.name) else None
    with quietly():
        return header is not None and header.dataset.get("Manufacturer") == MANUFACTURER


def _ct_dataset(provenance: Provenance) -> Dataset:
    dataset = new_dataset(uid.CTImageStorage, "CT", provenance)
    dataset.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    dataset.SeriesDescription = "CT converted by DoseReady"
    if provenance.synthetic_method:
        dataset.ImageType.append("SYNTHETIC")
        dataset.SeriesDescription = f"Synthetic CT ({provenance.synthetic_method[:30]}), for research"
        dataset.DerivationDescription = SYNTHETIC_PREFIX + provenance.synthetic_method
    if provenance.is_stopping_power:
        dataset.ImageType.append(STOPPING_POWER_TYPE)
        dataset.SeriesDescription = "SPR map, 1000 x (SPR - 1): use no HU curve. For research"
    dataset.KVP = None
    dataset.WindowCenter, dataset.WindowWidth = "40", "400"
    return dataset


def _mr_dataset(provenance: Provenance) -> Dataset:
    dataset = new_dataset(uid.MRImageStorage, "MR", provenance)
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    dataset.SeriesDescription = "MR converted by DoseReady"
    dataset.ScanningSequence = ["RM", "IR"] if "inversion_time_ms" in provenance.technique else "RM"
    dataset.SequenceVariant = "NONE"
    for keyword in ("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength"):
        setattr(dataset, keyword, None)
    return dataset


def _sixteen_bit_scale(values: np.ndarray, is_ct: bool) -> tuple[float, bool]:
    """The slope and signedness that clip nothing. A CT is kept in whole HU, and an MR's whole numbers as they are."""
    low, high = float(values.min()), float(values.max())
    is_signed = low < 0 or (is_ct and high < 2**15)
    needed = max(high / (2**15 - 1 if is_signed else 2**16 - 1), low / -(2**15))
    if is_ct or values.dtype.kind != "f" or all(np.array_equal(plane, np.rint(plane)) for plane in values):
        return max(float(np.ceil(needed)), 1.0), is_signed
    return float(f"{needed * 1.0001:.6g}"), is_signed


def _add_grid(dataset: Dataset, image: sitk.Image, is_signed: bool) -> None:
    dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.Columns, dataset.Rows = image.GetSize()[:2]
    dataset.PixelSpacing = _decimals(image.GetSpacing()[1::-1])
    dataset.SliceThickness = _decimals(image.GetSpacing()[2])
    dataset.ImageOrientationPatient = _decimals(np.reshape(image.GetDirection(), (3, 3)).T[:2].round(9))
    dataset.SamplesPerPixel = 1
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.BitsAllocated = dataset.BitsStored = 16
    dataset.HighBit = 15
    dataset.PixelRepresentation = int(is_signed)


def _decimals(values: ArrayLike) -> str:
    """Within the 16 characters of a DICOM decimal string."""
    return "\\".join(f"{value + 0.0:.9g}" for value in np.ravel(values))
