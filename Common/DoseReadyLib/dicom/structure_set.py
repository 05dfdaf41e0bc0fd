"""RT Structure Sets as solids."""

import dataclasses
from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.uid import RTStructureSetStorage

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.contour_planes import (
    SAME_GAP_MM,
    THICKEST_SLICE_MM,
    ContourPlanes,
    area_vector_mm2,
    even_slabs,
    skips_slices,
    usual_gap_mm,
)
from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import damaged, numbers, parsing
from DoseReadyLib.dicom.identity import MANUFACTURER, provenance_from
from DoseReadyLib.dicom.listings import images_listed_in
from DoseReadyLib.dicom.overrides import override_of
from DoseReadyLib.dicom.series_search import MODALITIES
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import MOST_CONTOUR_POINTS, MOST_STRUCTURES, require_at_most
from DoseReadyLib.structures import Override, Structure, StructureSet, unique_names

THICKNESS_PREFIX = "Slice thickness in mm: "
"""In the description of our own structures, since DICOM has retired the attribute for it."""
_FLAT_WITHIN_MM = 0.25


def read_structure_set(path: Path, headers: list[search.Header] | None = None) -> StructureSet:
    dataset = search.read_object(path, [RTStructureSetStorage], "RT Structure Set", headers)
    file = Path(str(dataset.filename))
    with parsing(file):
        if "ROIContourSequence" not in dataset:
            raise damaged(file, "it has no contours")
        require_at_most(len(dataset.StructureSetROISequence), MOST_STRUCTURES, "structures", file)
        contours = (contour for item in dataset.ROIContourSequence for contour in item.get("ContourSequence") or [])
        require_at_most(sum(map(_point_count, contours)), MOST_CONTOUR_POINTS, "contour points", file)
        return _structure_set(dataset, file)


def _structure_set(dataset: Dataset, file: Path) -> StructureSet:
    rois = dataset.StructureSetROISequence
    names = unique_names(list(map(_name, rois)))
    kinds, overrides = observed(dataset)
    drawings = defaultdict(list)
    for item in dataset.ROIContourSequence:
        drawings[item.ReferencedROINumber].append(item)
    frames = [str(roi.get("ReferencedFrameOfReferenceUID") or "") for roi in rois]
    frame_uid = max(filter(None, frames), key=frames.count, default="")

    passed_over: dict[str, list[str]] = defaultdict(list)
    drawn = []
    for roi, name, frame in zip(rois, names, frames, strict=True):
        progress.report(0.0)
        items = [contour for drawing in drawings[roi.ROINumber] for contour in drawing.get("ContourSequence") or []]
        closed = [item for item in items if str(item.ContourGeometricType).startswith("CLOSED")]
        # A contour that is stored twice would be its own hole.
        once = {points.tobytes(): points for points in map(_points_mm, closed)}.values()
        polygons = [points for points in once if np.linalg.norm(area_vector_mm2(points)) > 1e-9]
        if not polygons:
            passed_over["only points or open lines" if items else "no contours"].append(name)
        elif frame not in ("", frame_uid):
            passed_over["another frame of reference"].append(name)
        elif not _is_flat(planes := ContourPlanes.of(polygons)):
            passed_over["contours that are not in parallel planes"].append(name)
        else:
            if len(closed) < len(items):
                passed_over["points or open lines beside closed contours, which are kept"].append(name)
            colour = _colour_rgb(drawings[roi.ROINumber][0])
            kind, stated_mm = kinds.get(roi.ROINumber, ""), _thickness_as_we_wrote_it_mm(dataset, roi)
            number = int(roi.ROINumber)
            described = Structure(name, (), stated_mm, None, kind, colour, number, overrides.get(number))
            drawn.append((described, planes, closed[0]))

    structures, bridged = [], []
    for structure, planes, first_item in drawn:
        parallel = [other for _, other, _ in drawn if other.is_parallel_to(planes)]
        if structure.slice_thickness_mm:
            contours = tuple(polygon for polygons in planes.polygons for polygon in polygons)
            structures.append(dataclasses.replace(structure, contours_mm=contours))
        elif spacing_mm := _slice_spacing_mm(parallel, first_item, file):
            contours, thickness_mm = even_slabs(planes, parallel, spacing_mm)
            structures.append(dataclasses.replace(structure, contours_mm=contours, slice_thickness_mm=thickness_mm))
            if thickness_mm > 1.5 * spacing_mm and skips_slices(planes, parallel):
                bridged.append(structure.name)
        else:
            passed_over["no known slice thickness (put the images in the same folder)"].append(structure.name)

    notes = tuple(f"Passed over for having {why}: {', '.join(which)}." for why, which in passed_over.items())
    if bridged:
        notes += (f"Drawn on only some slices, and taken as solid between them: {', '.join(bridged)}.",)
    if not structures:
        raise InputError(f'Structure set "{file}" holds no structure with a volume. {" ".join(notes)}'.strip())
    provenance = provenance_from(dataset, file)
    frame_uid = frame_uid or provenance.frame_of_reference_uid
    provenance = dataclasses.replace(
        provenance, frame_of_reference_uid=frame_uid, listed_images=images_listed_in(dataset), notes=notes
    )
    return StructureSet(tuple(structures), provenance)


