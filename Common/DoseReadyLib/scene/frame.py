"""Nodes as a calculation's inputs, all in one set of coordinates."""

import dataclasses
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.image_checks import require_finite, require_kind, require_size_within_limit, shows_air_in_hu
from DoseReadyLib.images import AIR_HU, empty_grid, image_like, transform_points
from DoseReadyLib.provenance import Provenance, labelled, provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.regridding import is_sheared, without_shear
from DoseReadyLib.scene.motion import RAS_TO_LPS, Motion
from DoseReadyLib.scene.segments import own_structures
from DoseReadyLib.scene.sources import described, own_image, parent_transform
from DoseReadyLib.structures import Structure, StructureSet


class Frame:
    """The coordinates of a job's first volume, its anchor, in which every other node lies where the views show it.

    So the anchor is not resampled, and its DICOM frame of reference and plans stay true under a rigid parent
    transform. Under any other kind the anatomy itself is changed, and the job works in world coordinates.
    """

    def __init__(self, anchorNode: Any, is_registering: bool = False, passing_over: Any = None) -> None:
        """Inputs in different DICOM frames of reference are refused, unless the job is there to register them.

        A node directly under the transform `passing_over` is taken without it, for a job that applies it itself.
        """
        self._require_anchor(anchorNode)
        self.anchorNode = anchorNode
        parent = parent_transform(anchorNode)
        self.is_anchors_own = Motion(parent, None).is_rigid
        self.transformNode = parent if self.is_anchors_own else None
        """What outputs are put under."""
        self._is_registering, self._passing_over = is_registering, passing_over
        self._seen: list[tuple[Provenance, str]] = []

    def motion_of(self, node: Any) -> Motion:
        return Motion(self._parent_of(node), self.transformNode)

    def image(self, volumeNode: Any, role: str, kind: str = "", placedAs: Any = None) -> sitk.Image:
        """`kind` is "CT", "MR" or "RTDOSE", and any other is refused. A sequence's item is `placedAs` its proxy."""
        image = own_image(volumeNode, role)
        require_finite(sitk.GetArrayViewFromImage(image), volumeNode.GetName())
        if kind:
            require_kind(image, kind)
        provenance = dataclasses.replace(provenance_of(image), modality=kind or provenance_of(image).modality)
        outside = AIR_HU if provenance.modality == "CT" or (not provenance.modality and shows_air_in_hu(image)) else 0.0
        if self.is_placed(placedAs or volumeNode):
            motion = self.motion_of(placedAs or volumeNode)
            note = f"The {role} was placed by a transform in Slicer."
            if not motion.keeps_voxels(image):
                note = f"The {role} was deformed by a transform in Slicer. Where it has no data, it is {outside:g}."
            provenance = dataclasses.replace(provenance, frame_of_reference_uid="", notes=(*provenance.notes, note))
            image = motion.image(image, outside)
        elif is_sheared(image):
            image = without_shear(image, outside)
        self._admit(provenance, role)
        return labelled(sitk.Cast(image, sitk.sitkFloat32) if kind == "RTDOSE" else image, provenance)

    def structures(self, node: Any, role: str = "structure set") -> StructureSet:
        own = own_structures(node, role)
        if not self.is_placed(node):
            self._admit(own.provenance, role)
            return own
        motion = self.motion_of(node)
        notes = (*own.provenance.notes, f"The {role} was placed by a transform in Slicer.")
        return StructureSet(
            tuple(_moved(structure, motion) for structure in own.structures),
            dataclasses.replace(own.provenance, frame_of_reference_uid="", notes=notes),
        )

    def mask(self, choice: Any, grid: sitk.Image) -> sitk.Image | None:
        """On `grid`, from a node and a segment's name; or from a node alone, its external contour or all of it."""
        if choice is None:
            return None
        node, name = choice if isinstance(choice, tuple) else (choice, "")
        structures = self.structures(node, "mask")
        external = [one for one in structures.structures if one.kind == "EXTERNAL"]
        chosen = [structures.named(name)] if name else external or structures.structures
        inside = np.any([structure_mask(structure, grid) for structure in chosen], axis=0)
        return with_provenance(image_like(inside, grid), structures.provenance.derived(source=node.GetName()))

    def points_mm(self, markupsNode: Any) -> FloatArray:
        """Its control points, in the frame's LPS coordinates."""
        placed = [n for n in range(markupsNode.GetNumberOfControlPoints()) if _is_defined(markupsNode, n)]
        if not placed:
            raise InputError(f'Markups "{markupsNode.GetName()}" holds no point. Place one, or choose none.')
        own_mm = transform_points(RAS_TO_LPS, [markupsNode.GetNthControlPointPosition(n) for n in placed])
        return self.motion_of(markupsNode).points(own_mm)

    def is_placed(self, node: Any) -> bool:
        """A transform between a node and the anchor, even an identity, is the user's word on how the two align."""
        return self._parent_of(node) is not self.transformNode

    def _require_anchor(self, node: Any) -> None:
        if not isinstance(node, slicer.vtkMRMLScalarVolumeNode):
            raise InputError(f"A volume node is needed, not {described(node)}. Load it, and give its node.")

    def _parent_of(self, node: Any) -> Any:
        parent = parent_transform(node)
        return self.transformNode if parent is not None and parent is self._passing_over else parent

    def _admit(self, provenance: Provenance, role: str) -> None:
        for other, other_role in () if self._is_registering else self._seen:
            try:
                require_same_frame(other, other_role, provenance, role)
            except InputError:
                raise InputError(
                    f'The {other_role} "{other.source}" and the {role} "{provenance.source}" are in different frames '
                    "of reference. Register them and put one under that transform; if they are already aligned, an "
                    'identity transform says so. An evaluation also takes a registration, or the setting "align". '
                    'For a real CT and a synthetic one, use "Align a CT to its MR".'
                ) from None
        self._seen.append((provenance, role))


class StructuresFrame(Frame):
    """For a job without a volume, whose anchor is its structures."""

    def _require_anchor(self, node: Any) -> None:
        if not isinstance(node, (slicer.vtkMRMLSegmentationNode, slicer.vtkMRMLLabelMapVolumeNode)):
            raise InputError(f"The structure set has to be a segmentation or label map node, not {described(node)}.")


def _is_defined(markupsNode: Any, index: int) -> bool:
    return markupsNode.GetNthControlPointPositionStatus(index) == markupsNode.PositionDefined


def _moved(structure: Structure, motion: Motion) -> Structure:
    if structure.mask is not None:
        return dataclasses.replace(structure, mask=motion.mask(structure.mask))
    if motion.is_rigid:
        return dataclasses.replace(structure, contours_mm=tuple(map(motion.points, structure.contours_mm)))
    return dataclasses.replace(structure, contours_mm=(), slice_thickness_mm=0.0, mask=motion.mask(_filled(structure)))


def _filled(structure: Structure) -> sitk.Image:
    """Deformed contours are no longer flat, so they become a fine mask first."""
    points_mm = np.concatenate(structure.contours_mm)
    spacing_mm = np.array([1.0, 1.0, structure.slice_thickness_mm / 2])
    size = (np.ceil(np.ptp(points_mm, axis=0) / spacing_mm).astype(int) + 8).tolist()
    require_size_within_limit(size, structure.name)
    grid = empty_grid(size, points_mm.min(axis=0) - 3.5 * spacing_mm, spacing_mm)
    return image_like(structure_mask(structure, grid), grid)
