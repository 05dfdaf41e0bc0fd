"""Blocks of water whose test doses are scaled, so that each patient's dose difference is known."""

import copy
import csv
import json
import os
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from DoseEvaluationLib.cohort_cases import find_cases, paths_of
from DoseEvaluationLib.cohort_job import evaluate_case
from DoseEvaluationLib.cohort_patients import patient_from
from DoseEvaluationLib.cohort_results import Cohort
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.report.cohort_report import write_cohort_report
from DoseReadyLib.clusters import on_cluster
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.structures import StructureSet
from Testing.DoseEvaluation._blocks import cube, on_grid, plateau, water_hu


@pytest.fixture(scope="module")
def results():
    ct, structures = on_grid(water_hu()), StructureSet((cube("PTV"), cube("=Rectum", 20, "ORGAN")))
    summary = evaluate(ct, ct, EvaluationSettings(), doses=(plateau(60), plateau(60)), structures=structures).summary()
    return json.loads(json.dumps(summary))


def differing_by(results, percent):
    changed = copy.deepcopy(results)
    for check in changed["checks"]:
        check["value"] = percent if check["key"].startswith("target") else check["value"]
    for sides in changed["structures"].values():
        sides["test"] |= dict.fromkeys(("d98_gy", "mean_gy", "d2_gy"), 60 + 0.6 * percent)
    changed["images"] |= {"me_hu": -10 * percent, "mae_hu": abs(10 * percent)}
    changed["inputs"][1]["sha256"] = str(percent)
    return changed


def cohort_of(results, percents):
    return Cohort(tuple(patient_from(differing_by(results, p), n, "") for n, p in enumerate(percents)), (), 2.0)


def test_the_rule_fails_a_wide_cohort_whose_patients_all_lie_within_the_tolerance(results):
    cohort = cohort_of(results, [-1.5, 0, 1.5])
    assert (cohort.verdict, cohort.table()[2]) == (
        "fail",
        ["Target Dmean", "+0.00", "1.50", "-2.94 to +2.94", "3 of 3"],
    )
    assert cohort_of(results, [-1, 0, 1]).verdict == "pass"


def test_photons_that_agree_do_not_dilute_protons_that_do_not(results, tmp_path):
    percents = {"photon": np.linspace(-0.1, 0.1, 12), "proton": [-1.5, 0.01, 1.5]}
    each = [differing_by(results, float(p)) | {"radiation": name} for name, of in percents.items() for p in of]
    cohort = Cohort(tuple(patient_from(one, n, "") for n, one in enumerate(each)), (), 2.0)
    assert 1.96 * np.std(np.hstack(list(percents.values())), ddof=1) < 2
    assert cohort.verdict == "fail" and "Dmean with protons" in cohort.reasons[0]
    counts = {name: len(values) for name, values in cohort.figures.items()}
    assert (counts["MAE (HU)"], counts["Protons: Gamma 2%/2 mm (%)"]) == (15, 3)
    write_cohort_report(cohort, tmp_path)
    assert "Photons: Target D98" in (tmp_path / "statistics.csv").read_text("utf-8-sig")


@pytest.mark.parametrize("percents", [[0.1], [0.1, 0.2]])
def test_one_or_two_patients_cannot_pass(results, percents):
    assert cohort_of(results, percents).verdict == "inconclusive"


def test_a_patients_registration_and_field_of_view_are_found_and_applied(tmp_path):
    (folder := tmp_path / "one").mkdir()
    ct, shift = on_grid(water_hu()), sitk.TranslationTransform(3, (8, 0, 0))
    moved = sitk.Image(ct)
    moved.SetOrigin(shift.TransformPoint(ct.GetOrigin()))
    for name, image in {"ct": ct, "sct": moved, "fov": moved[:, :, 3:] > -2000, "structures": cube("PTV").mask}.items():
        write_image(image, folder / f"{name}.mha")
    sitk.WriteTransform(shift, str(folder / "registration.tfm"))
    settings = EvaluationSettings.from_values({"dose_spacing_mm": 4.0, "gantry_angles_deg": [0]})
    found = json.loads(evaluate_case(paths_of(*find_cases([tmp_path])), settings, None)["results.json"])
    assert (found["verdict"], found["images"]["mae_hu"], found["covered_fraction"]) == ("pass", 0, approx(0.9))


