"""The logic classes give the command line's numbers, wherever transforms put their nodes."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from DoseEvaluationLib.scene.logic import DoseEvaluationLogic
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, read_image, write_image
from DoseReadyLib.phantom_settings import GeneratedCohortSettings, PhantomSettings
from DoseReadyLib.phantoms import generate
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from SyntheticCTLib.scene.logic import SyntheticCTLogic
from Testing.Slicer import scenes
from Testing.Slicer.scenes import (
    add_node,
    assert_same_figures,
    assert_same_image,
    bending_transform,
    image_of,
    linear_transform,
    put_under,
)

SPACING_MM = 6.0
COARSE = {"dose_spacing_mm": 5.0}
COARSE_OPTIONS = ("--dose-spacing-mm", 5)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Without provenance, as another program would have written them."""
    folder, patient = tmp_path_factory.mktemp("patient"), generate_pelvis(3, SPACING_MM)
    images = {
        "mr": patient.mr,
        "ct": patient.ct,
        "posed": patient.planning_ct,
        "PTV": patient.structures.named("PTV").mask,
    }
    images["denser"] = patient.ct + 60 * sitk.Cast(patient.ct > -500, patient.ct.GetPixelID())
    for name, image in images.items():
        bare = sitk.GetImageFromArray(sitk.GetArrayFromImage(image))
        bare.CopyInformation(image)
        write_image(bare, folder / f"{name}.nrrd")
    return {name: folder / f"{name}.nrrd" for name in images}


@pytest.fixture
def nodes(files):
    """All under one turned and shifted transform, which must change nothing."""
    loaded = {
        name: add_node(sitk.ReadImage(path), name, f"vtkMRML{'LabelMap' if name == 'PTV' else 'Scalar'}VolumeNode")
        for name, path in files.items()
    }
    put_under(linear_transform((30, -20, 10), 25), *loaded.values())
    return loaded


def test_a_synthetic_ct_is_the_command_lines_and_sits_beside_its_mr(scene, nodes, files, doseready, tmp_path):
    tree = scene.GetSubjectHierarchyNode()
    study = tree.CreateStudyItem(tree.GetSceneItemID(), "Study")
    tree.CreateItem(study, nodes["mr"])
    ct = SyntheticCTLogic().synthesize(nodes["mr"], correct_bias=False)
    assert doseready("synthesize", files["mr"], "--no-correct-bias", "--out", tmp_path / "ct.nrrd").code == 0
    assert_same_image(ct, read_image(tmp_path / "ct.nrrd"))
    assert tree.GetItemParent(tree.GetItemByDataNode(ct)) == study
    assert ct.GetParentTransformNode() is nodes["mr"].GetParentTransformNode()


def test_a_given_body_bounds_the_synthetic_ct(nodes):
    ct = SyntheticCTLogic().synthesize(nodes["mr"], body=nodes["PTV"], method="water", correct_bias=False)
    assert np.array_equal(slicer.util.arrayFromVolume(ct) > -1000, slicer.util.arrayFromVolume(nodes["PTV"]) > 0)


def test_a_model_trained_in_slicer_predicts_as_the_command_lines_does(nodes, files, doseready, tmp_path):
    for seed in (1, 2):
        patient = generate_pelvis(seed, 8.0)
        write_image(patient.mr, tmp_path / "cohort" / f"p{seed}" / "mr.nrrd")
        write_image(patient.ct, tmp_path / "cohort" / f"p{seed}" / "ct.nrrd")
    small = {"method": "forest", "trees": 4, "passes": 1, "samples": 2000}
    logic = SyntheticCTLogic()
    result = logic.train(tmp_path / "cohort", tmp_path / "ours", ["p2"], deformable=False, correct_bias=False, **small)
    options = [word for name, value in small.items() for word in (f"--{name}", value)]
    options += ["--no-deformable", "--no-correct-bias", "--leave-out", "p2", "--out", tmp_path / "theirs"]
    assert (
        doseready("train", tmp_path / "cohort", *options, "--json").json["patients"] == result.summary["patients"] == 1
    )
    assert doseready("synthesize", files["mr"], "--model", tmp_path / "theirs", "--out", tmp_path / "ct.nrrd").code == 0
    assert_same_image(logic.synthesize(nodes["mr"], model=tmp_path / "ours"), read_image(tmp_path / "ct.nrrd"))
    with pytest.raises(InputError, match="already exists"):
        logic.train(tmp_path / "cohort", tmp_path / "ours")


