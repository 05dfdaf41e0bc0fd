"""The panels, loaded from the unpacked archive and worked as a user would."""

import importlib
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pydicom
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtGui, QtWidgets

from DoseReadyLib.caches import LIBRARIES
from Testing.Slicer import scenes
from Testing.Slicer.limb import ball, limb
from Testing.Slicer.scenes import LABEL_MAP
from Testing.Slicer.stand_ins import python_qt
from Testing.Slicer.stand_ins.application import NOT_IN_SLICER
from Testing.SyntheticCT._published import described, published

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("SyntheticCT", "ScatterCorrection", "DoseEvaluation")


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """From here on our libraries come from the archive, and the packages that Slicer lacks cannot be imported."""
    folder = tmp_path_factory.mktemp("extension")
    command = [sys.executable, ROOT / "run.py", "package", "--platform", "linux", "--out", folder]
    zipfile.ZipFile(subprocess.check_output(command, text=True).strip()).extractall(folder)
    (modules,) = folder.glob("*/lib/Slicer-5.12/qt-scripted-modules")

    def loaded(packages):
        return [name for name in sys.modules if name.partition(".")[0] in packages]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [path for path in sys.path if Path(path).parent != ROOT])
        for name in loaded(LIBRARIES):
            patch.delitem(sys.modules, name)
        for name in [*loaded(NOT_IN_SLICER), *NOT_IN_SLICER]:
            patch.setitem(sys.modules, name, None)
        slicer.app.load_modules([modules])
        yield modules
        for name in MODULES:
            slicer.util.getModuleWidget(name).cleanup()
        library("scene.interpreter").stop_worker()
        for name in loaded((*LIBRARIES, *slicer.app.modules)):
            del sys.modules[name]


def library(name):
    return importlib.import_module(f"DoseReadyLib.{name}")


@pytest.fixture
def synthesis():
    return slicer.util.getModuleWidget("SyntheticCT").panel


@pytest.fixture
def evaluation():
    return slicer.util.getModuleWidget("DoseEvaluation").panel


@pytest.fixture
def patient(synthesis):
    return synthesis.logic.generatePatient(spacing_mm=6)


def choose(panel, job, **values):
    panel.jobChoice.currentIndex = panel.jobChoice.findData(job)
    for name, value in values.items():
        widget = panel.form.fields[name].widget
        setters = ("setCurrentNode", "setCurrentPath", "setCurrentText", "setValue", "setChecked", "setText")
        setters += ("setPlainText",)
        next(getattr(widget, setter) for setter in setters if hasattr(widget, setter))(value)


def finish(panel):
    while panel.jobs.job:
        time.sleep(0.02)
        slicer.app.processEvents()


def apply(panel, job, **values):
    choose(panel, job, **values)
    assert panel.jobs.applyButton.enabled, panel.jobs.status.text
    panel.jobs.applyButton.click()
    finish(panel)
    assert panel.jobs.status.text == "" or job == "train"
    return panel.results.choice.value()


def layers():
    view = slicer.app.views["Red"].GetSliceCompositeNode()
    return [slicer.mrmlScene.GetNodeByID(i or "") for i in (view.GetBackgroundVolumeID(), view.GetForegroundVolumeID())]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_its_category_icon_help_and_a_tooltip_on_every_control(installed, name):
    module = slicer.app.modules[name]
    assert module.categories == ["Radiotherapy"] and "Apply" in module.helpText
    assert set(module.dependencies) <= set(slicer.app.modules)
    widget = slicer.util.getModuleWidget(name)
    assert not QtGui.QPixmap(str(installed / "Resources" / "Icons" / f"{name}.svg")).isNull()
    assert Path(sys.modules[type(widget.logic).__module__].__file__).is_relative_to(installed)
    kinds = (QtWidgets.QAbstractButton, QtWidgets.QComboBox, QtWidgets.QLineEdit, QtWidgets.QAbstractSpinBox)
    controls = [control for kind in kinds for control in widget.parent.findChildren(kind)]
    assert len(controls) > 30
    for control in controls:
        assert control.property("toolTip") or control.parent().property("toolTip"), control


