"""RT Structure Sets, written for planning systems."""

import itertools
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.contour_planes import SAME_PLANE_MM
from DoseReadyLib.dicom.datasets import quietly
from DoseReadyLib.dicom.identity import new_dataset
from DoseReadyLib.dicom.items import item
from DoseReadyLib.dicom.overrides import add_override
from DoseReadyLib.dicom.structure_set import THICKNESS_PREFIX
from DoseReadyLib.images import patient_to_index, transform_points
from DoseReadyLib.provenance import Provenance, provenance_of
from DoseReadyLib.structures import Structure, StructureSet

LONGEST_NAME_BYTES = 64
_DETACHED_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_SPARE_COLOURS_RGB = ((230, 60, 50), (60, 170, 80), (60, 120, 220), (240, 190, 40), (170, 80, 200), (50, 190, 200))


def write_structure_set(structures: StructureSet, file: Path, series: sitk.Image | None) -> None:
    """For structures given by contours. Those on a slice of the DICOM `series` refer to it."""
    dataset = new_dataset(uid.RTStructureSetStorage, "RTSTRUCT", structures.provenance)
    # With explicit value representations a contour could not be longer than 64 kB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.SeriesDescription = "DoseReady structures, for research"
    dataset.StructureSetLabel = "DoseReady"
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.InstanceNumber = 1
    dataset.ApprovalStatus = "UNAPPROVED"
    dataset.StructureSetROISequence, dataset.ROIContourSequence, dataset.RTROIObservationsSequence = [], [], []
    with quietly():
        dataset.ReferencedFrameOfReferenceSequence = [_frame(dataset, series)]
        numbered = zip(_numbers(structures), progress.each(structures.structures), itertools.cycle(_SPARE_COLOURS_RGB))
        for number, structure, spare_rgb in numbered:
            dataset.StructureSetROISequence.append(
                item(
                    ROINumber=number,
                    ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                    ROIName=structure.name,
                    ROIDescription=f"{THICKNESS_PREFIX}{structure.slice_thickness_mm:.9g}",
                    ROIGenerationAlgorithm="",
                )
            )
            dataset.ROIContourSequence.append(
                item(
                    ReferencedROINumber=number,
                    ROIDisplayColor=list(structure.colour_rgb or spare_rgb),
                    ContourSequence=_contours(structure, series),
                )
            )
            dataset.RTROIObservationsSequence.append(
                item(
                    ObservationNumber=number,
                    ReferencedROINumber=number,
                    RTROIInterpretedType=structure.kind,
                    ROIInterpreter="",
                )
            )
            if structure.override:
                add_override(dataset.RTROIObservationsSequence[-1], structure.override)
        dataset.save_as(file, enforce_file_format=True)


def _numbers(structures: StructureSet) -> list[int]:
    """A structure keeps its own, by which a plan may refer to it."""
    own = [structure.number for structure in structures.structures]
    free = (number for number in itertools.count(1) if number not in own)
    return [next(free) if number is None or number in own[:index] else number for index, number in enumerate(own)]


def _frame(dataset: Dataset, series: sitk.Image | None) -> Dataset:
    frame = item(FrameOfReferenceUID=dataset.FrameOfReferenceUID)
    if series is not None:
        provenance = provenance_of(series)
        images = [_image(provenance, index) for index in range(len(provenance.instance_uids))]
        study = item(ReferencedSOPClassUID=_DETACHED_STUDY_CLASS, ReferencedSOPInstanceUID=dataset.StudyInstanceUID)
        study.RTReferencedSeriesSequence = [item(SeriesInstanceUID=provenance.series_uid, ContourImageSequence=images)]
        frame.RTReferencedStudySequence = [study]
    return frame


def _contours(structure: Structure, series: sitk.Image | None) -> list[Dataset]:
    provenance = Provenance() if series is None else provenance_of(series)
    items = []
    for points_mm in structure.contours_mm:
        contour = item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points_mm))
        # As bytes, since pydicom is slow to convert a million numbers. The file does not state the representation.
        text = "\\".join(f"{value:.10g}" for value in (points_mm.ravel().round(6) + 0.0).tolist())
        contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
        if series is not None and len(provenance.instance_uids) == series.GetDepth():
            index = slice_of(points_mm, series)
            if index is not None:
                contour.ContourImageSequence = [_image(provenance, index)]
        items.append(contour)
    return items


def slice_of(points_mm: FloatArray, image: sitk.Image) -> int | None:
    """The slice in whose plane a contour lies."""
    heights = transform_points(patient_to_index(image), points_mm)[:, 2]
    index = round(float(heights.mean()))
    in_plane = np.abs(heights - index).max() * image.GetSpacing()[2] <= SAME_PLANE_MM
    return index if in_plane and 0 <= index < image.GetDepth() else None


def _image(series: Provenance, index: int) -> Dataset:
    return item(ReferencedSOPClassUID=series.sop_class_uid, ReferencedSOPInstanceUID=series.instance_uids[index])
