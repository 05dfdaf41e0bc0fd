"""What one command makes of an input, the others make of it too. On a block of water with a cubic target."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from DoseEvaluationLib.cohort_cases import find_cases, paths_of
from DoseEvaluationLib.cohort_job import evaluate_case
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.photon.machine_file import write_machine
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseReadyLib.files import write_image
from DoseReadyLib.provenance import with_provenance
from Testing.DoseEvaluation._blocks import cube, cubes, on_grid
from Testing.DoseEvaluation.test_evaluation_engines import IS_WATER, PROTONS, WATER, photons

COARSE = ("--dose-spacing-mm", 4)
SETTINGS = EvaluationSettings.from_values({"dose_spacing_mm": 4.0})
WARNING = "This CT was made from an unfit input."
PSTAR_100_MEV_MM = 77.18


@pytest.fixture(autouse=True)
def patient(tmp_path, monkeypatch):
    (tmp_path / "cohort/a").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "cohort/a")
    for name, image in {"ct": WATER, "sct": WATER, "structures": cube("PTV").mask}.items():
        write_image(with_provenance(image, notes=(WARNING,) * (name == "ct")), f"{name}.mha")
    write_plan(replace(PROTONS, prescription_gy=2.0), "plan.dcm")


def in_cohort(source, prescription_gy=None):
    return json.loads(evaluate_case(paths_of(*find_cases([source])), SETTINGS, prescription_gy)["results.json"])


def test_a_stated_prescription_replaces_the_plans_but_not_that_of_each_patient_in_a_cohort(tmp_path):
    plan = replace(PROTONS, prescription_gy=2.0)
    alone = evaluate(WATER, WATER, SETTINGS, plan=plan, structures=cubes("PTV"), prescription_gy=3.0)
    assert alone.dose.percent_of_gy == 3 and any("not the plan's 2 Gy" in note for note in alone.notes)
    assert in_cohort(tmp_path / "cohort", 3.0)["dose"]["percent_of_gy"] == 2


def test_a_patients_own_curve_sets_its_range_and_a_sidecar_is_no_ct(tmp_path):
    Path("calibration.csv").write_text("HU,Stopping power\n-1000,0.001\n0,1.04\n1000,1.6\n")
    Path("ct.json").write_text("{}")
    (beam,) = in_cohort(tmp_path / "cohort")["range"]["beams"]
    assert beam["r80_mm"] == approx(PSTAR_100_MEV_MM / 1.04, abs=1.5)


def test_a_list_gives_each_patient_its_machine(tmp_path):
    write_plan(photons(0), "plan.dcm", overwrite=True)
    write_machine(replace(GENERIC, name="Linac 2"), tmp_path / "linac.json")
    row = "cohort/a/ct.mha,cohort/a/sct.mha,cohort/a/plan.dcm,linac.json"
    (tmp_path / "list.csv").write_text(f"Reference,Test,Plan,Machine\n{row}\n")
    assert in_cohort(tmp_path / "list.csv")["calculation"]["machine"] == "Linac 2"


@pytest.mark.parametrize(
    "words",
    [
        "plan ct.mha --gantry-angles 0 --dose-spacing-mm 4 --out new.dcm",
        "recalculate plan.dcm ct.mha --dose-spacing-mm 4 --out dose.mha",
        "robustness plan.dcm ct.mha --dose-spacing-mm 4 --setup-error-mm 0",
        "range plan.dcm ct.mha",
    ],
)
def test_every_dose_takes_plain_ratios_of_stopping_power_and_repeats_the_cts_notes(doseready, words):
    write_image(with_provenance(on_grid(np.where(IS_WATER, 1.01, 0)), notes=(WARNING,)), "ct.mha", overwrite=True)
    run = doseready(*words.split(), "--structures", "structures.mha", "--ct-values", "stopping-power", "--json")
    assert run.json["notes"].count(WARNING) == 1


def test_photons_that_enter_through_a_cut_get_neither_a_dose_nor_bands(doseready):
    write_plan(photons(90, couch_deg=90), "plan.dcm", overwrite=True)
    for words in (("recalculate", "--out", "dose.mha"), ("robustness",)):
        run = doseready(*words, "plan.dcm", "ct.mha", "--structures", "structures.mha", *COARSE)
        assert "cuts the body" in run.refusal


def test_the_nominal_band_has_the_conformity_of_the_evaluation_that_it_stands_in():
    values = {"goals": "CI > 0.1", "isodose_percent": 50.0, "robustness_bands": True, "setup_error_mm": 0.0}
    settings = EvaluationSettings.from_values(SETTINGS.values() | values)
    found = evaluate(WATER, WATER, settings, plan=PROTONS, structures=cubes("PTV"), prescription_gy=2.0)
    assert found.bands["reference"].goals[0][0].value == approx(found.dose.reference.goals[0].value, rel=1e-3)
    assert found.dose.reference.goals[0].value > 0


def test_a_4d_evaluation_makes_its_own_photon_plan_as_a_3d_one_does(doseready):
    write_image(cube("PTV").mask, "PTV.mha")
    for phase in (0, 1):
        write_image(WATER, f"moving_phase0{phase}.mha")
    cts = ("--reference", "ct.mha", "--test", "moving.mha", "--structures", "PTV.mha")
    plan = ("--modality", "photon", "--gantry-angles", 0, "--prescription-gy", 2)
    found = doseready("evaluate-4d", *cts, *plan, *COARSE, "--out", "out", "--json").json
    assert found["verdict"] == "pass"
    assert isinstance(read_plan("out/plan.dcm"), PhotonPlan)
    assert found["structures"]["PTV"]["mean_gy"]["accumulated_test"] == approx(2, rel=0.1)
