"""Cross-validation: fair folds, bad patients, killed workers and resuming."""

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.plans import write_plan
from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from SyntheticCTLib.cohort import Case, case_of, patients_in
from SyntheticCTLib.model import save_model
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.training import train
from SyntheticCTLib.validation import work
from SyntheticCTLib.validation.cross_validation import validate
from SyntheticCTLib.validation.folds import folds_of
from SyntheticCTLib.validation.references import Reference
from SyntheticCTLib.validation.results import Validation, holm
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.trials import trial_for

QUICK = {"deformable": False, "correct_bias": False, "trees": 4, "passes": 1, "samples": 4000, "dose_spacing_mm": 4.0}
QUICK |= {"proton_engine": "pencil-beam", "start": "coordinates"}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for name, seed in (("Adams", 1), ("Baker", 2)):
        patient = generate_pelvis(seed, 5.0)
        write_image(patient.mr, folder / name / "mr.mha")
        write_image(patient.ct, folder / name / "ct.mha")
    shutil.copytree(folder / "Adams", folder / "Copy")
    shutil.copytree(folder / "Adams", folder / "Damaged")
    (folder / "Damaged" / "ct.mha").write_bytes(b"not an image")
    return folder


@pytest.fixture(scope="module")
def finished(cohort, tmp_path_factory):
    """A whole run on a scheduler and two workers, each a process of its own. One worker is killed at its job."""
    folder = tmp_path_factory.mktemp("validation")
    contact, quiet = folder / "scheduler.json", {"stderr": subprocess.DEVNULL}
    shared = [
        "--scheduler-file",
        contact,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", *shared, "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "distributed.cli.dask_scheduler", *shared, "--port", "0"], **quiet)
    ]
    processes += [subprocess.Popen(worker, **quiet) for _ in range(2)]

    def kill_a_busy_worker():
        while processes[0].poll() is None and not list(folder.glob("work/made/*/*.npz")):
            time.sleep(0.05)
        processes[1].kill()

    try:
        from distributed import Client

        with Client(scheduler_file=str(contact), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            values = QUICK | {"methods": ("forest", "bulk"), "work": str(folder / "work")}
            settings = ValidationSettings.from_values(values | {"scheduler": client.scheduler.address})
        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        validation = validate(cohort, settings, folder / "out")
        assert processes[1].wait(10) != 0
    finally:
        for process in processes:
            process.kill()
    return validation, folder, values


@pytest.fixture
def ran(monkeypatch):
    """The names of the jobs, which run in this process."""
    names = []

    def here(jobs, *_):
        for key, job in jobs.items():
            names.append(job.func.__name__)
            try:
                yield key, job()
            except InputError as error:
                yield key, error

    monkeypatch.setattr(work, "on_cluster", here)
    return names


def test_every_method_is_scored_on_every_good_patient_despite_a_killed_worker(finished):
    methods = finished[0].summary()["methods"]
    assert list(methods)[-1] == "water" and {"forest", "bulk"} < set(methods)
    for found in methods.values():
        assert list(found["cases"]) == ["Patient 1", "Patient 2"]
        assert all("proton_gamma_percent" in figures for figures in found["cases"].values())


def test_the_error_of_water_is_the_size_of_the_ct_numbers_and_its_protons_go_astray_in_bone(finished):
    patient, found = generate_pelvis(1, 5.0), finished[0].cases["water"]["Patient 1"]
    hu = images.hu_of(patient.ct)[images.mask_of(patient.structures.named("Body").mask)]
    assert found["mae_hu"] == pytest.approx(np.abs(hu).mean(), rel=0.2)
    assert found["proton_bone_percent"] > 50 and found["proton_r80_mm"] > 1


def test_a_damaged_and_a_repeated_patient_are_reported_without_their_names(finished):
    validation, folder, _ = finished
    damaged, repeated = validation.problems
    assert "Patient 4 was left out" in damaged.statement and "ct.mha" in damaged.message
    assert repeated.statement == "Patient 3 was left out: it has the same image as Patient 1."
    for name in ("report.html", "results.json", "methods.csv", "cases.csv"):
        text = (folder / "out" / name).read_text(encoding="utf-8")
        assert not any(word in text for word in ("Adams", "Damaged", str(folder), "127.0.0.1"))
    assert "simulated" in (folder / "out" / "report.html").read_text(encoding="utf-8")


def test_a_second_run_repeats_only_what_is_missing(finished, cohort, doseready, tmp_path, ran):
    validation, folder, values = finished
    next((folder / "work" / "scores").iterdir()).unlink()
    options = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items() if value is not False]
    options += ["--no-deformable", "--no-correct-bias", "--work", values["work"], "--name-patients", "--json"]
    again = doseready("validate", cohort, "--method", "forest,bulk", "--out", tmp_path / "again", *options).json
    assert ran == ["make_reference", "score_patient"]  # The damaged patient is tried anew.
    assert again["methods"]["forest"]["cases"]["Adams"] == pytest.approx(validation.cases["forest"]["Patient 1"])
    assert again["methods"]["forest"]["mae_hu"] == pytest.approx(validation.summary()["methods"]["forest"]["mae_hu"])


