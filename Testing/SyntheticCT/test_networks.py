"""The network methods, their training loop and their tiles."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from DoseReadyLib import images, progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.networks import training
from DoseReadyLib.networks.runtime import torch_device
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from SyntheticCTLib.methods import unet
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.model_header import method_of
from SyntheticCTLib.networks import batches
from SyntheticCTLib.networks.tiles import run_tiled
from SyntheticCTLib.networks.volumes import training_volumes
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import checkpoints_beside, fit_model
from Testing.SyntheticCT.test_cohort import touch

CPU = torch.device("cpu")


def pair_of(patient):
    mr = prepare([patient.mr], PreparationSettings(correct_bias=False))
    return TrainingPair(mr, images.hu_of(patient.ct), mr.body)


@pytest.fixture(scope="module")
def pairs():
    return [pair_of(generate_pelvis(1, 4.0))]


@pytest.fixture(autouse=True)
def small_patches(monkeypatch):
    monkeypatch.setattr(unet, "PATCH_VOXELS", 32)
    monkeypatch.setattr("SyntheticCTLib.methods.tissue_unet.PATCH_VOXELS", 32)
    monkeypatch.setattr("SyntheticCTLib.methods.cyclegan.PATCH_VOXELS", 24)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def trained(pairs, method="unet", **values):
    return fit_model(pairs, TrainingSettings.from_values({"method": method, "network_device": "cpu"} | values))


@pytest.mark.parametrize(("method", "steps"), [("unet", 60), ("tissue-unet", 40), ("cyclegan", 50)])
def test_a_stored_network_beats_water_on_a_new_patient(method, steps, pairs, patient, tmp_path):
    save_model(trained(pairs, method, steps=steps, batch=4), tmp_path / "model")
    assert method_of(tmp_path / "model") == method
    made = synthesize([patient.mr], SynthesisSettings(), load_model(tmp_path / "model"))
    hu, truth, body = images.hu_of(made.ct), images.hu_of(patient.ct), images.mask_of(made.body)
    assert np.abs(hu - truth)[body].mean() < 0.9 * np.abs(truth[body]).mean()
    assert method != "tissue-unet" or len(np.unique(hu)) <= 5


@pytest.mark.parametrize("adversary", ["gan", "none"])
def test_the_plain_gan_and_cnn_are_settings_of_the_cycle_gan(adversary, pairs):
    plain, cycle = (trained(pairs, "cyclegan", steps=3, batch=2, adversary=a).fitted for a in (adversary, "cycle"))
    assert plain.arrays.keys() == cycle.arrays.keys()
    assert not np.array_equal(plain.arrays["0.last.weight"], cycle.arrays["0.last.weight"])


def test_an_interrupted_training_resumes_to_the_same_weights(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    values = {"steps": 6, "batch": 2, "checkpoints": str(tmp_path)}

    def cancel(fraction, label):
        if fraction > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(cancel):
        trained(pairs, **values)
    drawn = []
    monkeypatch.setattr(unet, "draw_batch", lambda *given: drawn.append(1) or batches.draw_batch(*given))
    resumed = trained(pairs, **values)
    assert len(drawn) == 3
    whole = trained(pairs, steps=6, batch=2)
    for name, weights in whole.fitted.arrays.items():
        np.testing.assert_array_equal(resumed.fitted.arrays[name], weights)
    assert str(tmp_path) not in json.dumps(resumed.summary())


def test_a_checkpoint_of_other_patients_is_not_resumed(pairs, patient, tmp_path):
    for cohort in (pairs, [pair_of(patient)]):
        trained(cohort, steps=1, batch=2, checkpoints=str(tmp_path))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_time_budget_ends_the_training_of_every_member(pairs):
    assert len(trained(pairs, minutes=0.002, batch=2, members=2).fitted.details["steps"]) == 2


def test_transfer_learning_starts_from_the_earlier_weights(pairs, tmp_path):
    first = trained(pairs, steps=1, batch=2, seed=5)
    save_model(first, tmp_path / "first")
    second = trained(pairs, steps=1, batch=2, start_from=str(tmp_path / "first"))
    np.testing.assert_allclose(*(model.fitted.arrays["0.stem.0.weight"] for model in (first, second)), atol=2e-3)
    with pytest.raises(InputError, match="same method"):
        trained(pairs, "cyclegan", steps=1, start_from=str(tmp_path / "first"))


def test_a_checkpoint_is_not_resumed_once_the_first_model_has_changed(pairs, tmp_path):
    for seed in (5, 6):
        first = trained(pairs, steps=1, batch=2, seed=seed)
        save_model(first, tmp_path / "first", overwrite=True)
        second = trained(pairs, steps=1, batch=2, start_from=str(tmp_path / "first"), checkpoints=str(tmp_path))
    np.testing.assert_allclose(*(model.fitted.arrays["0.stem.0.weight"] for model in (first, second)), atol=2e-3)


def test_training_removes_only_its_own_checkpoints(pairs, tmp_path):
    (folder := tmp_path / "model.checkpoints").mkdir()
    (folder / "best.safetensors").touch()
    with checkpoints_beside(tmp_path / "model", TrainingSettings.from_values({"steps": 1, "batch": 2})) as resumable:
        fit_model(pairs, resumable)
        assert len(list(folder.iterdir())) == 2
    assert [path.name for path in folder.iterdir()] == ["best.safetensors"]


@pytest.mark.parametrize(("out", "cause"), [("first", "replace the input"), ("empty", "is a folder")])
def test_a_model_replaces_neither_the_one_it_starts_from_nor_a_folder(doseready, tmp_path, out, cause):
    touch(tmp_path, "cohort/a/mr.mha", "cohort/a/ct.mha", "first")
    (tmp_path / "empty").mkdir()
    options = ["--start-from", tmp_path / "first", "--out", tmp_path / out, "--overwrite"]
    assert cause in doseready("train", tmp_path / "cohort", *options).refusal


def test_a_network_with_a_weight_that_is_no_number_is_refused(pairs, tmp_path):
    model = trained(pairs, steps=1, batch=2)
    model.fitted.arrays["0.head.bias"][0] = np.nan
    save_model(model, tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model")


def test_two_processes_under_torchrun_write_one_model(patient, tmp_path):
    for name, image in (("mr", patient.mr), ("ct", patient.ct)):
        write_image(image, tmp_path / "cohort" / "one" / f"{name}.mha")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "doseready"]
    job = ["train", tmp_path / "cohort", "--method=unet", "--minutes=0.02", "--batch=2", "--no-deformable", "--json"]
    done = subprocess.run([*launch, *job, "--out", tmp_path / "model"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["details"] == load_model(tmp_path / "model").fitted.details
    assert load_model(tmp_path / "model").fitted.details["processes"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cohort", "model"]


def test_warping_a_patch_moves_its_mr_and_ct_together(pairs, monkeypatch):
    monkeypatch.setattr(batches, "_shade", lambda *_: None)
    (pair,) = pairs
    with training_volumes([TrainingPair(pair.mr, 100 * pair.mr.contrasts[0], pair.mask)]) as volumes:
        batch = batches.draw_batch(volumes, 20, (-1, 0, 1), 48, np.random.default_rng(0), CPU)
    assert batch.known.mean() > 0.2
    np.testing.assert_allclose(batch.inputs[:, :1], 10 * batch.ct, atol=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 40)] * 3), st.tuples(*[st.integers(5, 20)] * 3), st.tuples(*[st.integers(0, 4)] * 3))
def test_tiles_of_any_size_put_every_voxel_back_in_its_place(shape, tile, overlap):
    volume = np.random.default_rng(0).random((2, *shape), np.float32)
    found = run_tiled(lambda part: part[:, 1:-1], volume, np.ones(shape, bool), tile, overlap, CPU, context_slices=1)
    np.testing.assert_allclose(found, volume, atol=1e-5)


@pytest.mark.skipif(torch.cuda.is_available(), reason="This computer has a GPU.")
def test_a_missing_gpu_is_refused_when_asked_for_and_passed_over_otherwise():
    assert torch_device("auto") == CPU
    with pytest.raises(InputError, match="CUDA device cannot be used"):
        torch_device("cuda")
