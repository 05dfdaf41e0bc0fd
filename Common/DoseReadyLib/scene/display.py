"""How results look, and showing one in the views."""

from enum import Enum, auto
from typing import Any

import numpy as np
import slicer
import vtk

BACKGROUND_ROLE = "DoseReady.background"
LOOK_ATTRIBUTE = "DoseReady.Look"
GAMMA_NOT_EVALUATED = -1.0

_COLOURS = {
    "DoseReady diverging": ((0.13, 0.4, 0.85), (0.97, 0.97, 0.97), (0.8, 0.09, 0.12)),
    "DoseReady dose": ((0.1, 0.2, 0.8), (0.0, 0.75, 0.8), (0.3, 0.8, 0.2), (1.0, 0.85, 0.1), (0.9, 0.1, 0.1)),
}


class Look(Enum):
    PLAIN = auto()
    CT = auto()
    CT_DIFFERENCE = auto()
    DOSE = auto()
    DOSE_DIFFERENCE = auto()
    GAMMA = auto()
    RANGE = auto()
    RANGE_SHIFT = auto()
    UNCERTAINTY = auto()


def style(volumeNode: Any, look: Look) -> None:
    volumeNode.SetAttribute(LOOK_ATTRIBUTE, look.name)
    volumeNode.CreateDefaultDisplayNodes()
    displayNode = volumeNode.GetDisplayNode()
    largest = float(np.abs(volumeNode.GetImageData().GetScalarRange()).max()) or 1.0
    match look:
        case Look.CT:
            _set_window(displayNode, -400.0, 600.0)
        case Look.CT_DIFFERENCE:
            _set_map(displayNode, "DoseReady diverging", -300.0, 300.0, "HU")
        case Look.UNCERTAINTY:
            _set_map(displayNode, "DoseReady dose", 0.0, 300.0, "HU")
            _hide_below(displayNode, 1e-3, largest)
        case Look.DOSE:
            _set_map(displayNode, "DoseReady dose", 0.0, largest, "Gy")
            _hide_below(displayNode, 0.02 * largest, largest)
        case Look.DOSE_DIFFERENCE:
            _set_map(displayNode, "DoseReady diverging", -largest, largest, "Gy")
        case Look.GAMMA:
            _set_map(displayNode, "DoseReady diverging", 0.0, 2.0, "Gamma")
            _hide_below(displayNode, 0.0, largest)
            displayNode.SetInterpolate(False)
        case Look.RANGE:
            _set_map(displayNode, "DoseReady dose", 0.0, largest, "mm")
            _hide_below(displayNode, 1e-3, largest)
            displayNode.SetInterpolate(False)
        case Look.RANGE_SHIFT:
            _set_map(displayNode, "DoseReady diverging", -largest, largest, "mm")
            displayNode.SetInterpolate(False)


def look_of(node: Any) -> Look:
    return Look[node.GetAttribute(LOOK_ATTRIBUTE) or "PLAIN"]


def show(node: Any) -> None:
    """Put a volume into the slice views, over the image that it belongs to, or a chart into the layout."""
    if node.IsA("vtkMRMLPlotChartNode"):
        slicer.modules.plots.logic().ShowChartInLayout(node)
    elif node.IsA("vtkMRMLLabelMapVolumeNode"):
        slicer.util.setSliceViewerLayers(label=node)
    elif node.IsA("vtkMRMLScalarVolumeNode"):
        background = node.GetNodeReference(BACKGROUND_ROLE)
        slicer.util.setSliceViewerLayers(
            background=background or node,
            foreground=node if background else None,
            label=None,
            foregroundOpacity=0.65,
            fit=True,
        )
        # On its own, a legend follows only a change of layers that is made with the mouse.
        for legendNode in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
            legendNode.Modified()
        if look_of(node) in (Look.DOSE, Look.DOSE_DIFFERENCE, Look.GAMMA):
            _jump_to_peak(node)


def _jump_to_peak(volumeNode: Any) -> None:
    voxels = slicer.util.arrayFromVolume(volumeNode)
    peak = (np.abs(voxels) if look_of(volumeNode) is Look.DOSE_DIFFERENCE else voxels).argmax()
    ijkToRas, world = vtk.vtkMatrix4x4(), [0.0, 0.0, 0.0]
    volumeNode.GetIJKToRASMatrix(ijkToRas)
    volumeNode.TransformPointToWorld(
        ijkToRas.MultiplyPoint([*np.unravel_index(peak, voxels.shape)[::-1], 1])[:3], world
    )
    for sliceNode in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        sliceNode.JumpSliceByOffsetting(*world)


def _set_window(displayNode: Any, low: float, high: float) -> None:
    displayNode.SetAutoWindowLevel(False)
    displayNode.SetWindowLevelMinMax(low, high)


def _set_map(displayNode: Any, colours: str, low: float, high: float, title: str) -> None:
    _set_window(displayNode, low, high)
    displayNode.SetAndObserveColorNodeID(_colour_table(colours).GetID())
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(displayNode)
    legend.SetTitleText(title)
    legend.SetLabelFormat("%.3g")


def _hide_below(displayNode: Any, low: float, largest: float) -> None:
    displayNode.SetAutoThreshold(False)
    displayNode.SetThreshold(low, 2 * largest)
    displayNode.SetApplyThreshold(True)


def _colour_table(name: str) -> Any:
    if colourNode := slicer.mrmlScene.GetFirstNode(name, "vtkMRMLColorTableNode"):
        return colourNode
    colourNode = slicer.vtkMRMLColorTableNode()
    colourNode.SetName(name)
    colourNode.SetTypeToUser()
    colourNode.SetHideFromEditors(False)
    colourNode.SetNumberOfColors(256)
    stops = np.array(_COLOURS[name])
    for index in range(256):
        rgb = [np.interp(index, np.linspace(0, 255, len(stops)), channel) for channel in stops.T]
        colourNode.SetColor(index, str(index), *rgb, 1.0)
    return slicer.mrmlScene.AddNode(colourNode)
