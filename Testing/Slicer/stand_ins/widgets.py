"""The CTK and qMRML widgets that the panels use, with only the members that they use."""

import slicer
import vtk
from shiboken6 import isValid

from Testing.Slicer.stand_ins import python_qt as qt


class _StandIn(qt.QWidget):
    _signals = ()

    def __init__(self, layout=qt.QHBoxLayout):
        super().__init__()
        self._slots = []
        self._row = layout(self)
        self._row.setContentsMargins(0, 0, 0, 0)

    def __init_subclass__(cls):
        cls.connect = _StandIn.connect  # PySide6 prefers its own to an inherited one.

    def connect(self, signature, slot):
        assert signature in self._signals, f"no signal {signature}"
        self._slots.append(slot)

    def _emit(self, value):
        if not self.signalsBlocked():
            for slot in self._slots:
                slot(value)


class ctkCollapsibleButton(qt.QGroupBox):
    _collapsed = False

    text = property(
        lambda self: self.title, lambda self, text: self.setTitle(f"{'▸' if self._collapsed else '▾'} {text}")
    )

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, collapsed):
        self._collapsed = collapsed
        self.text = self.title[2:]
        self.setFlat(collapsed)
        self.setMaximumHeight(self.fontMetrics().height() + 4 if collapsed else 16777215)


class ctkPathLineEdit(_StandIn):
    _signals = ("currentPathChanged(QString)",)
    Dirs, Files, Writable, AdjustToMinimumContentsLength, DontResolveSymlinks = 1, 2, 32, 2, 2
    filters = options = showHistoryButton = sizeAdjustPolicy = None

    def __init__(self):
        super().__init__()
        self._edit, browse = qt.QLineEdit(), qt.QToolButton()
        browse.text = "..."
        self._row.addWidget(self._edit)
        self._row.addWidget(browse)
        self._edit.connect("textChanged(QString)", self._emit)

    currentPath = property(lambda self: self._edit.text)

    def setCurrentPath(self, path):
        self._edit.text = path


class qMRMLNodeComboBox(_StandIn):
    """Its rows follow the scene as qMRMLSceneModel's do, and which is current is left to a real combo box."""

    _signals = ("currentNodeChanged(vtkMRMLNode*)",)
    nodeTypes = showChildNodeTypes = noneEnabled = addEnabled = removeEnabled = selectNodeUponCreation = None

    def __init__(self):
        super().__init__()
        self._box, self._scene, self._attributes = qt.QComboBox(), None, {}
        self._box.addItem("None", "")
        self._box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.connect("currentTextChanged(QString)", lambda text: self._emit(self.currentNode()))
        self._row.addWidget(self._box)

    currentNodeID = property(lambda self: self._box.currentData if self.currentNode() else "")

    def addAttribute(self, nodeType, name, value):
        self._attributes[nodeType] = (name, value)

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData) if self._box.currentData else None

    def setMRMLScene(self, scene):
        assert self.noneEnabled and self.showChildNodeTypes is False, "only this kind of selector is imitated"
        self._scene = scene
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._remove_row, -10)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            scene.AddObserver(event, self._rebuild)

    def setCurrentNode(self, node):
        self.setCurrentNodeID(node.GetID() if node else "")

    def setCurrentNodeID(self, nodeID):
        if nodeID:
            self._add_rows()
        self._box.currentIndex = max(self._box.findData(nodeID), 0)

    def _accepts(self, node):
        name, value = self._attributes.get(node.GetClassName(), ("", None))
        return node.GetClassName() in self.nodeTypes and (not name or node.GetAttribute(name) == value)

    def _add_rows(self):
        for node in filter(self._accepts, self._scene.GetNodes()):
            if self._box.findData(node.GetID()) < 0:
                self._box.addItem(node.GetName(), node.GetID())

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _remove_row(self, scene, event, node):
        if isValid(self._box) and not scene.IsClosing() and (row := self._box.findData(node.GetID())) > 0:
            self._box.removeItem(row)

    def _rebuild(self, *_):
        if isValid(self._box):  # The real one stops observing when it is deleted.
            self._box.model().removeRows(1, self._box.count - 1)


class qMRMLTableView(qt.QTableWidget):
    _node = None

    def setMRMLScene(self, scene):
        assert scene is slicer.mrmlScene

    def mrmlTableNode(self):
        return self._node

    def setMRMLTableNode(self, node):
        self._node = node
        self.rowCount, self.columnCount = (node.GetNumberOfRows(), node.GetNumberOfColumns()) if node else (0, 0)
        self.setHorizontalHeaderLabels([node.GetColumnName(column) for column in range(self.columnCount)])
        for row in range(self.rowCount):
            for column in range(self.columnCount):
                self.setItem(row, column, qt.QTableWidgetItem(node.GetCellText(row, column)))
        self.resizeColumnsToContents()