def test_a_patients_own_plan_is_moved_with_the_patient(finished, tmp_path):
    import SimpleITK as sitk

    settings = ValidationSettings.from_values(QUICK)
    own = shutil.copytree(next((finished[1] / "work" / "pairs").iterdir()), tmp_path / "own")
    ours = trial_for(Reference(None, own, None, None), "proton", settings)
    plan = write_plan(ours.plan, tmp_path / "plan.dcm")
    moved = sitk.ReadImage(own / "aligned.mha")
    moved.SetOrigin(np.add(moved.GetOrigin(), (30, -20, 10)).tolist())
    sitk.WriteImage(moved, own / "aligned.mha")
    sitk.WriteTransform(sitk.TranslationTransform(3, (-30, 20, -10)), own / "transform.h5")
    theirs = trial_for(Reference(None, own, None, plan), "proton", settings)
    doses_gy = [images.values_of(trial.reference.dose) for trial in (ours, theirs)]
    np.testing.assert_allclose(*doses_gy, atol=0.3)
    same = theirs.figures(images.hu_of(theirs.ct))
    assert (same["proton_gamma_percent"], same["proton_r80_mm"]) == pytest.approx((100, 0), abs=1e-3)


@given(st.integers(2, 20), st.none() | st.integers(2, 30), st.sampled_from(["forest", "unet"]))
def test_each_patient_is_tested_once_by_a_model_that_never_saw_it(count, folds, method):
    patients = [Reference(Case(str(n), (), Path()), Path(str(n)), None, None) for n in range(count)]
    found = folds_of(method, patients, ValidationSettings(folds=folds), Path("work"))
    assert sorted(int(one.case.name) for fold in found for one in fold.tested) == list(range(count))
    assert all(set(fold.training) == set(patients) - set(fold.tested) for fold in found)
    assert len({fold.folder for fold in found}) == len(found) == min(folds or (4 if method == "unet" else 99), count)


def test_scans_of_one_patient_share_a_fold():
    scans = [Reference(Case(name, (), Path()), Path(str(n)), None, None) for n, name in enumerate("aabcb")]
    found = folds_of("forest", scans, ValidationSettings(), Path("work"))
    assert ["".join(one.case.name for one in fold.tested) for fold in found] == ["aa", "bb", "c"]
    assert ["".join(one.case.name for one in fold.training) for fold in found] == ["bcb", "aac", "aabb"]


def test_a_patient_that_the_first_weights_learned_from_is_not_scored(cohort, tmp_path, ran):
    values = {"deformable": False, "correct_bias": False, "start": "coordinates", "steps": 1, "batch": 2}
    model = train([case_of(patients_in(cohort)[1])], TrainingSettings.from_values(values))
    save_model(model, tmp_path / "first")
    values |= {"start_from": str(tmp_path / "first"), "radiations": ("none",)}
    with pytest.raises(InputError, match="Patient 2 was left out: the model that training starts from"):
        validate(cohort, ValidationSettings.from_values(values), tmp_path / "out")


def test_unknown_contrasts_of_other_names_are_not_taken_for_the_same(cohort, tmp_path, ran):
    for patient, second in (("Adams", "mr_pd.mha"), ("Baker", "mr_stir.mha")):
        folder = shutil.copytree(cohort / patient, tmp_path / "cohort" / patient)
        shutil.copy(folder / "mr.mha", folder / second)
    settings = ValidationSettings.from_values(QUICK | {"methods": ("forest",)})
    with pytest.raises(InputError, match="Patient 2 was left out: its contrasts"):
        validate(tmp_path / "cohort", settings, tmp_path / "out")


def test_only_a_runs_own_passing_work_is_deleted(tmp_path):
    folder = tmp_path / "out.work"
    ours, theirs = folder / "pairs" / work.name_for("a") / "record.json", folder / "pairs" / "notes.json"
    with work.work_folder("", tmp_path / "out"):
        work.keep({}, ours)
    assert not folder.exists()
    with work.work_folder("", tmp_path / "out"):
        work.keep({}, ours)
        work.keep({}, theirs)
    assert list(theirs.parent.iterdir()) == [theirs]
    for named in (str(folder), ""):
        with work.work_folder(named, tmp_path / "out"):
            work.keep({}, ours)
    assert ours.exists()


def test_a_method_that_missed_a_patient_cannot_rank_first():
    errors_hu = {"water": (90, 100), "bulk": (40, 60), "forest": (30,)}
    cases = {m: {f"P{n}": {"mae_hu": hu} for n, hu in enumerate(found)} for m, found in errors_hu.items()}
    results = Validation(cases, dict.fromkeys(cases), {}, (), (), {}).summary()
    assert list(results["methods"]) == ["bulk", "water", "forest"]
    assert results["methods"]["forest"]["against_best"]["difference_hu"] == -10
    json.dumps(results, allow_nan=False)


def test_holms_correction_multiplies_the_smallest_p_most_and_keeps_their_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_a_second_run_with_the_same_output_is_refused_and_takes_nothing_from_the_first(tmp_path):
    with pytest.raises(KeyboardInterrupt), work.work_folder("", tmp_path / "out") as folder:
        work.keep({}, result := folder / "scores" / work.name_for("a"))
        with pytest.raises(InputError, match="Another validation"), work.work_folder("", tmp_path / "out"):
            pass
        raise KeyboardInterrupt
    with work.work_folder("", tmp_path / "out"):
        assert result.exists()
    assert not folder.exists()