def test_untouched_forms_hold_exactly_the_settings_defaults():
    panels = [slicer.util.getModuleWidget(name).panel for name in MODULES]
    fields = [field for panel in panels for form in panel.forms.values() for field in form.fields.values()]
    described = [field for field in fields if hasattr(field, "description")]
    assert len(described) > 50
    for field in described:
        assert field.value() == field.description.default, field.name


def test_sample_data_offers_the_generated_patients(synthesis):
    source, *others = slicer.app.sample_data
    assert [other["sampleName"] for other in others] == ["Generated head", "Generated thorax"]
    assert Path(source["thumbnailFileName"]).is_file()
    source["customDownloader"](source)
    assert layers()[0].GetName() == "Pelvis MR"
    assert slicer.util.getNode("Pelvis structures").GetSegmentation().GetSegmentIdBySegmentName("PTV")


def test_apply_is_disabled_with_the_reason_until_the_inputs_are_usable(evaluation, patient):
    def reason(job="evaluate", **values):
        choose(evaluation, job, **values)
        assert evaluation.jobs.applyButton.enabled == (evaluation.jobs.status.text == "")
        return evaluation.jobs.status.text

    assert reason() == "Choose: Reference CT, Test CT."
    assert reason(reference=patient["ct"]) == "Choose: Test CT."
    assert reason(test=patient["planning_ct"]) == ""
    assert "numbers with commas" in reason(gantry_angles_deg="90; 270")
    assert "percent/mm" in reason(gantry_angles_deg="90, 270", criteria="2")
    assert "both ready doses" in reason(criteria="2/2, 3/3", test_dose=patient["ct"])
    assert "structures that hold the target" in reason(test_dose=None, target="PTV")
    assert reason(structures=patient["structures"]) == ""
    assert "or set Align, but not both" in reason(registration=scenes.linear_transform(), align="rigid")
    point = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    assert "Isocentre point or type" in reason(align="none", isocentre_mm_node=point, isocentre_mm="0, 0, 0")
    assert "D95" in reason(isocentre_mm="", goals="D95 high")
    assert reason(goals="") == "" and "prescription_gy" not in evaluation.form.arguments()
    assert "folder or its list" in reason("evaluateCohort", out="reports") and "scheduler" not in evaluation.form.fields
    assert "SlicerRT is not installed" in reason(
        "gamma", reference=patient["ct"], evaluated=patient["ct"], engine="SlicerRT"
    )
    slicer.mrmlScene.RemoveNode(patient["planning_ct"])
    assert reason() == "Choose: Test CT."


def test_a_deleted_node_is_not_replaced_by_its_neighbour(evaluation, patient):
    choose(evaluation, "evaluate", reference=patient["ct"], test=patient["planning_ct"], test_dose=patient["mr"])
    for name in ("planning_ct", "mr"):
        slicer.mrmlScene.RemoveNode(patient[name])
    chosen = [evaluation.form.fields[name].value() for name in ("reference", "test", "test_dose")]
    assert chosen == [patient["ct"], None, None]


def test_one_patients_choices_neither_outlast_the_scene_nor_overwrite_one_that_is_opened(evaluation, scene, tmp_path):
    def chosen():
        fields = evaluation.forms["evaluate"].fields
        node, *others = (fields[name].value() for name in ("reference", "target", "dose_spacing_mm"))
        return node and node.GetName(), *others

    def volume(name):
        return slicer.util.addVolumeFromArray(np.zeros((3, 3, 3), "int16"), name=name)

    choose(evaluation, "evaluate", reference=volume("First"), target="PTV_A", dose_spacing_mm=4)
    assert scene.WriteToMRB(str(tmp_path / "first.mrb"))
    scene.Clear(0)
    assert chosen() == (None, None, 2)
    choose(evaluation, "evaluate", reference=volume("Second"), dose_spacing_mm=3)
    assert scene.ReadFromMRB(str(tmp_path / "first.mrb"), False)
    assert chosen() == ("First", "PTV_A", 4)


