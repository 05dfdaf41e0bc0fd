from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.phantoms import generate
from SyntheticCTLib.atlases.selection import matches_for
from SyntheticCTLib.atlases.store import Atlas, atlases_in, channels_of, covering
from SyntheticCTLib.atlases.volumes import Volume, Warp
from SyntheticCTLib.methods.protocol import Fitted, method_named
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings, TrainingSettings
from SyntheticCTLib.training import fit_model


def pair_of(seed, contrasts=("t1", "t2")):
    patient = generate("head", seed, contrasts, (4, 4, 4))
    mr = prepare(list(patient.mrs.values()), PreparationSettings(correct_bias=False), names=contrasts)
    return TrainingPair(mr, images.hu_of(images.resample(patient.ct, mr.grid, images.AIR_HU)), mr.body)


@pytest.fixture(scope="module")
def pairs():
    return [pair_of(seed) for seed in range(4)]


def trained(pairs, **values):
    return fit_model(pairs, TrainingSettings.from_values({"atlases_fused": 4} | values))


@pytest.mark.parametrize(
    "values",
    [{"method": "atlas"}, {"method": "patch"}, {"method": "patch", "patch_alignment": "affine"}, {"method": "hybrid"}],
    ids=lambda values: "-".join(values.values()),
)
def test_a_saved_model_halves_the_error_of_water_in_a_new_head_and_knows_where_it_errs(pairs, values, tmp_path):
    save_model(trained(pairs[:3], **values), tmp_path / "model")
    new = pairs[3]
    predicted = method_named(values["method"]).predict(new.mr, load_model(tmp_path / "model").fitted)
    errors, expected = np.abs(predicted.hu - new.hu)[new.mask], predicted.uncertainty_hu[new.mask]
    assert errors.mean() < 0.5 * np.abs(new.hu[new.mask]).mean()
    doubtful = expected > np.percentile(expected, 75)
    assert errors[doubtful].mean() > 3 * errors[~doubtful].mean()
    assert any("patients' images" in note for note in predicted.notes)


def test_a_mirrored_and_cropped_patient_is_found_in_their_own_atlas(pairs):
    atlases = atlases_in(trained(pairs[:3], method="atlas").fitted)
    own = atlases[1]
    patient = Volume(np.ascontiguousarray(own.mr.values[:, 12:, 4:, ::-1]), own.mr.spacing_mm)
    (match,) = matches_for(patient, atlases, 1, deformable=True)
    assert match.atlas is own
    assert np.linalg.det(match.warp.affine) < 0
    indices = np.indices(own.mr.shape).astype(np.float32)
    found = match.warp.pulled(Volume(indices, own.mr.spacing_mm), patient.shape, patient.spacing_mm)
    # Moves are searched in whole voxels.
    assert np.linalg.norm(found - indices[:, 12:, 4:, ::-1], axis=0)[patient.values[0] > 128].mean() < 0.5


def test_registration_recovers_a_bend_of_a_centimetre_to_half_a_voxel(pairs):
    mr = channels_of(pairs[0].mr)
    indices = np.indices(mr.shape).astype(np.float32)
    bent = indices.copy()
    bent[1] += 2.5 * np.sin(np.pi * indices[0] / mr.shape[0])
    patient = Volume(np.array([ndimage.map_coordinates(c, bent, order=1) for c in mr.values]), mr.spacing_mm)
    (match,) = matches_for(patient, [Atlas(mr, mr)], 1, deformable=True)
    found = match.warp.pulled(Volume(indices, mr.spacing_mm), mr.shape, mr.spacing_mm)
    assert np.abs(found[1] - bent[1])[patient.values[0] > 128].mean() < 0.5


def test_warping_interpolates_as_scipy_does():
    values, spacing = np.random.default_rng(0).random((1, 5, 6, 7), np.float32), np.array([3.0, 1.0, 2.0])
    affine = np.eye(4)
    affine[:3, 3] = 1.2, -0.4, 2.5
    expected = ndimage.shift(values[0], -affine[:3, 3] / spacing, order=1, mode="nearest")
    assert Warp(affine).pulled(Volume(values, spacing), (5, 6, 7), spacing)[0] == pytest.approx(expected, abs=1e-5)


def test_an_atlas_that_fits_where_the_best_does_not_is_chosen_before_its_twin():
    assert covering(np.array([[0, 0, 5], [0, 0, 6], [4, 4, 0.0]]), 2) == [0, 2]


def test_a_model_keeps_no_more_patients_than_its_cap(pairs):
    assert len(atlases_in(trained(pairs, method="atlas", atlases_kept=2).fitted)) == 2


def test_a_ct_that_ends_early_lends_no_air_to_the_body(pairs):
    whole = pairs[0]
    mask = whole.mask & (np.arange(whole.mask.shape[2]) < 0.6 * whole.mask.shape[2])
    cut = TrainingPair(whole.mr, np.where(whole.mask & ~mask, -1023, whole.hu), mask)
    (atlas,) = atlases_in(trained([cut], method="atlas").fitted)
    in_body = atlas.ct.values[0][atlas.mr.values[0] > 128]
    assert (in_body < -900).mean() < (whole.hu[whole.mask] < -900).mean() + 0.01


def test_a_model_whose_ct_and_mr_differ_in_size_is_refused(pairs, tmp_path):
    model = trained(pairs[:1], method="atlas")
    arrays = model.fitted.arrays | {"atlas0.hu": model.fitted.arrays["atlas0.hu"][:, 1:]}
    save_model(replace(model, fitted=Fitted(arrays, model.fitted.details)), tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model")
