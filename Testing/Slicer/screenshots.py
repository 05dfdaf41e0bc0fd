"""Redraws the pictures of Slicer in docs: `.venv/bin/python -m Testing.Slicer.screenshots`. Needs EGL or a display."""

import contextlib
import tempfile
from pathlib import Path

import slicer
import vtk
from PIL import Image
from vtk.util import numpy_support

from Testing.Slicer.stand_ins import application

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "docs" / "images"
PANEL_WIDTH, WIDTH, HEIGHT = 480, 600, 280


def save(image, name):
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        IMAGES / name, optimize=True
    )


def draw_panel(module, name):
    window = slicer.util.getModuleWidget(module).parent
    slicer.app.processEvents()
    window.resize(PANEL_WIDTH, window.heightForWidth(PANEL_WIDTH))
    slicer.app.processEvents()
    window.grab().save(str(IMAGES / name))
    save(Image.open(IMAGES / name), name)


class AxialView:
    """The red slice view, drawn by Slicer's own pipeline with its segment outlines and colour legend."""

    def __init__(self):
        self._logic = slicer.app.views["Red"]
        self._logic.ResizeSliceNode(WIDTH, HEIGHT)
        self._mapper, renderer = vtk.vtkImageMapper(color_window=255, color_level=127.5), vtk.vtkRenderer()
        renderer.AddViewProp(vtk.vtkActor2D(mapper=self._mapper))
        self._window = vtk.vtkRenderWindow(off_screen_rendering=True, size=(WIDTH, HEIGHT))
        self._window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor(render_window=self._window)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(self._logic.GetMRMLApplicationLogic())
        for manager in ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLColorLegendDisplayableManager"):
            factory.RegisterDisplayableManager(manager)
        self._managers = factory.InstantiateDisplayableManagers(renderer)
        self._managers.SetMRMLDisplayableNode(self._logic.GetSliceNode())

    def picture(self):
        self._mapper.SetInputConnection(self._logic.GetImageDataConnection())
        self._window.Render()
        grabber = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False)
        grabber.Update()
        pixels = numpy_support.vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
        return Image.fromarray(pixels.reshape(HEIGHT, WIDTH, 3)[::-1])


def draw_scatter_correction(folder):
    from DoseReadyLib.scene.panel.driving import apply

    slicer.mrmlScene.Clear()
    panel = slicer.util.getModuleWidget("ScatterCorrection").panel
    with contextlib.chdir(folder):
        case, fields = panel.logic.generateLungCase("lung-scan", voxel_mm=8), panel.forms["reconstruct"].fields
        fields["scan"].widget.setCurrentPath("lung-scan")
        fields["phases"].widget.text = "4"
        fields["virtual_spacing_mm"].widget.value = fields["registration_spacing_mm"].widget.value = 6
        apply(panel, "reconstruct", prior=case.nodes["prior"])
        draw_panel("ScatterCorrection", "panel-scatter-correction.png")


def main(folder):
    from DoseReadyLib.scene.panel.driving import apply

    slicer.app.load_modules([ROOT / name for name in ("Common", "DoseEvaluation", "ScatterCorrection", "SyntheticCT")])
    synthesis, evaluation = (slicer.util.getModuleWidget(name).panel for name in ("SyntheticCT", "DoseEvaluation"))
    view, patient = AxialView(), synthesis.logic.generatePatient()
    ct = apply(synthesis, "synthesize", mr=patient["mr"])
    draw_panel("SyntheticCT", "panel-synthetic-ct.png")
    pictures = [view.picture()]
    evaluation.form.fields["target"].widget.currentText = "PTV"
    apply(evaluation, "evaluate", reference=patient["ct"], test=ct, structures=patient["structures"])
    draw_panel("DoseEvaluation", "panel-dose-evaluation.png")
    for name in ("CT difference", "Test dose", "Gamma"):
        evaluation.results.choice.widget.setCurrentNode(slicer.util.getNode(f"{name} of {ct.GetName()}"))
        pictures.append(view.picture())
    sheet = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % 2 * WIDTH, index // 2 * HEIGHT))
    save(sheet, "slice-views.png")
    draw_scatter_correction(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        application.start(folder)
        main(folder)
