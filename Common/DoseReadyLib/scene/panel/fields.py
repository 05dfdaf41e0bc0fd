"""The inputs of a form. Each is one row, and keeps its state in the parameter node under a key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

VOLUME = ("vtkMRMLScalarVolumeNode",)
STRUCTURES = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode")
SEQUENCE = ("vtkMRMLSequenceNode",)
TRANSFORMS = tuple(f"vtkMRML{kind}TransformNode" for kind in ("", "Linear", "Grid", "BSpline"))


class Field(ABC):
    def __init__(self, name: str, label: str, tip: str, widget: Any, required: bool = False, folded: bool = False):
        self.name, self.label, self.widget = name, label, widget
        self.required, self.folded = required, folded
        widget.toolTip = tip

    @abstractmethod
    def value(self) -> Any:
        """None when nothing is chosen. Raises InputError for text that makes no sense."""

    @abstractmethod
    def on_change(self, callback: Callable[[], None]) -> None: ...

    @abstractmethod
    def store(self, parameterNode: Any, key: str) -> None: ...

    @abstractmethod
    def load(self, parameterNode: Any, key: str) -> None: ...


def node_selector(types: Sequence[str], attributes: Mapping[str, tuple[str, str]]) -> Any:
    """It starts at None: a selector that must choose would pick some volume unasked."""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = list(types)
    selector.showChildNodeTypes = False
    selector.noneEnabled = True
    selector.addEnabled = False
    selector.removeEnabled = False
    selector.selectNodeUponCreation = False
    for nodeType, (name, value) in attributes.items():
        selector.addAttribute(nodeType, name, value)
    selector.setMRMLScene(slicer.mrmlScene)
    return selector


class NodeField(Field):
    def __init__(
        self,
        name: str,
        label: str,
        tip: str,
        types: Sequence[str] = VOLUME,
        attributes: Mapping[str, tuple[str, str]] | None = None,
        **options: bool,
    ) -> None:
        super().__init__(name, label, tip, node_selector(types, attributes or {}), **options)

    def value(self) -> Any:
        return self.widget.currentNode()

    def on_change(self, callback: Callable[[], None]) -> None:
        self.widget.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: callback())

    def store(self, parameterNode: Any, key: str) -> None:
        parameterNode.SetNodeReferenceID(key, self.widget.currentNodeID or None)

    def load(self, parameterNode: Any, key: str) -> None:
        self.widget.setCurrentNodeID(parameterNode.GetNodeReferenceID(key) or "")


def path_edit(kind: str) -> Any:
    """For a "file", a "new file" or a "folder"."""
    edit = ctk.ctkPathLineEdit()
    flags = ctk.ctkPathLineEdit
    edit.filters = {"file": flags.Files, "new file": flags.Files | flags.Writable, "folder": flags.Dirs}[kind]
    edit.options = flags.DontResolveSymlinks  # An environment's python is a link to one without its packages.
    edit.showHistoryButton = False
    edit.sizeAdjustPolicy = flags.AdjustToMinimumContentsLength
    return edit


class PathField(Field):
    def __init__(self, name: str, label: str, tip: str, kind: str = "file", **options: bool) -> None:
        super().__init__(name, label, tip, path_edit(kind), **options)

    def value(self) -> str | None:
        text = self.widget.currentPath.strip()
        return str(Path(text).expanduser().absolute()) if text else None

    def on_change(self, callback: Callable[[], None]) -> None:
        self.widget.connect("currentPathChanged(QString)", lambda text: callback())

    def store(self, parameterNode: Any, key: str) -> None:
        parameterNode.SetParameter(key, self.widget.currentPath)

    def load(self, parameterNode: Any, key: str) -> None:
        self.widget.setCurrentPath(parameterNode.GetParameter(key))


class TextField(Field):
    def __init__(self, name: str, label: str, tip: str, folded: bool = False) -> None:
        super().__init__(name, label, tip, qt.QLineEdit(), folded=folded)

    def value(self) -> str | None:
        return self.widget.text.strip() or None

    def on_change(self, callback: Callable[[], None]) -> None:
        self.widget.connect("textChanged(QString)", lambda text: callback())

    def store(self, parameterNode: Any, key: str) -> None:
        parameterNode.SetParameter(key, self.widget.text)

    def load(self, parameterNode: Any, key: str) -> None:
        self.widget.text = parameterNode.GetParameter(key)