def observed(dataset: Dataset) -> tuple[dict[int, str], dict[int, Override]]:
    """Types and overrides by ROI number. A structure may have several observations."""
    items = [(item.get("ReferencedROINumber"), item) for item in dataset.get("RTROIObservationsSequence", [])]
    kinds = {number: str(kind) for number, item in items if (kind := item.get("RTROIInterpretedType"))}
    return kinds, {number: override for number, item in items if (override := override_of(item))}


def _name(roi: Dataset) -> str:
    """DICOM takes a backslash for the start of another value."""
    name = roi.get("ROIName") or f"ROI {roi.ROINumber}"
    return " ".join(("\\".join(name) if isinstance(name, MultiValue) else str(name)).split())


def _point_count(contour: Dataset) -> int:
    return int(contour.get("NumberOfContourPoints") or 0)


def _points_mm(contour: Dataset) -> FloatArray:
    points = numbers(contour, "ContourData").reshape(-1, 3)
    return points if len(points) else np.zeros((1, 3))


def _is_flat(planes: ContourPlanes) -> bool:
    return all(np.ptp(np.concatenate(polygons) @ planes.normal) <= _FLAT_WITHIN_MM for polygons in planes.polygons)


def _colour_rgb(drawing: Dataset) -> tuple[int, int, int] | None:
    colour = np.clip(numbers(drawing, "ROIDisplayColor"), 0, 255)
    return (int(colour[0]), int(colour[1]), int(colour[2])) if len(colour) == 3 else None


def _thickness_as_we_wrote_it_mm(dataset: Dataset, roi: Dataset) -> float:
    """0 for others' files."""
    stated = str(roi.get("ROIDescription") or "").partition(THICKNESS_PREFIX)[2]
    return float(stated) if stated and dataset.get("Manufacturer") == MANUFACTURER else 0.0


def _slice_spacing_mm(parallel: list[ContourPlanes], contour: Dataset, file: Path) -> float:
    """From the whole set's planes; where those are too few, from the contour itself or its images. 0 if unknown."""
    gaps = np.concatenate([planes.gaps_mm for planes in parallel])
    slice_gaps = gaps[gaps <= THICKEST_SLICE_MM + SAME_GAP_MM]
    usual, count = usual_gap_mm(slice_gaps if len(slice_gaps) else gaps) if len(gaps) else (0.0, 0)
    if count >= 3 and len(slice_gaps):
        return usual
    stated = float(numbers(contour, "ContourSlabThickness").sum())
    likely = usual if len(slice_gaps) or count >= 3 else 0.0
    return stated or _image_spacing_mm(contour, parallel[0].normal, file) or likely


def _image_spacing_mm(contour: Dataset, normal: FloatArray, file: Path) -> float:
    drawn_on = {item.get("ReferencedSOPInstanceUID") for item in contour.get("ContourImageSequence", [])}
    if not drawn_on:
        return 0.0
    images = [h.dataset for h in search.beside(file) if h.is_whole and h.sop_class_uid in MODALITIES]
    series = {image.get("SeriesInstanceUID") for image in images if image.get("SOPInstanceUID") in drawn_on}
    positions = [numbers(image, "ImagePositionPatient") for image in images if image.get("SeriesInstanceUID") in series]
    heights = np.unique([round(float(position @ normal), 3) for position in positions if len(position) == 3])
    return usual_gap_mm(np.diff(heights))[0] if len(heights) > 1 else 0.0