def test_a_report_opens_from_where_a_snap_browser_can_read_it(evaluation, tmp_path, monkeypatch):
    (tmp_path / "snap").mkdir()
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(python_qt, "QDesktopServices", type("Browser", (), {"openUrl": bool}), raising=False)
    library("scene.export")._folder_for_browser.cache_clear()
    outputs = library("scene.results").Outputs("DoseEvaluation", None, "Verdict", ())
    outputs.text("report", "Report", "<p>Fit</p>", "report")
    evaluation.results.present(outputs.result({}))
    evaluation.results.reportButton.click()
    (report,) = tmp_path.glob("[!.]*/Report.html")
    assert str(report) in evaluation.results.exported.text
    library("scene.export")._folder_for_browser.cache_clear()


def test_the_target_box_lists_the_segments_as_they_change(evaluation, patient):
    choose(evaluation, "evaluate", structures=patient["structures"], target="PTV")
    patient["structures"].GetSegmentation().AddEmptySegment("Boost", "Boost")
    box = evaluation.form.fields["target"].widget
    assert {"PTV", "Rectum", "Boost"} <= {box.itemText(index) for index in range(box.count)}
    assert box.currentText == "PTV"


def test_a_synthetic_ct_shows_over_its_mr_and_exports_in_one_click(synthesis, patient, tmp_path):
    ct = apply(synthesis, "synthesize", mr=patient["mr"])
    assert layers() == [patient["mr"], ct]
    assert (ct.GetDisplayNode().GetWindowLevelMin(), ct.GetDisplayNode().GetWindowLevelMax()) == (-400, 600)
    assert "bulk" in synthesis.results.headline.text and "simulated" in synthesis.results.notes.text
    assert "Preparing the MR" in synthesis.jobs.log.toPlainText()
    synthesis.results.folder.setCurrentPath(str(tmp_path))
    for _ in range(2):
        synthesis.results.exportButton.click()
    first, second = sorted(tmp_path.iterdir())
    assert len(list(first.iterdir())) == len(list(second.iterdir())) == ct.GetImageData().GetDimensions()[2]
    assert pydicom.dcmread(next(first.iterdir())).Modality == "CT" and str(second) in synthesis.results.exported.text


def test_bulk_fills_the_segments_chosen_in_the_panel(synthesis, patient):
    chosen = {"structures": patient["structures"], "tissues": "PTV=2500", "contrasts": "t1"}
    ct = apply(synthesis, "synthesize", mr=patient["mr"], **chosen)
    assert slicer.util.arrayFromVolume(ct).max() == 2500
    assert "PTV 2500" in synthesis.results.notes.text


def test_a_wrong_input_is_explained_in_the_panel(synthesis, patient):
    choose(synthesis, "synthesize", mr=patient["ct"])
    synthesis.jobs.applyButton.click()
    assert synthesis.jobs.status.text.startswith('An MR is needed, but "Pelvis CT" is a CT')
    assert synthesis.jobs.applyButton.enabled


