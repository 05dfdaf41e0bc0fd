"""The planar contours that SlicerRT imports, as the same solids that their DICOM file gives."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import vtk
from vtk.util import numpy_support

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.contour_planes import THICKEST_SLICE_MM, ContourPlanes, area_vector_mm2, even_slabs, usual_gap_mm
from DoseReadyLib.dicom.datasets import numbers, parsing, read_dataset
from DoseReadyLib.dicom.structure_set import observed
from DoseReadyLib.images import transform_points
from DoseReadyLib.provenance import Provenance
from DoseReadyLib.scene import hierarchy
from DoseReadyLib.scene.motion import RAS_TO_LPS
from DoseReadyLib.structures import Override, Structure, StructureSet

PLANAR_CONTOUR = "Planar contour"
THICKNESS_PARAMETER = "Default slice thickness"
ROI_NUMBER_TAG = "DicomRtImport.RoiNumber"
FLAT_WITHIN_MM = 0.25


def tag(segment: Any, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return str(value)


def with_observations(segmentationNode: Any, described: Mapping[str, Structure]) -> dict[str, Structure]:
    """Adds what SlicerRT drops of an imported structure: its type, number and override, even once it is edited."""
    segmentation, structures = segmentationNode.GetSegmentation(), dict(described)
    roi_numbers = {segment_id: tag(segmentation.GetSegment(segment_id), ROI_NUMBER_TAG) for segment_id in described}
    files = hierarchy.series_files(segmentationNode) if any(roi_numbers.values()) else []
    observations = []
    for file in files:
        with parsing(file):
            observations.append(observed(read_dataset(file)))
    for segment_id, number in roi_numbers.items():
        if number.isdigit():
            # Of several structure sets in one series, only what all agree on is known to be this one's.
            found = {(kinds.get(int(number), ""), overrides.get(int(number))) for kinds, overrides in observations}
            kind, override = found.pop() if len(found) == 1 else ("", None)
            own = described[segment_id]
            structures[segment_id] = dataclasses.replace(
                own, kind=own.kind or kind, number=int(number), override=own.override or override
            )
    return structures


def contoured_structures(segmentationNode: Any, described: Mapping[str, Structure]) -> StructureSet:
    """The shapes are the node's. The source file adds what SlicerRT drops: each one's type, and the frame."""
    segmentation = segmentationNode.GetSegmentation()
    in_file = _regions_in_file(segmentationNode)
    structures, drawn, frames = dict(described), {}, set()
    for segment_id in described:
        segment = segmentation.GetSegment(segment_id)
        polygons = _polygons_mm(segment.GetRepresentation(PLANAR_CONTOUR))
        region, own = _region_of(polygons, in_file[tag(segment, ROI_NUMBER_TAG)]), described[segment_id]
        structures[segment_id] = dataclasses.replace(
            own, kind=region.kind or own.kind, override=region.override or own.override
        )
        closed = list(itertools.compress(polygons, region.are_closed))
        closed = [polygon for polygon in closed if np.linalg.norm(area_vector_mm2(polygon)) > 1e-6]
        if closed and _is_flat(planes := ContourPlanes.of(closed)):
            drawn[segment_id] = planes
            frames.add(region.frame_uid)

    is_stated = THICKNESS_PARAMETER in segmentation.SerializeAllConversionParameters()
    stated_mm = float(segmentation.GetConversionParameter(THICKNESS_PARAMETER)) if is_stated else 0.0
    for segment_id, planes in drawn.items():
        parallel = [other for other in drawn.values() if other.is_parallel_to(planes)]
        if spacing_mm := _slice_spacing_mm(parallel, stated_mm):
            contours_mm, thickness_mm = even_slabs(planes, parallel, spacing_mm)
            structures[segment_id] = dataclasses.replace(
                structures[segment_id], contours_mm=contours_mm, slice_thickness_mm=thickness_mm
            )
    frame_uid = frames.pop() if len(frames) == 1 else ""
    return StructureSet(tuple(structures.values()), Provenance(frame_of_reference_uid=frame_uid))


def as_poly_data(contours_mm: Sequence[FloatArray]) -> Any:
    """As SlicerRT keeps them: one line a contour, which ends on its first point."""
    points, lines = vtk.vtkPoints(), vtk.vtkCellArray()
    points.SetData(numpy_support.numpy_to_vtk(transform_points(RAS_TO_LPS, np.concatenate(contours_mm)), True))
    for start, end in itertools.pairwise(np.cumsum([0, *map(len, contours_mm)]).tolist()):
        lines.InsertNextCell(end - start + 1, [*range(start, end), start])
    polyData = vtk.vtkPolyData()
    polyData.SetPoints(points)
    polyData.SetLines(lines)
    return polyData


@dataclasses.dataclass(frozen=True)
class _Region:
    kind: str = ""
    frame_uid: str = ""
    are_closed: tuple[bool, ...] = ()
    first_point_mm: tuple[float, ...] = (np.nan,) * 3
    override: Override | None = None


def _region_of(polygons: list[FloatArray], candidates: list[_Region]) -> _Region:
    """Contours that a hardened transform has moved are still the region's, but no longer in its frame."""
    alike = [region for region in candidates if len(region.are_closed) == len(polygons)]
    for region in alike:
        if np.allclose(polygons[0][0], region.first_point_mm, atol=0.01):
            return region
    if len(alike) == 1:
        return dataclasses.replace(alike[0], frame_uid="")
    return _Region(are_closed=(True,) * len(polygons))


def _regions_in_file(segmentationNode: Any) -> dict[str, list[_Region]]:
    """By ROI number; empty without the file."""
    regions = defaultdict(list)
    for file in hierarchy.series_files(segmentationNode):
        dataset = read_dataset(file)
        with parsing(file):
            kinds, overrides = observed(dataset)
            frames = {
                roi.ROINumber: roi.get("ReferencedFrameOfReferenceUID") for roi in dataset.StructureSetROISequence
            }
            for drawing in dataset.ROIContourSequence:
                if items := drawing.get("ContourSequence"):
                    number = drawing.ReferencedROINumber
                    region = _Region(
                        kinds.get(number, ""),
                        str(frames.get(number) or ""),
                        tuple(str(item.ContourGeometricType).startswith("CLOSED") for item in items),
                        tuple(numbers(items[0], "ContourData")[:3]) or _Region.first_point_mm,
                        overrides.get(number),
                    )
                    regions[str(int(number))].append(region)
    return regions


def _polygons_mm(polyData: Any) -> list[FloatArray]:
    if not polyData or not polyData.GetNumberOfLines():
        return []
    points_mm = transform_points(RAS_TO_LPS, numpy_support.vtk_to_numpy(polyData.GetPoints().GetData()))
    indices = numpy_support.vtk_to_numpy(polyData.GetLines().GetConnectivityArray())
    lines = np.split(indices, numpy_support.vtk_to_numpy(polyData.GetLines().GetOffsetsArray())[1:-1])
    return [points_mm[line[:-1] if line[0] == line[-1] else line] for line in lines if len(line) > 1]


def _is_flat(planes: ContourPlanes) -> bool:
    return all(np.ptp(np.concatenate(polygons) @ planes.normal) <= FLAT_WITHIN_MM for polygons in planes.polygons)


def _slice_spacing_mm(parallel: list[ContourPlanes], stated_mm: float) -> float:
    gaps = np.concatenate([planes.gaps_mm for planes in parallel])
    gaps = gaps[gaps <= 2 * THICKEST_SLICE_MM]
    usual, count = usual_gap_mm(gaps) if len(gaps) else (0.0, 0)
    return usual if count >= 3 else stated_mm or usual