def test_an_alignment_is_the_command_lines(nodes, files, doseready, tmp_path):
    result = SyntheticCTLogic().align(nodes["mr"], nodes["posed"], deformable=False, correct_bias=False)
    options = ["--no-deformable", "--no-correct-bias", "--out", tmp_path / "ct.nrrd", "--json"]
    assert_same_figures(result.summary, doseready("align", files["mr"], files["posed"], *options).json)
    assert_same_image(result.nodes["ct"], read_image(tmp_path / "ct.nrrd"), 0.01)


def test_an_alignments_transform_brings_the_ct_to_the_mr_as_slicer_applies_it(nodes, tmp_path):
    put_under(nodes["mr"].GetParentTransformNode(), put_under(linear_transform((6, 0, -5)), nodes["posed"]))
    result = SyntheticCTLogic().align(nodes["mr"], nodes["posed"], deformable=False, correct_bias=False)
    put_under(result.nodes["transform"], nodes["posed"])
    scenes.save_and_reopen(tmp_path)
    original, aligned, mask = map(slicer.util.getNode, ("posed", "posed aligned", "posed aligned mask"))
    original_ct, aligned_ct, differences_hu = image_of(original), image_of(aligned), []
    for index in np.argwhere(slicer.util.arrayFromVolume(mask))[::100, ::-1].tolist():
        in_original = [0.0, 0.0, 0.0]
        world_lps = scenes.in_world_lps(aligned, aligned_ct.TransformIndexToPhysicalPoint(index))
        original.TransformPointFromWorld(world_lps * (-1, -1, 1), in_original)
        shown_hu = original_ct.EvaluateAtPhysicalPoint(np.multiply(in_original, (-1, -1, 1)).tolist())
        differences_hu.append(abs(shown_hu - aligned_ct[index]))
    assert np.percentile(differences_hu, 90) < 2


def test_image_metrics_are_the_command_lines(nodes, files, doseready):
    result = DoseEvaluationLogic().compareImages(nodes["ct"], nodes["denser"], mask=nodes["PTV"])
    theirs = doseready("compare-images", files["ct"], files["denser"], "--mask", files["PTV"], "--json").json
    assert_same_figures(result.summary, theirs)
    assert result.summary["me_hu"] == pytest.approx(60)
    assert set(np.unique(slicer.util.arrayFromVolume(result.nodes["ct_difference"]))) == {0, 60}


def test_plan_dose_dvh_and_gamma_are_the_command_lines(nodes, files, doseready, tmp_path):
    logic = DoseEvaluationLogic()
    plan = logic.plan(nodes["ct"], nodes["PTV"], gantry_angles_deg=[90], **COARSE)
    options = ["--structures", files["PTV"], "--gantry-angles", 90, *COARSE_OPTIONS, "--out", tmp_path / "plan.dcm"]
    assert doseready("plan", files["ct"], *options).code == 0
    doses = {}
    for name in ("ct", "denser"):
        doses[name], out = logic.recalculate(plan, nodes[name], **COARSE), tmp_path / f"{name}.nrrd"
        assert doseready("recalculate", tmp_path / "plan.dcm", files[name], *COARSE_OPTIONS, "--out", out).code == 0
        assert_same_image(doses[name], read_dose(out), 1e-3)
        assert doses[name].GetAttribute("DicomRtImport.DoseVolume")
    dvh = logic.dvh(doses["ct"], nodes["PTV"], plan=plan, volume_at_gy=[57])
    theirs = doseready("dvh", tmp_path / "ct.nrrd", files["PTV"], "--volume-at-gy", 57, "--json").json
    assert_same_figures(dvh.summary, theirs)
    assert dvh.summary["structures"]["PTV"]["mean_gy"] == pytest.approx(60, rel=0.02)
    gamma = logic.gamma(doses["ct"], doses["denser"], plan=plan, criteria=["2/2", "3/3"])
    theirs = doseready("gamma", tmp_path / "ct.nrrd", tmp_path / "denser.nrrd", "--criteria", "2/2,3/3", "--json").json
    assert_same_figures(gamma.summary, theirs)
    assert (slicer.util.arrayFromVolume(gamma.nodes["gamma_2"]) >= 0).sum() == theirs["results"][1]["points"]

    scenes.save_and_reopen(tmp_path)
    logic.export(slicer.util.getNode("ct test plan"), tmp_path / "exported.dcm")
    again = logic.recalculate(tmp_path / "exported.dcm", slicer.util.getNode("ct"), **COARSE)
    assert_same_image(again, read_dose(tmp_path / "ct.nrrd"), 1e-3)


