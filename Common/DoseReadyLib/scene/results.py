"""A job's outputs as nodes, beside its inputs and under their transform."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.scene import display, hierarchy
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.motion import ijk_to_ras, vtk_voxels
from DoseReadyLib.scene.sources import DOSE_ATTRIBUTE, record_provenance
from DoseReadyLib.scene.wording import in_slicers_terms

MODULE_ATTRIBUTE = "DoseReady.Module"
DESCRIPTION_ATTRIBUTE = "DoseReady.Description"
CONTENT_ATTRIBUTE = "DoseReady.Content"
PLAN, REPORT = "plan", "report"
TABLE_ROLE, REPORT_ROLE = "DoseReady.table", "DoseReady.report"
CHART_ROLE = "DoseReady.chart"
"""Of a chart that the panel shows with a job's one node."""


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    """The figures, under the keys of the command line's JSON."""
    notes: tuple[str, ...]
    nodes: dict[str, Any]
    """The new nodes by role, the main one first."""


def description_of(node: Any) -> tuple[str, list[str]]:
    """The headline and notes of the job that made the node."""
    headline, notes = json.loads(node.GetAttribute(DESCRIPTION_ATTRIBUTE) or '["", []]')
    return headline, notes


def add_volume(image: sitk.Image, name: str, node_class: str = "vtkMRMLScalarVolumeNode") -> Any:
    volumeNode = slicer.mrmlScene.AddNewNodeByClass(node_class, slicer.mrmlScene.GenerateUniqueName(name))
    volumeNode.SetIJKToRASMatrix(ijk_to_ras(image))
    volumeNode.SetAndObserveImageData(vtk_voxels(image))
    record_provenance(volumeNode, image)
    if provenance_of(image).modality == "RTDOSE":
        volumeNode.SetAttribute(DOSE_ATTRIBUTE, "1")
    return volumeNode


class Outputs:
    """Collects one job's nodes. Given a title, they get a folder of their own."""

    def __init__(self, module: str, frame: Frame | None, headline: str, notes: Sequence[str], title: str = "") -> None:
        self._module, self._frame = module, frame
        self._headline, self._notes = in_slicers_terms(headline), tuple(map(in_slicers_terms, dict.fromkeys(notes)))
        self._nodes: dict[str, Any] = {}
        self._tree = slicer.mrmlScene.GetSubjectHierarchyNode()
        self._item = hierarchy.parent_item(frame.anchorNode) if frame else self._tree.GetSceneItemID()
        if title:
            self._item = self._tree.CreateFolderItem(self._item, self._tree.GenerateUniqueItemName(title))

    def volume(self, role: str, name: str, image: sitk.Image, look: Look, over: Any = None) -> Any:
        if look is Look.GAMMA:  # Slicer cannot show NaN.
            shown = np.nan_to_num(values_of(image), nan=display.GAMMA_NOT_EVALUATED)
            image = with_provenance(image_like(shown, image), provenance_of(image))
        volumeNode = self.add(role, add_volume(image, name))
        display.style(volumeNode, look)
        if over and slicer.mrmlScene.IsNodePresent(over):
            volumeNode.SetNodeReferenceID(display.BACKGROUND_ROLE, over.GetID())
        if look is Look.DOSE:
            self._state_dose_unit()
        return volumeNode

    def mask(self, role: str, name: str, image: sitk.Image) -> Any:
        labelMapNode = self.add(role, add_volume(image, name, "vtkMRMLLabelMapVolumeNode"))
        labelMapNode.CreateDefaultDisplayNodes()
        return labelMapNode

    def table(self, role: str, name: str, columns: Mapping[str, Sequence[Any]]) -> Any:
        return self.add(role, add_table(name, columns))

    def text(self, role: str, name: str, text: str, content: str) -> Any:
        textNode = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTextNode", slicer.mrmlScene.GenerateUniqueName(name))
        textNode.SetText(text, vtk.VTK_ENCODING_UTF_8)
        textNode.SetAttribute(CONTENT_ATTRIBUTE, content)
        return self.add(role, textNode)

    def add(self, role: str, node: Any) -> Any:
        node.SetAttribute(MODULE_ATTRIBUTE, self._module)
        node.SetAttribute(DESCRIPTION_ATTRIBUTE, json.dumps([self._headline, self._notes]))
        transformNode = self._frame and self._frame.transformNode
        if transformNode and node.IsA("vtkMRMLTransformableNode") and slicer.mrmlScene.IsNodePresent(transformNode):
            node.SetAndObserveTransformNodeID(transformNode.GetID())
        self.keep(node)
        self._nodes[role] = node
        return node

    def keep(self, node: Any) -> None:
        """File a node that is only part of an output, such as a chart's table."""
        hierarchy.put_under(self._item, node)

    def result(self, summary: dict[str, Any]) -> Result:
        """The first table and the report are offered with whichever node is shown."""
        tables = [node for node in self._nodes.values() if node.IsA("vtkMRMLTableNode")]
        for node in self._nodes.values():
            for role, companion in ((TABLE_ROLE, next(iter(tables), None)), (REPORT_ROLE, self._nodes.get(REPORT))):
                if companion:
                    node.SetNodeReferenceID(role, companion.GetID())
        return Result(summary, self._notes, self._nodes)

    def _state_dose_unit(self) -> None:
        """SlicerRT looks for the unit on the study."""
        study = self._item
        if study == self._tree.GetSceneItemID():
            return
        if self._tree.GetItemLevel(study) != "Study":
            study = self._tree.GetItemAncestorAtLevel(study, "Study")
        if study and not self._tree.GetItemAttribute(study, "DicomRtImport.DoseUnitName"):
            self._tree.SetItemAttribute(study, "DicomRtImport.DoseUnitName", "GY")
            self._tree.SetItemAttribute(study, "DicomRtImport.DoseUnitValue", "1.0")


def add_table(name: str, columns: Mapping[str, Sequence[Any]]) -> Any:
    """A column with any text or truth value in it is text. In a column of numbers, None becomes NaN."""
    tableNode = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", slicer.mrmlScene.GenerateUniqueName(name))
    for title, values in columns.items():
        if any(isinstance(value, (str, bool)) for value in values):
            column = vtk.vtkStringArray()
            for value in values:
                column.InsertNextValue("" if value is None else str(value))
        else:
            column = numpy_support.numpy_to_vtk(np.array(values, float), True)
        column.SetName(title)
        tableNode.GetTable().AddColumn(column)
    tableNode.SetUseColumnTitleAsColumnHeader(True)
    tableNode.SetLocked(True)
    return tableNode
