"""Segmentation and label map nodes as structures, in the node's own coordinates; and back."""

import dataclasses
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, mask_of
from DoseReadyLib.mask_names import mask_name
from DoseReadyLib.scene import contours
from DoseReadyLib.scene.motion import ijk_to_ras, image_from_vtk, vtk_voxels
from DoseReadyLib.scene.sources import described, voxels_of
from DoseReadyLib.structures import Override, Structure, StructureSet, unique_names

LABELMAP = "Binary labelmap"
KIND_TAG = "DoseReady.Kind"
NUMBER_TAG = "DoseReady.Number"
OVERRIDE_TAG = "DoseReady.Override"


def own_structures(node: Any, role: str) -> StructureSet:
    if isinstance(node, slicer.vtkMRMLLabelMapVolumeNode):
        found = StructureSet(tuple(_labels_as_structures(node, role)))
    elif not isinstance(node, slicer.vtkMRMLSegmentationNode):
        raise InputError(f"The {role} has to be a segmentation or label map node, not {described(node)}.")
    elif node.GetSegmentation().GetSourceRepresentationName() == contours.PLANAR_CONTOUR:
        found = contours.contoured_structures(node, _described_segments(node))
    else:
        found = StructureSet(tuple(_segments_as_masks(node)))
    solid = tuple(one for one in found.structures if one.contours_mm or one.mask is not None)
    if not solid:
        raise InputError(f'The {role} "{node.GetName()}" holds nothing with a volume. Draw or choose a segment.')
    empty = [one.name for one in found.structures if one not in solid]
    notes = (f"Passed over for having no volume: {', '.join(empty)}.",) if empty else ()
    return StructureSet(solid, dataclasses.replace(found.provenance, source=node.GetName(), notes=notes))


def add_segmentation(structures: StructureSet, name: str) -> Any:
    """A node of masks, or of contours, which only SlicerRT can convert further."""
    segmentationNode = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    segmentation = segmentationNode.GetSegmentation()
    if thicknesses_mm := [one.slice_thickness_mm for one in structures.structures if one.contours_mm]:
        segmentation.SetSourceRepresentationName(contours.PLANAR_CONTOUR)
        segmentation.SetConversionParameter(contours.THICKNESS_PARAMETER, str(np.median(thicknesses_mm)))
    for structure in structures.structures:
        segment = slicer.vtkSegment()
        segment.SetName(structure.name)
        segment.SetColor(np.divide(structure.colour_rgb or (128, 128, 128), 255))
        segment.SetTag(KIND_TAG, structure.kind)
        if structure.number is not None:
            segment.SetTag(NUMBER_TAG, str(structure.number))
        if structure.override:
            # Slicer's files separate tags by "|".
            segment.SetTag(OVERRIDE_TAG, structure.override.to_json().replace("|", " "))
        if structure.mask is None:
            segment.AddRepresentation(contours.PLANAR_CONTOUR, contours.as_poly_data(structure.contours_mm))
        else:
            labelmap = slicer.vtkOrientedImageData()
            labelmap.ShallowCopy(vtk_voxels(image_like(mask_of(structure.mask), structure.mask)))
            labelmap.SetImageToWorldMatrix(ijk_to_ras(structure.mask))
            segment.AddRepresentation(LABELMAP, labelmap)
        segmentation.AddSegment(segment)
    return segmentationNode


def _described_segments(segmentationNode: Any) -> dict[str, Structure]:
    """By segment ID, each without its shape."""
    segmentation = segmentationNode.GetSegmentation()
    segments = {segment_id: segmentation.GetSegment(segment_id) for segment_id in segmentation.GetSegmentIDs()}
    names = unique_names([" ".join((segment.GetName() or "Segment").split()) for segment in segments.values()])
    structures = {}
    for name, (segment_id, segment) in zip(names, segments.items(), strict=True):
        red, green, blue = (round(255 * part) for part in segment.GetColor())
        number, override = contours.tag(segment, NUMBER_TAG), contours.tag(segment, OVERRIDE_TAG)
        structures[segment_id] = Structure(
            name,
            kind=contours.tag(segment, KIND_TAG),
            colour_rgb=(red, green, blue),
            number=int(number) if number else None,
            override=Override.from_json(override) if override else None,
        )
    return contours.with_observations(segmentationNode, structures)


def _segments_as_masks(segmentationNode: Any) -> list[Structure]:
    segmentation = segmentationNode.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(LABELMAP):
        segmentation = slicer.vtkSegmentation()
        segmentation.DeepCopy(segmentationNode.GetSegmentation())
        if not segmentation.CreateRepresentation(LABELMAP):
            raise InputError(f'Slicer cannot turn "{segmentationNode.GetName()}" into a label map. Convert it first.')
    return [
        dataclasses.replace(structure, mask=_mask_of_segment(segmentation.GetSegment(segment_id)))
        for segment_id, structure in _described_segments(segmentationNode).items()
    ]


def _mask_of_segment(segment: Any) -> sitk.Image | None:
    labelmap = segment.GetRepresentation(LABELMAP)
    if not labelmap or labelmap.IsEmpty() or not labelmap.GetPointData().GetScalars():
        return None
    ijkToRas = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(ijkToRas)
    return _cropped(image_from_vtk(labelmap, ijkToRas) == segment.GetLabelValue())


def _labels_as_structures(labelMapNode: Any, role: str) -> list[Structure]:
    """Named as the command line names them: by number, or after the node if there is only one."""
    image = voxels_of(labelMapNode, role)
    labels = np.unique(numpy_support.vtk_to_numpy(labelMapNode.GetImageData().GetPointData().GetScalars()))
    labels = labels[labels != 0].tolist()
    name = mask_name(labelMapNode.GetName())
    return [Structure(f"{label:g}" if len(labels) > 1 else name, mask=_cropped(image == label)) for label in labels]


def _cropped(mask: sitk.Image) -> sitk.Image | None:
    """With a border of empty voxels, which Slicer's own cropping leaves out and interpolation needs."""
    values = sitk.GetArrayViewFromImage(mask)
    used = [np.flatnonzero(values.any(axis=others)) for others in ((0, 1), (0, 2), (1, 2))]
    if not len(used[0]):
        return None
    box = mask[tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)]
    return sitk.ConstantPad(box, [2] * 3, [2] * 3)
