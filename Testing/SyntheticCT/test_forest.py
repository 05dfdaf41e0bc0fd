import dataclasses
import json

import numpy as np
import pytest
import safetensors.numpy
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import fit_model
from SyntheticCTLib.trees import Trees
from Testing.SyntheticCT._truth import mae_hu

SMALL = TrainingSettings.from_values({"method": "forest", "trees": 8, "passes": 2, "samples": 20_000})


def true_pair(seed, contrasts=lambda patient: [patient.mr]):
    patient = generate_pelvis(seed, 4.0)
    mr = prepare(contrasts(patient), PreparationSettings())
    return TrainingPair(mr, images.hu_of(patient.ct), mr.body)


@pytest.fixture(scope="module")
def pairs():
    return [true_pair(seed) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def model(pairs):
    return fit_model(pairs, SMALL)


def made(mrs, model):
    return synthesize(mrs, SynthesisSettings(), model).ct


@given(st.integers(0, 1000), st.integers(1, 200))
def test_stored_trees_predict_what_scikit_learn_does(seed, samples):
    random = np.random.default_rng(seed)
    values, targets = random.normal(size=(samples, 5)).astype(np.float32), random.normal(0, 500, (samples, 3))
    forest = ExtraTreesRegressor(4, min_samples_leaf=2, random_state=seed).fit(values, targets)
    trees, unseen = Trees.from_estimators(forest.estimators_), random.normal(size=(50, 5)).astype(np.float32)
    assert trees.is_sound(5, 3)
    assert trees.mean_output(unseen) == pytest.approx(forest.predict(unseen), abs=0.51)
    middle_two = np.sort([tree.predict(unseen)[:, 1] for tree in forest.estimators_], axis=0)[1:3]
    assert trees.mean_output(unseen, trim=0.25)[:, 1] == pytest.approx(middle_two.mean(axis=0), abs=0.51)


def test_the_forest_beats_bulk_on_a_patient_that_it_has_not_seen(patient, model):
    assert mae_hu(patient, made([patient.mr], model)) < 0.6 * mae_hu(patient, made([patient.mr], None))


def test_a_model_works_on_voxels_of_another_size(model):
    finer = generate_pelvis(0, (3.0, 3.0, 6.0))
    ct = made([finer.mr], model)
    assert images.same_grid(ct, finer.mr)
    assert mae_hu(finer, ct) < 0.8 * mae_hu(finer, made([finer.mr], None))


def test_a_second_contrast_that_shows_bone_is_used(patient, model):
    def with_bone_signal(patient):
        return [patient.mr, sitk.Cast(patient.ct, sitk.sitkFloat32) + 1000]

    dual = fit_model([true_pair(1, with_bone_signal)], SMALL)
    assert mae_hu(patient, made(with_bone_signal(patient), dual)) < mae_hu(patient, made([patient.mr], model))
    with pytest.raises(InputError, match="takes 2 MR"):
        made([patient.mr], dual)


def test_the_same_seed_gives_the_same_model_and_its_file_the_same_ct(patient, pairs, model, tmp_path):
    save_model(fit_model(pairs, SMALL), tmp_path / "again.doseready")
    again = made([patient.mr], load_model(tmp_path / "again.doseready"))
    assert (images.values_of(again) == images.values_of(made([patient.mr], model))).all()


@pytest.mark.parametrize(
    ("name", "value"), [("pass0.links", 0), ("pass1.links", 10**8), ("pass0.feature", 999), ("features", 99)]
)
def test_a_model_that_would_loop_or_read_out_of_bounds_is_refused(model, tmp_path, name, value):
    arrays = model.fitted.arrays | {name: np.full_like(model.fitted.arrays[name], value)}
    save_model(dataclasses.replace(model, fitted=dataclasses.replace(model.fitted, arrays=arrays)), tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")


def test_truncated_foreign_and_newer_model_files_are_refused(model, tmp_path):
    path = tmp_path / "model"
    save_model(model, path)
    newer = {"doseready": json.dumps({"format_version": 99, "method": "forest"})}
    for content, cause in [
        (path.read_bytes()[:-100], "cut short"),
        (b"", "not a DoseReady model"),
        (safetensors.numpy.save({"weights": np.ones(3)}), "not a DoseReady model"),
        (safetensors.numpy.save({}, newer), "newer DoseReady"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            load_model(path)