def test_an_evaluation_shows_itself_and_comes_back_with_its_settings_in_a_reopened_scene(
    evaluation, patient, tmp_path, monkeypatch
):
    denser = slicer.modules.volumes.logic().CloneVolume(slicer.mrmlScene, patient["ct"], "<b>Dénser</b>")
    slicer.util.arrayFromVolume(denser)[slicer.util.arrayFromVolume(denser) > -500] += 100
    inputs = {"reference": patient["ct"], "test": denser, "structures": patient["structures"], "target": "PTV"}
    gamma = apply(evaluation, "evaluate", **inputs, dose_spacing_mm=5, gantry_angles_deg="90", local=True)
    assert layers() == [patient["ct"], gamma]
    assert slicer.util.getNode("*SelectionNode*").GetActivePlotChartID() == slicer.util.getNode("DVH of*>").GetID()
    report = slicer.util.getNode("Report of*").GetText()
    scenes.save_and_reopen(tmp_path)

    arguments = evaluation.form.arguments()
    assert [arguments[name].GetName() for name in ("reference", "test")] == ["Pelvis CT", "<b>Dénser</b>"]
    chosen = {name: arguments[name] for name in ("target", "dose_spacing_mm", "gantry_angles_deg", "local")}
    assert chosen == {"target": "PTV", "dose_spacing_mm": 5, "gantry_angles_deg": (90,), "local": True}
    assert evaluation.results.headline.text.startswith("Verdict: fail")
    assert evaluation.results.table.mrmlTableNode().GetCellText(0, 0) == "Target D98"
    opened = []
    monkeypatch.setattr(python_qt, "QDesktopServices", type("Browser", (), {"openUrl": opened.append}), raising=False)
    evaluation.results.reportButton.click()
    assert Path(opened[0].toLocalFile()).read_text(encoding="utf-8") == report

    difference = slicer.util.getNode("CT difference of*>")
    legend = slicer.modules.colors.logic().GetColorLegendDisplayNode(difference)
    last_drawn = legend.GetMTime()
    evaluation.results.choice.widget.setCurrentNode(difference)
    display, colours = difference.GetDisplayNode(), np.zeros((3, 4))
    assert layers()[1] is difference and display.GetLevel() == 0
    for row, index in zip(colours, (0, 128, 255), strict=True):
        display.GetColorNode().GetColor(index, row)
    assert colours[0, 2] > 2 * colours[0, 0] and colours[1, :3].min() > 0.9 and colours[2, 0] > 2 * colours[2, 2]
    assert legend.GetTitleText() == "HU" and legend.GetMTime() > last_drawn

    slicer.mrmlScene.Clear()
    assert evaluation.form.fields["dose_spacing_mm"].value() == 2 and not evaluation.results.reportButton.visible


def test_every_other_job_of_dose_evaluation_runs_from_its_form(evaluation, patient):
    common = {"ct": patient["ct"], "dose_spacing_mm": 5}
    plan = apply(evaluation, "plan", **common, structures=patient["structures"], target="PTV", prescription_gy=20)
    assert evaluation.results.exportButton.text == "Export to DICOM"
    dose = apply(evaluation, "recalculate", **common, plan=plan)
    goals = "PTV: Dmean > 19 Gy\nPTV: Dmax < 5 Gy"
    table = apply(evaluation, "dvh", dose=dose, structures=patient["structures"], goals=goals)
    assert evaluation.results.headline.text.endswith("Goals met: 1 of 2")
    assert slicer.util.arrayFromTableColumn(table, "Mean (Gy)")[0] == pytest.approx(20, rel=0.02)
    apply(evaluation, "gamma", reference=dose, evaluated=dose, mask=patient["structures"], mask_segment="PTV")
    assert "100.00% at 2%/2 mm" in evaluation.results.headline.text
    apply(evaluation, "compareImages", reference=patient["ct"], test=patient["ct"])
    assert evaluation.results.headline.text == "Mean absolute error 0.0 HU"
    inputs = {"reference": patient["ct"], "test": patient["ct"], "structures": patient["structures"]}
    apply(evaluation, "evaluate", **inputs, reference_dose=dose, test_dose=dose, range_required=False)
    assert evaluation.results.headline.text.startswith("Verdict: pass")


