"""`slicer.app`, its scene with three slice views, and the way that it loads modules."""

import importlib.util
import os
import sys
import types
from pathlib import Path

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from Testing.Slicer.stand_ins import packaging, python_qt, scripted_module, widgets

NOT_IN_SLICER = (
    "numba",
    "llvmlite",
    "matplotlib",
    "huggingface_hub",
    "onnx",
    "onnxruntime",
    "sklearn",
    "skimage",
    "jinja2",
    "safetensors",
    "threadpoolctl",
    "tqdm",
    "torch",
    "dask",
    "distributed",
    "xraylib",
)
_LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
}


def start(folder):
    """Once a process. Settings and temporary files go into `folder`."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    slicer.app = Application(Path(folder))
    slicer.qMRMLNodeComboBox, slicer.qMRMLTableView = widgets.qMRMLNodeComboBox, widgets.qMRMLTableView
    slicer.qSlicerScriptedLoadableModuleWidget = ModuleWindow
    slicer.packaging, slicer.selfTests = packaging, {}
    register = staticmethod(lambda **source: slicer.app.sample_data.append(source))
    sys.modules |= {
        "qt": python_qt,
        "ctk": widgets,
        "slicer.packaging": packaging,
        "slicer.ScriptedLoadableModule": scripted_module,
        "SampleData": types.SimpleNamespace(
            SampleDataLogic=type("SampleDataLogic", (), {"registerCustomSampleDataSource": register})
        ),
    }


class Application:
    def __init__(self, folder):
        self._qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self._settings = QtCore.QSettings(str(folder / "settings.ini"), QtCore.QSettings.Format.IniFormat)
        self._environment = QtCore.QProcessEnvironment.systemEnvironment()
        self._at_startup = []
        self.modules, self.sample_data, self.windows = {}, [], []

        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._logic.SetMRMLScene(scene)
        self._logic.SetTemporaryPath(str(folder))
        cache, input_output = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder))
        input_output.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(input_output)
        slicer.modules = types.SimpleNamespace()
        for name, kind in _LOGICS.items():
            logic = self._attached(kind())
            self._logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
        self.views, self._slice_logics = {}, vtk.vtkCollection()
        for name, orientation in {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}.items():
            view = self.views[name] = self._attached(slicer.vtkMRMLSliceLogic())
            view.AddSliceNode(name).SetDefaultOrientation(orientation)
            view.GetSliceNode().SetOrientation(orientation)
            view.ResizeSliceNode(400, 300)
            self._slice_logics.AddItem(view)
        self._logic.SetSliceLogics(self._slice_logics)

    def load_modules(self, folders):
        """Every Python file directly in a folder, in the order least kind to their dependencies."""
        self.modules.clear()
        self.sample_data.clear()
        for folder in reversed(folders):
            sys.path.append(str(folder))
            for file in sorted(Path(folder).glob("*.py"), reverse=True):
                self.modules[file.stem] = Module(file)
        while self._at_startup:
            self._at_startup.pop()()

    def connect(self, signature, slot):
        assert signature == "startupCompleted()"
        self._at_startup.append(slot)

    def processEvents(self):
        self._qt.processEvents()

    def userSettings(self):
        return self._settings

    def startupEnvironment(self):
        return self._environment

    def testingEnabled(self):
        return True

    def topLevelWidgets(self):
        return self.windows

    def moduleManager(self):
        return types.SimpleNamespace(module=self.modules.get)

    def layoutManager(self):
        return types.SimpleNamespace(mrmlSliceLogics=lambda: self._slice_logics)

    def _attached(self, logic):
        logic.SetMRMLApplicationLogic(self._logic)
        logic.SetMRMLScene(slicer.mrmlScene)
        return logic


class Module:
    __slots__ = (
        *("title", "categories", "dependencies", "contributors", "helpText", "acknowledgementText", "hidden", "path"),
        *("name", "_source", "_window"),
    )

    def __init__(self, file):
        self.name, self.path, self.hidden, self._window = file.stem, str(file), False, None
        spec = importlib.util.spec_from_file_location(self.name, file)
        self._source = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self._source)
        getattr(self._source, self.name)(self)

    def widgetRepresentation(self):
        self._window = self._window or ModuleWindow(getattr(self._source, f"{self.name}Widget"))
        return self._window


class ModuleWindow(python_qt.QWidget):
    def __init__(self, widget_class):
        super().__init__()
        self._layout = python_qt.QVBoxLayout(self)
        self._widget = widget_class(self)
        self._widget.setup()
        self._widget.enter()
        self.show()

    def self(self):
        return self._widget
