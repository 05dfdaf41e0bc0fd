"""An evaluation's nodes as its task's arguments, where the test CT may first have to be brought to the reference."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk
import slicer

from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_kind
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.motion import Motion
from DoseReadyLib.scene.registration import given_registration
from DoseReadyLib.scene.sources import described
from DoseReadyLib.stopping_power import marked_as_stopping_power


def frame_for(referenceNode: Any, testNode: Any, registration: Any, align: str) -> Frame:
    """A registration stands in for the test CT's transform, whether or not the CT is under it."""
    if registration is None:
        return Frame(referenceNode, is_registering=align != "none")
    is_file = isinstance(registration, (str, Path))
    if not (is_file or isinstance(registration, slicer.vtkMRMLTransformNode)):
        raise InputError(f"The registration has to be a transform node or a path, not {described(registration)}.")
    frame = Frame(referenceNode, is_registering=True, passing_over=None if is_file else registration)
    if not is_file and _is_under(referenceNode, registration):
        raise InputError(
            f'The reference CT is under "{registration.GetName()}". A registration is the transform that brings the '
            "test CT to the reference. Choose that one, or none."
        )
    if isinstance(testNode, slicer.vtkMRMLTransformableNode) and (
        frame.is_placed(testNode) or not frame.is_anchors_own
    ):
        raise InputError(
            "Another transform already lies between the two CTs, and would count besides the registration. "
            "Take the CTs out of it, or give no registration."
        )
    return frame


def ct_for_dose(frame: Frame, volumeNode: Any, role: str, is_stopping_power: bool) -> sitk.Image:
    """`is_stopping_power` is the user's word on a volume that does not say so itself."""
    if not is_stopping_power:
        return frame.image(volumeNode, role, "CT")
    image = marked_as_stopping_power(frame.image(volumeNode, role))
    require_kind(image, "CT")
    return image


def registration_for_task(registration: Any, frame: Frame, reference: Any) -> Any:
    if registration is None or isinstance(registration, (str, Path)):
        return registration and absolute(registration)
    return given_registration(Motion(registration, frame.transformNode), reference)


def moves_with(node: Any, registration: Any) -> bool:
    """Whether the node is directly under a registration, and so in the test CT's coordinates."""
    is_node = isinstance(node, slicer.vtkMRMLTransformableNode) and registration is not None
    return is_node and node.GetParentTransformNode() is registration


def _is_under(node: Any, transformNode: Any) -> bool:
    parent = node.GetParentTransformNode()
    return parent is not None and (parent is transformNode or _is_under(parent, transformNode))