def test_4d_and_the_export_of_structures_run_from_their_forms_and_survive_a_saved_scene(evaluation, tmp_path):
    sequence, _ = scenes.add_sequence([limb(), limb(5)], "Breathing", ("inhale", "exhale"))
    reference, target = scenes.add_node(limb(), "Planning"), scenes.add_node(ball(), "PTV", LABEL_MAP)
    choose(evaluation, "evaluate4D", reference=sequence, test=sequence, structures=target)
    assert "planning phase" in evaluation.jobs.status.text
    quick = {"dose_spacing_mm": 5, "gantry_angles_deg": "90", "bone_probe": "off", "phases": "1"}
    dose = apply(evaluation, "evaluate4D", reference=reference, **quick)
    assert layers() == [reference, dose] and evaluation.results.exportButton.text == "Export to DICOM"
    scenes.save_and_reopen(tmp_path)
    assert evaluation.form.arguments()["test"].GetNumberOfDataNodes() == 2
    assert evaluation.results.headline.text.startswith("Verdict: pass") and evaluation.results.reportButton.visible

    nodes = {"structures": slicer.util.getNode("PTV"), "image": slicer.util.getNode("Planning")}
    apply(evaluation, "exportStructures", **nodes, out=str(tmp_path / "rs.dcm"))
    assert pydicom.dcmread(tmp_path / "rs.dcm").StructureSetROISequence[0].ROIName == "PTV"


def test_cancelling_a_cohort_ends_its_processes_and_leaves_no_file(evaluation, tmp_path, job_folders):
    (tmp_path / "cohort" / "one").mkdir(parents=True)
    for role in ("reference", "test"):
        sitk.WriteImage(limb(), tmp_path / "cohort" / "one" / f"{role}.nrrd")
    choose(evaluation, "evaluateCohort", cohort=str(tmp_path / "cohort"), out=str(tmp_path / "reports"))
    evaluation.jobs.applyButton.click()
    while evaluation.jobs.job and not list(job_folders()[0].rglob("dask-scratch-space/worker-*")):
        time.sleep(0.05)
        slicer.app.processEvents()
    children = psutil.Process(library("scene.interpreter")._worker.pid).children(recursive=True)
    evaluation.jobs.cancelButton.click()
    assert children and evaluation.jobs.status.text == "Cancelled."
    for _ in range(60):
        children = [one for one in psutil.wait_procs(children, timeout=0.5)[1] if one.status() != psutil.STATUS_ZOMBIE]
    assert not children
    assert not job_folders() and not (tmp_path / "reports").exists()


def test_aligning_and_training_run_from_their_forms(synthesis, patient, tmp_path):
    quick = {"deformable": False, "correct_bias": False}
    aligned = apply(synthesis, "align", mr=patient["mr"], ct=patient["planning_ct"], **quick)
    assert layers() == [patient["mr"], aligned] and "Dice 0.9" in synthesis.results.headline.text
    for role in ("mr", "ct"):
        synthesis.logic.export(patient[role], tmp_path / "cohort" / "one" / f"{role}.nrrd")
    model = str(tmp_path / "model.doseready")
    apply(
        synthesis,
        "train",
        cohort=str(tmp_path / "cohort"),
        out=model,
        method="forest",
        trees=4,
        passes=1,
        samples=2000,
        **quick,
    )
    apply(synthesis, "synthesize", mr=patient["mr"], model=model)
    assert "forest" in synthesis.results.headline.text


def test_a_synthetic_ct_shows_its_check_and_has_an_uncertainty_node(synthesis, patient):
    ct = apply(synthesis, "synthesize", mr=patient["mr"], model="", correct_bias=False)
    check = synthesis.logic.checkOf(ct)
    assert check["check"]["fit"] and f"{check['mean_uncertainty_hu']:.0f} HU" in synthesis.results.notes.text
    expected_hu = slicer.util.arrayFromVolume(check["uncertainty"])
    assert expected_hu.shape == slicer.util.arrayFromVolume(ct).shape and expected_hu.max() > 100


