"""A sequence node of volumes as the phases of a 4D image."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import transform_points
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.motion import ijk_to_ras, vtk_voxels

SEQUENCE_ROLE = "DoseReady.sequence"
_PHASE_NUMBER = re.compile(r"\d{1,3}(\.\d+)?")


def add_sequence(proxyNode: Any, phases: Sequence[sitk.Image]) -> Any:
    """Makes the phases a sequence, which the volume then shows. Each inherits that volume's attributes."""
    scene, name = slicer.mrmlScene, proxyNode.GetName()
    sequenceNode = scene.AddNewNodeByClass("vtkMRMLSequenceNode", scene.GenerateUniqueName(f"{name} phases"))
    sequenceNode.SetIndexName("phase")
    sequenceNode.SetIndexUnit("")
    for number, phase in enumerate(phases):
        itemNode = slicer.vtkMRMLScalarVolumeNode()
        itemNode.CopyContent(proxyNode, False)
        itemNode.SetIJKToRASMatrix(ijk_to_ras(phase))
        itemNode.SetAndObserveImageData(vtk_voxels(phase))
        sequenceNode.SetDataNodeAtValue(itemNode, str(number))
    browserNode = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", scene.GenerateUniqueName(f"{name} browser"))
    browserNode.AddProxyNode(proxyNode, sequenceNode, False)
    proxyNode.SetNodeReferenceID(SEQUENCE_ROLE, sequenceNode.GetID())
    return sequenceNode


def whole_of(node: Any) -> Any:
    """The sequence that one of our volumes shows. Any other node stands for itself."""
    return (isinstance(node, slicer.vtkMRMLNode) and node.GetNodeReference(SEQUENCE_ROLE)) or node


def shown_volume(node: Any) -> Any:
    """The volume in the scene that shows a sequence, or its first if none does. Any other node stands for itself."""
    if not isinstance(node, slicer.vtkMRMLSequenceNode):
        return node
    if not isinstance(node.GetNumberOfDataNodes() and node.GetNthDataNode(0), slicer.vtkMRMLScalarVolumeNode):
        raise InputError(f'Sequence "{node.GetName()}" holds no volumes. Choose a 4D CT.')
    proxies = (browser.GetProxyNode(node) for browser in _browsers() if browser.IsSynchronizedSequenceNode(node, True))
    return next(filter(None, proxies), None) or node.GetNthDataNode(0)


def phases_of(node: Any, frame: Frame, role: str) -> dict[str, sitk.Image]:
    """By number: the sequence's index values, or where those are no phase numbers, from 0. A volume is one phase."""
    if not isinstance(node, slicer.vtkMRMLSequenceNode):
        image = frame.image(node, role, "CT")
        if any(browser.IsProxyNodeID(node.GetID()) for browser in _browsers() if node.GetID()):
            note = f"The {role} is only the phase that its sequence showed. For all phases, choose the sequence."
            image = with_provenance(image, notes=(*provenance_of(image).notes, note))
        return {"0": image}
    shownNode, items = shown_volume(node), range(node.GetNumberOfDataNodes())
    if not any(np.allclose(_corners_mm(shownNode), _corners_mm(node.GetNthDataNode(n)), atol=0.01) for n in items):
        raise InputError(
            f'"{shownNode.GetName()}" was moved or cropped, but the phases of its sequence were not. Step to another '
            "phase to undo that. A transform holds for all phases as long as it is not hardened."
        )
    values = [node.GetNthIndexValue(item) for item in items]
    are_numbers = all(map(_PHASE_NUMBER.fullmatch, values)) and len(set(map(float, values))) == len(values)
    phases = {}
    for item, number in zip(items, map(float, values) if are_numbers else items, strict=True):
        image = frame.image(node.GetNthDataNode(item), role, "CT", placedAs=shownNode)
        phases[f"{number:g}"] = with_provenance(image, source=f"{node.GetName()}, phase {number:g}")
    return phases


def _browsers() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")


def _corners_mm(volumeNode: Any) -> FloatArray:
    """In its own coordinates."""
    ijkToRas, imageData = vtk.vtkMatrix4x4(), volumeNode.GetImageData()
    volumeNode.GetIJKToRASMatrix(ijkToRas)
    steps = np.diag(imageData.GetDimensions() if imageData else (0, 0, 0))
    return transform_points(slicer.util.arrayFromVTKMatrix(ijkToRas), [(0, 0, 0), *steps])