def test_finished_evaluations_make_a_report_that_names_nobody(doseready, results, tmp_path):
    for name, percent in {"Adler": 0.2, "Brandt": 0.4, "Cohen": 0.9, "Cohen again": 0.9, "Dietz": 0}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "results.json").write_text(json.dumps(differing_by(results, percent)))
    (tmp_path / "Dietz/results.json").write_text('{"verdict": "pa')
    out = tmp_path / "out"
    run = doseready("evaluate-cohort", tmp_path, "--out", out, "--json")

    assert (run.json["rule_is_met"], run.json["verdict"]) == (True, "inconclusive")
    assert [patient["name"] for patient in run.json["left_out"]] == ["Patient 4", "Patient 5"]
    assert "Dietz" in run.err
    assert [(row["quantity"], row["mean"]) for row in run.json["doses"]][2:4] == [
        ("Target D2", approx(0.5)),
        ("=Rectum Dmean", approx(0.5, abs=1e-4)),
    ]
    assert run.json["correlations"][0]["pearson_r"] == approx(-1)
    texts = "".join(file.read_text("utf-8") for file in out.glob("*.*"))
    assert not any(word in texts for word in ("Adler", "Dietz", "Cohen", tmp_path.name))
    rows = list(csv.DictReader((out / "statistics.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[3]["quantity"], rows[3]["n"]) == ("'=Rectum Dmean difference (%)", "3")

    named = doseready("evaluate-cohort", tmp_path, "--out", out, "--overwrite", "--name-patients", "--json").json
    assert [patient["name"] for patient in named["patients"] + named["left_out"]][::4] == ["Adler", "Dietz"]
    assert len(named["left_out"]) == 2
    assert "would replace" in doseready("evaluate-cohort", tmp_path, "--out", tmp_path / "Adler", "--overwrite").refusal


def test_bad_patients_cost_only_themselves_on_a_local_cluster(doseready, tmp_path):
    for name, percent in {"a": -1.0, "b": 0.0, "c": 3.0}.items():
        images = {"ct": on_grid(water_hu()), "sct": on_grid(water_hu() + 5), "structures": cube("PTV").mask}
        for role, image in (images | {"reference_dose": plateau(60), "test_dose": plateau(60 + 0.6 * percent)}).items():
            write_image(image, tmp_path / "cohort" / name / f"{role}.mha")
    (tmp_path / "cohort/b/sct.mha").write_text("damaged")
    roles = ("ct", "sct", "structures", "reference_dose", "test_dose")
    lines = [";".join([name, *(f"cohort/{name}/{role}.mha" for role in roles)]) for name in "abx"]
    (tmp_path / "list.csv").write_text("\n".join(["ID;Reference;Test;Structures;Reference dose;Test dose", *lines]))
    (tmp_path / "more").mkdir()
    (tmp_path / "cohort/c").rename(tmp_path / "more/c")

    run = doseready("evaluate-cohort", tmp_path / "list.csv", tmp_path / "more", "--out", tmp_path / "out", "--json")
    row = run.json["doses"][1]
    assert (row["mean"], row["sd"], row["within_margin"]) == approx((1, np.sqrt(8), 1), abs=1e-3)
    assert [(patient["number"], patient["verdict"]) for patient in run.json["patients"]] == [(1, "pass"), (4, "fail")]
    assert [patient["number"] for patient in run.json["left_out"]] == [2, 3]
    assert "sct.mha" in run.err and "does not exist" in run.err
    assert (tmp_path / "out" / run.json["patients"][1]["report"]).is_file()


def test_a_cohort_without_a_good_patient_is_refused_and_leaves_nothing(doseready, tmp_path):
    write_image(on_grid(water_hu()), tmp_path / "cohort/a/ct.mha")
    assert 'has no "test"' in doseready("evaluate-cohort", tmp_path / "cohort", "--out", tmp_path / "out").refusal
    assert not (tmp_path / "out").exists()


def test_jobs_run_on_a_named_scheduler_which_outlives_them(monkeypatch):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:
        ended = dict(on_cluster({"good": lambda: 7, "bad": lambda: 1 / 0}, cluster.scheduler_address))
        assert (ended["good"], type(ended["bad"])) == (7, ZeroDivisionError)
        assert dict(on_cluster({"again": lambda: 8}, cluster.scheduler_address)) == {"again": 8}
        address = cluster.scheduler_address
    monkeypatch.setattr("DoseReadyLib.clusters.CONNECTION_TIMEOUT_S", 0.2)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        list(on_cluster({"late": lambda: 9}, address))


def test_a_local_worker_gets_all_the_cores_and_keeps_its_freed_memory(monkeypatch):
    names = ("OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_")
    for name in names:
        monkeypatch.delenv(name, raising=False)
    ended = dict(on_cluster({name: partial(os.getenv, name) for name in names}, workers=1))
    assert ended == {"OMP_NUM_THREADS": str(os.cpu_count()), "MALLOC_TRIM_THRESHOLD_": None}
