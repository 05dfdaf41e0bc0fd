"""The panel's jobs round a plan and a machine, on a block of water 120 mm across."""

import numpy as np
import pytest
import slicer
from pytest import approx

from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.scene.forms import forms
from DoseEvaluationLib.scene.logic import DoseEvaluationLogic
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.panel import Panel
from DoseReadyLib.scene.segments import add_segmentation
from DoseReadyLib.structures import StructureSet
from Testing.DoseEvaluation._blocks import cube, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import IS_WATER, PROTONS, WATER, photons, slab
from Testing.Slicer import scenes
from Testing.Slicer.stand_ins import python_qt
from Testing.Slicer.stand_ins.slicer_rt import import_plan
from Testing.Slicer.test_panels import apply, choose

WINDOW = python_qt.QWidget()
"""It is never deleted, since the stand-in node selectors watch the scene for good."""


@pytest.fixture(scope="module")
def panel():
    panel = Panel(python_qt.QVBoxLayout(WINDOW), DoseEvaluationLogic(), forms())
    yield panel
    panel.close()


@pytest.fixture
def block():
    structures = StructureSet((cube("PTV"), slab("Behind", 20, 40, kind="ORGAN")))
    return {"ct": scenes.add_node(WATER, "Water"), "structures": add_segmentation(structures, "Structures")}


def column(table, title):
    return slicer.util.arrayFromTableColumn(table, title)


def test_every_setting_that_holds_a_path_gets_a_file_picker(panel):
    for form in panel.forms.values():
        for name, field in form.fields.items():
            if name.endswith(("machine", "calibration", "_file")):
                assert hasattr(field.widget, "setCurrentPath"), (form.method, name)


def test_an_imported_photon_plan_is_recalculated_and_judged_beside_its_own_dose(panel, block, with_slicer_rt, tmp_path):
    plan = import_plan(write_plan(photons(0), tmp_path / "plan.dcm"))
    dose = panel.logic.recalculate(plan, block["ct"], dose_spacing_mm=4)
    cts = {"reference": block["ct"], "test": block["ct"], "structures": block["structures"]}
    choose(panel, "evaluate", **cts, planned_dose=dose)
    assert "plan that the planned dose belongs to" in panel.jobs.status.text
    apply(panel, "evaluate", plan_file=str(tmp_path / "plan.dcm"), dose_spacing_mm=4, cross_check=False)
    assert panel.results.headline.text.startswith("Verdict: pass")
    assert "generic machine" in panel.results.notes.text
    assert column(slicer.util.getNode("Planning system of Water"), "Output factor")[0] == approx(1, abs=0.005)


def test_without_a_ct_the_contours_give_the_dose_of_water_but_no_verdict(panel, block, tmp_path):
    plan = str(write_plan(photons(0), tmp_path / "plan.dcm"))
    choose(panel, "recalculate", plan_file=plan, dose_spacing_mm=4)
    assert "or structures to take densities from" in panel.jobs.status.text
    body = add_segmentation(StructureSet((slab("Body", -60, 60, kind="EXTERNAL"),)), "Outline")
    dose = apply(panel, "recalculate", structures=body, overrides="Body=water")
    assert panel.results.table.mrmlTableNode().GetCellText(0, 0) == "Body"
    on_ct = panel.logic.recalculate(plan, block["ct"], dose_spacing_mm=4)
    assert slicer.util.arrayFromVolume(dose).max() == approx(slicer.util.arrayFromVolume(on_ct).max(), rel=0.02)
    with pytest.raises(InputError, match="made from contours"):
        panel.logic.evaluate(block["ct"], block["ct"], doses=(on_ct, dose))


def test_range_in_a_tenth_more_stopping_power_is_an_eleventh_shorter(panel, block, tmp_path):
    (tmp_path / "curve.csv").write_text("HU,Stopping power\n-1000,0.001\n0,1\n1000,2\n")
    inputs = {"plan_file": str(write_plan(PROTONS, tmp_path / "plan.dcm")), "calibration": str(tmp_path / "curve.csv")}
    denser = scenes.add_node(on_grid(water_hu() + 100 * IS_WATER), "Denser")
    table = apply(panel, "compareRanges", **inputs, ct=block["ct"], test=denser, out=str(tmp_path / "range"))
    assert column(table, "Median shift (mm)")[0] == approx(-77.2 / 11, abs=0.3)
    shifts_mm = slicer.util.arrayFromVolume(slicer.util.getNode("R80 shift of Beam 1 in Denser"))
    assert np.median(shifts_mm[shifts_mm != 0]) == approx(-77.2 / 11, abs=0.3)
    assert (tmp_path / "range" / "spots.csv").is_file()

    ratios = scenes.add_node(on_grid(1.1 * IS_WATER), "Ratios")
    alone = panel.logic.compareRanges(inputs["plan_file"], ratios, ct_values="stopping-power")
    assert alone.summary["beams"][0]["r80_mm"] == approx(77.2 / 1.1, abs=1)


def test_a_plan_that_spares_an_organ_shows_its_goals_and_loses_coverage_under_errors(panel, block):
    aims = {"target": "PTV", "organs": "Behind", "objectives": "Behind: Dmean < 20 Gy", "gantry_angles_deg": "0"}
    plan = apply(panel, "plan", **block, **aims, dose_spacing_mm=4)
    assert "meeting 1 of 1 goals" in panel.results.headline.text
    assert panel.results.table.mrmlTableNode().GetName().startswith("Goals")
    apply(panel, "robustness", plan=plan, **block, dose_spacing_mm=5, setup_error_mm=10, goals="PTV: D95% >= 95%")
    assert panel.results.headline.text.endswith("Goals met under all: 0 of 1")
    assert slicer.util.getNode("DVH under errors on Water").GetNumberOfPlotSeriesNodes() == 6


def test_a_fitted_machine_is_named_in_the_dose_that_it_gives(panel, block, real_data, tmp_path):
    scan, machine = real_data("reference-tables") / "photon-varian-pymcc" / "10x10PDD.mcc", tmp_path / "linac.json"
    choose(panel, "fitMachine", scans_file=str(scan), out=str(machine), machine_name="Linac 2")
    assert "cGy per MU, Calibration SSD (mm)" in panel.jobs.status.text
    apply(panel, "fitMachine", cgy_per_mu="1", calibration_ssd_mm="1000")
    assert machine.with_suffix(".png").is_file()
    plan = str(write_plan(photons(0), tmp_path / "plan.dcm"))
    apply(panel, "recalculate", plan_file=plan, ct=block["ct"], machine=str(machine), dose_spacing_mm=5)
    assert '"Linac 2"' in panel.results.notes.text
