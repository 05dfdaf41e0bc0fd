"""The Scatter Correction panel and console, on a small simulated lung patient."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from pytest import approx

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import values_of
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.phases import read_phases
from DoseReadyLib.scene.panel.panel import Panel
from ScatterCorrectionLib.scene.forms import forms
from ScatterCorrectionLib.scene.logic import ScatterCorrectionLogic
from Testing.Common.test_phase_output import phases as marked_phases
from Testing.Slicer import scenes
from Testing.Slicer.stand_ins import python_qt
from Testing.Slicer.test_panels import apply, choose, layers

COARSE = {"virtual_spacing_mm": 7, "registration_spacing_mm": 7}


@pytest.fixture
def panel():
    window = python_qt.QWidget()
    panel = Panel(python_qt.QVBoxLayout(window), ScatterCorrectionLogic(), forms())
    yield panel
    panel.close()


@pytest.fixture
def case(panel, tmp_path):
    return panel.logic.generateLungCase(tmp_path / "scan", phases=1, voxel_mm=8)


def test_the_panel_gives_the_command_lines_ct_and_explains_what_it_lacks(panel, case, doseready, tmp_path):
    assert panel.jobs.status.text == "Choose: Scan."
    choose(panel, "reconstruct", scan=str(tmp_path / "nowhere"))
    assert "does not exist" in panel.jobs.status.text
    ctNode = apply(panel, "reconstruct", scan=case.summary["scan"])
    made = doseready("reconstruct", case.summary["scan"], "--out", tmp_path / "ct.mha", "--json").json
    scenes.assert_same_image(ctNode, read_image(made["ct"]), tolerance=0.1)
    details = panel.logic.detailsOf(ctNode)
    scenes.assert_same_image(details.pop("field_of_view"), read_image(made["field_of_view"]))
    assert details.pop("breathing") is None and layers()[0] is ctNode and "simulated" in panel.results.notes.text
    scenes.assert_same_figures(details, made)
    with pytest.raises(InputError, match='the input "prior"'):
        panel.logic.reconstruct(case.summary["scan"], couch_shift=True)
    with pytest.raises(InputError, match="path of its folder"):
        panel.logic.reconstruct(ctNode)


def test_a_4d_ct_is_a_sequence_that_survives_a_saved_scene_and_is_exported_whole(panel, tmp_path):
    apply(panel, "generateLungCase", out=str(tmp_path / "scan"), voxel_mm=8)
    apply(panel, "reconstruct", scan=str(tmp_path / "scan"), phases="2", method="fdk", spacing_mm="8")
    scenes.save_and_reopen(tmp_path)
    shownNode = panel.results.choice.value()
    browser = slicer.util.getNode("scan CT browser")
    shown = [slicer.util.arrayFromVolume(shownNode).copy()]
    browser.SetSelectedItemNumber(1)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    shown.append(slicer.util.arrayFromVolume(shownNode).copy())
    panel.results.describe()
    assert "2 phases" in panel.results.headline.text and np.abs(shown[0] - shown[1]).max() > 300
    assert panel.logic.detailsOf(shownNode)["breathing"].GetNumberOfPlotSeriesNodes() == 2
    panel.results.folder.setCurrentPath(str(tmp_path / "out"))
    panel.results.exportButton.click()
    (folder,) = (tmp_path / "out").iterdir()
    for exported, phase in zip(read_phases(folder), shown, strict=True):
        assert values_of(exported) == approx(phase, abs=0.51)


def test_slicer_opens_the_command_lines_sequence(tmp_path):
    write_phases(marked_phases(3), tmp_path / "ct.seq.nrrd")
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode")
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVolumeSequenceStorageNode")
    storage.SetFileName(str(tmp_path / "ct.seq.nrrd"))
    assert storage.ReadData(sequence) and sequence.GetIndexName() == "phase"
    for number, phase in enumerate(marked_phases(3)):
        scenes.assert_same_image(sequence.GetDataNodeAtValue(str(number)), phase)


def test_a_virtual_ct_lies_under_the_transform_of_the_image_whose_coordinates_it_has(panel, case):
    prior, day = case.nodes["prior"], case.nodes["truth"]
    of_day, of_prior = (
        scenes.put_under(scenes.linear_transform((0, 0, 50 * n)), one) for n, one in ((1, day), (2, prior))
    )
    assert apply(panel, "virtualCt", cone_beam=day, prior=prior, **COARSE).GetParentTransformNode() is of_day
    assert panel.logic.virtualCt(day, prior, couch_shift=True, **COARSE).GetParentTransformNode() is of_prior


def test_simulating_correcting_and_training_run_from_their_forms(panel, case, tmp_path):
    small = {"frames": 60, "columns": 40, "voxel_mm": 8, "photons": 2000, "scatter_step_deg": 45}
    patient, model = tmp_path / "cohort" / "a", tmp_path / "lung.scatternet"
    table = apply(panel, "simulate", ct=case.nodes["prior"], out=str(patient / "scan"), **small)
    assert scenes.column(table, "Value")[0] == "60"
    write_image(scenes.image_of(case.nodes["prior"]), patient / "ct.mha")
    shutil.copytree(patient, patient.with_name("b"))
    quick = {"steps": 1, "frames_per_scan": 4} | COARSE
    assert panel.logic.trainScatter(patient.parent, model, **quick).summary["training_patients"] == 1
    choose(panel, "trainScatter", cohort=str(patient.parent), out=str(model))
    assert "exists" in panel.jobs.status.text
    apply(panel, "correct", scan=str(patient / "scan"), model=str(model), out=str(tmp_path / "clean"))
    assert "ScatterNet" in panel.results.headline.text
    assert sitk.ReadImage(tmp_path / "clean" / "projections.mha").GetPixelID() == sitk.sitkFloat32


def test_the_corrections_are_compared_in_a_table_that_holds_the_summarys_figures(panel, case, tmp_path):
    coarse = {"spacing_mm": 8, "virtual_spacing_mm": 8, "registration_spacing_mm": 8, "dose_spacing_mm": 5}
    plan = {"robust": False, "itv_override": False, "proton_engine": "pencil-beam"}
    prior, structures = case.nodes["prior"], case.nodes["structures"]
    job = panel.logic.compareCorrections(tmp_path / "scan", prior, structures=structures, wait=False, **coarse, **plan)
    study = job.wait()
    assert {"prior", "virtual", "kernels", "field_of_view", "report", "plan"} <= set(study.nodes)
    assert scenes.column(study.nodes["figures"], "MAE (HU)") == [p["mae_hu"]["mean"] for p in study.summary["pairs"]]