def test_trust_in_a_published_model_never_comes_from_a_scene(synthesis, patient, tmp_path):
    folder = published(tmp_path / "model")
    apply(synthesis, "synthesize", mr=patient["mr"], model_folder=str(folder), correct_bias=False, trust_model=True)
    assert "published" in synthesis.results.headline.text
    parameterNode = synthesis.logic.getParameterNode()
    assert not parameterNode.GetParameter("synthesize.trust_model")
    choose(synthesis, "synthesize", trust_model=True)
    assert synthesis.form.arguments()["trust_model"]
    parameterNode.SetParameter("synthesize.trust_model", "true")
    assert "trust_model" not in synthesis.form.arguments()

    def extras(source, is_trusted):
        task = importlib.import_module("SyntheticCTLib.scene.synthesis").task_for(source, None, is_trusted)
        return set(task.packages) & {"onnxruntime", "torch", "huggingface-hub"}

    assert extras("", True) == set() and extras(str(folder), True) == {"onnxruntime"}
    assert extras("hf:clinic/pelvis", False) == {"onnxruntime", "huggingface-hub"}
    assert extras(str(described(folder, network="model.pt")), True) == {"torch"}


def test_a_scene_cannot_name_a_model_on_a_hub(synthesis, patient):
    choose(synthesis, "synthesize", mr=patient["mr"], model_on_hub="hf:clinic/pelvis")
    assert synthesis.form.arguments()["model"] == "hf:clinic/pelvis"
    parameterNode = synthesis.logic.getParameterNode()
    parameterNode.SetParameter("synthesize.model_on_hub", "hf:clinic/other")
    assert "model" not in synthesis.form.arguments()
    parameterNode.SetParameter("synthesize.model_folder", "hf:clinic/other")
    assert not synthesis.jobs.applyButton.enabled


def test_methods_are_compared_from_their_form(synthesis, patient, tmp_path):
    for role in ("mr", "ct"):
        synthesis.logic.export(patient[role], tmp_path / "cohort" / "one" / f"{role}.nrrd")
    folders = {"cohort": str(tmp_path / "cohort"), "out": str(tmp_path / "ranking")}
    apply(synthesis, "validate", **folders, methods="bulk", radiations="none", deformable=False, correct_bias=False)
    assert "bulk ranks first" in synthesis.results.headline.text and "scheduler" not in synthesis.form.fields
    assert (tmp_path / "ranking" / "report.html").is_file()


@pytest.mark.parametrize("module", ["SyntheticCT", "DoseEvaluation"])
@pytest.mark.parametrize("ending", ["Cancel", "closing the scene"])
def test_a_job_that_is_ended_leaves_no_node_and_no_file(patient, job_folders, module, ending):
    panel = slicer.util.getModuleWidget(module).panel
    if module == "SyntheticCT":
        choose(panel, "synthesize", mr=patient["mr"])
    else:
        choose(panel, "evaluate", reference=patient["ct"], test=patient["ct"])
    before = scenes.node_ids()
    panel.jobs.applyButton.click()
    assert panel.jobs.cancelButton.visible and panel.jobs.progressBar.visible and not panel.jobs.applyButton.enabled
    if ending == "Cancel":
        panel.jobs.cancelButton.click()
        assert not panel.jobs.job and scenes.node_ids() == before and panel.jobs.applyButton.enabled
    else:
        slicer.mrmlScene.Clear()
        finish(panel)
        assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    assert panel.jobs.status.text == "Cancelled." and not panel.jobs.cancelButton.visible
    assert not job_folders()


def test_the_python_for_jobs_is_shared_by_the_panels_and_stays_out_of_the_scene(synthesis, evaluation, tmp_path):
    assert synthesis.python.options == synthesis.python.DontResolveSymlinks
    synthesis.python.setCurrentPath(sys.executable)
    slicer.util.getModuleWidget("DoseEvaluation").enter()
    assert evaluation.python.currentPath == library("scene.interpreter").named_interpreter() == sys.executable
    choose(synthesis, "align")
    assert slicer.mrmlScene.Commit(str(tmp_path / "scene.mrml"))
    assert "align" in (text := (tmp_path / "scene.mrml").read_text()) and sys.executable not in text
