"""The panel's jobs round a patient without a CT, on a block of water 120 mm across."""

import numpy as np
import pytest
import slicer
from pytest import approx

from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.scene.panel.panel import Panel
from DoseReadyLib.scene.segments import add_segmentation
from SyntheticCTLib.scene.forms import forms
from SyntheticCTLib.scene.logic import SyntheticCTLogic
from Testing.DoseEvaluation._blocks import Y_MM, cubes, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import PROTONS, WATER
from Testing.Slicer import scenes
from Testing.Slicer.stand_ins import python_qt
from Testing.Slicer.test_panels import apply, choose
from Testing.SyntheticCT.mr_only._cases import marker_rows, write_markers


@pytest.fixture
def panel():
    window = python_qt.QWidget()
    panel = Panel(python_qt.QVBoxLayout(window), SyntheticCTLogic(), forms())
    yield panel
    panel.close()


@pytest.fixture
def ct():
    return scenes.add_node(WATER, "Water")


@pytest.fixture
def treatment(tmp_path):
    plan = str(write_plan(PROTONS, tmp_path / "plan.dcm"))
    return {"plan_file": plan, "structures": add_segmentation(cubes("PTV"), "Structures"), "dose_spacing_mm": 4}


def test_a_drr_holds_the_blocks_thickness_and_a_map_its_attenuation(panel, ct, tmp_path):
    drr = slicer.util.arrayFromVolume(apply(panel, "makeDrrs", ct=ct, out=str(tmp_path / "drrs")))
    assert drr[0, 250, 250] == approx(120, abs=0.1) and (tmp_path / "drrs" / "left.dcm").is_file()
    assert slicer.util.arrayFromVolume(apply(panel, "attenuationMap", ct=ct)).max() == approx(0.096)


def test_a_distortion_is_corrected_and_judged_once_its_frame_is_stated(panel, ct, treatment, tmp_path):
    field = str(write_markers(tmp_path / "m.csv", marker_rows(lambda true: 0 * true + (0, 4, 0), (100,) * 3)))
    choose(panel, "undistort", mr=ct, field=field)
    assert "frame and axes" in panel.jobs.status.text
    stated = {"field": field, "field_frame": "patient", "field_axes": "LPS"}
    hu = slicer.util.arrayFromVolume(apply(panel, "undistort", **stated))
    assert Y_MM[hu > -500].mean() == approx(-4)
    apply(panel, "distortionDose", ct=ct, **stated, **treatment)
    assert panel.results.headline.text.startswith("Verdict: fail") and "4.0 mm" in panel.results.notes.text


def test_a_cone_beam_ct_that_is_merely_dark_passes(panel, ct, treatment):
    scan = scenes.add_node(on_grid(np.where(water_hu() == 0, -200, -1000)), "Scan")
    apply(panel, "checkAgainstConeBeam", ct=ct, cone_beam=scan, align="none", **treatment)
    assert panel.results.headline.text.startswith("Verdict: pass")
    depths_mm = slicer.util.arrayFromTableColumn(slicer.util.getNode("Depths of Water"), "Water depth (mm)")
    assert depths_mm[0] == approx(60, abs=0.5)