def test_an_evaluation_is_the_command_lines(nodes, files, doseready, tmp_path, job_folders):
    result = DoseEvaluationLogic().evaluate(
        nodes["ct"], nodes["denser"], structures=nodes["PTV"], out=tmp_path / "ours", **COARSE
    )
    inputs = ["--reference", files["ct"], "--test", files["denser"], "--structures", files["PTV"]]
    theirs = doseready("evaluate", *inputs, *COARSE_OPTIONS, "--out", tmp_path / "theirs", "--json").json
    assert_same_figures(
        {key: result.summary[key] for key in ("verdict", "images", "structures", "gamma", "range")}, theirs
    )
    assert result.summary["verdict"] == "fail"
    assert {file.name for file in (tmp_path / "ours").iterdir()} == {
        file.name for file in (tmp_path / "theirs").iterdir()
    }
    assert result.nodes["report"].GetText() == (tmp_path / "ours" / "report.html").read_text(encoding="utf-8")
    assert not job_folders()


def test_a_ct_is_judged_where_its_transform_puts_it(nodes):
    """The test CT is stored 40 mm away, and only its registration brings it back."""
    logic, away = DoseEvaluationLogic(), image_of(nodes["ct"])
    away.SetOrigin(np.add(away.GetOrigin(), (40, 0, 0)))
    test = add_node(away, "Away")
    put_under(nodes["ct"].GetParentTransformNode(), put_under(linear_transform((40, 0, 0)), test))
    result = logic.evaluate(nodes["ct"], test, structures=nodes["PTV"], **COARSE)
    assert (result.summary["verdict"], result.summary["images"]["mae_hu"]) == ("pass", pytest.approx(0, abs=1e-3))
    assert "placed by a transform" in result.nodes["report"].GetText()
    doses = [logic.recalculate(result.nodes["plan"], ct, **COARSE) for ct in (nodes["ct"], test)]
    assert_same_image(doses[1], image_of(doses[0]), 1e-3)
    with pytest.raises(InputError, match='made on "ct", which is under another transform'):
        logic.evaluate(test, nodes["ct"], plan=result.nodes["plan"])


def test_bad_input_is_refused_and_adds_nothing_to_the_scene(nodes, tmp_path, job_folders):
    logic, far = DoseEvaluationLogic(), linear_transform((900, 0, 0))
    put_under(far, nodes["denser"])
    put_under(bending_transform(), nodes["posed"])
    before = scenes.node_ids()
    for call, message in [
        (lambda: logic.evaluate(nodes["ct"], nodes["mr"]), 'A CT is needed, but "mr"'),
        (lambda: logic.evaluate(nodes["ct"], nodes["denser"]), "do not overlap"),
        (lambda: logic.evaluate(nodes["ct"], nodes["ct"], gamma_pass=95), "no setting gamma_pass"),
        (lambda: logic.recalculate(tmp_path / "missing.dcm", nodes["ct"]), "missing.dcm"),
        (lambda: logic.recalculate(nodes["mr"], nodes["ct"]), "has to be a plan node"),
        (lambda: logic.recalculate(tmp_path / "plan.dcm", nodes["posed"]), "which a plan cannot follow"),
        (lambda: logic.plan(nodes["ct"], nodes["PTV"], target="CTV"), 'no structure "CTV"'),
        (lambda: logic.dvh(nodes["ct"], nodes["PTV"]), "A dose is needed"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert scenes.node_ids() == before and not job_folders()


def test_the_console_generates_the_patient_that_the_command_line_does(monkeypatch):
    monkeypatch.setattr("DoseReadyLib.scene.logic.generated_patient", lambda *values: iter([values]))
    logic = SyntheticCTLogic()
    seed, spacing_mm, site, contrasts = next(logic.generatePatient.__wrapped__(logic))
    assert PhantomSettings(site, contrasts, seed, spacing_mm) == GeneratedCohortSettings().phantom


def test_the_console_generates_any_site_with_a_node_for_each_contrast():
    nodes = SyntheticCTLogic().generatePatient(seed=2, spacing_mm=8, site="head", contrasts=("ute1", "fat"))
    assert nodes["mr"] is nodes["mr_ute1"] and nodes["mr_fat"].GetName() == "Head MR fat"
    assert_same_image(nodes["mr_fat"], generate("head", 2, ("fat",), 8).mr)
