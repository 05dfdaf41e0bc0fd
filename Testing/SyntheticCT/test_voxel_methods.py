import dataclasses
import functools

import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import multivariate_normal

from DoseReadyLib import images
from DoseReadyLib.contrasts import DUAL_UTE
from DoseReadyLib.errors import InputError
from DoseReadyLib.phantoms import generate
from DoseReadyLib.structures import Structure, StructureSet
from SyntheticCTLib import voxelwise
from SyntheticCTLib.methods import threshold
from SyntheticCTLib.methods.protocol import Fitted, method_named
from SyntheticCTLib.mixtures import Mixture, estimated_hu
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.sinograms import ray_statistics
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.tissues import lungs
from SyntheticCTLib.training import fit_model
from Testing.SyntheticCT._truth import mae_hu

TRAINED = ("fuzzy", "bayes", "discriminant", "gmr", "dual", "sinogram", "forest")
SMALL = {"clusters": 48, "components": 2, "trees": 8, "passes": 2, "samples": 8000}


@functools.cache
def pair_of(site, seed, names):
    patient = generate(site, seed, names, 4.0)
    mr = prepare(list(patient.mrs.values()), PreparationSettings(), names=names)
    return TrainingPair(mr, images.hu_of(patient.ct), mr.body)


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(voxelwise, "SAMPLES", 8000)


@pytest.mark.parametrize(("site", "names"), [("pelvis", ("t1",)), ("head", DUAL_UTE)])
@pytest.mark.parametrize("method", TRAINED)
def test_a_saved_model_beats_water_on_a_new_patient_and_knows_where_it_errs(method, site, names, tmp_path):
    pairs = [pair_of(site, seed, names) for seed in (1, 2)]
    save_model(fit_model(pairs, TrainingSettings.from_values(SMALL | {"method": method})), tmp_path / "model")
    model, new = load_model(tmp_path / "model"), pair_of(site, 0, names)
    prediction = method_named(method).predict(new.mr, model.fitted)
    errors, expected = np.abs(prediction.hu - new.hu)[new.mask], prediction.uncertainty_hu[new.mask]
    assert errors.mean() < 0.6 * np.abs(new.hu[new.mask]).mean()
    doubtful = expected > np.percentile(expected, 80)
    assert errors[doubtful].mean() > 2 * errors[~doubtful].mean()
    for name, array in model.fitted.arrays.items():
        if array.dtype.kind == "f":
            cut = dataclasses.replace(model.fitted, arrays=model.fitted.arrays | {name: array[:-1]})
            save_model(dataclasses.replace(model, fitted=cut), tmp_path / "cut", overwrite=True)
            with pytest.raises(InputError, match="damaged"):
                load_model(tmp_path / "cut")


def test_the_ute_rules_tell_bone_from_sinus_air():
    head = generate("head", 0, DUAL_UTE, 2.5)
    ct = synthesize(list(head.mrs.values()), SynthesisSettings("threshold", DUAL_UTE)).ct
    hu, true_hu, body = images.hu_of(ct), images.hu_of(head.ct), images.mask_of(head.structures.named("Body").mask)
    sinus_air = ndimage.binary_erosion(body, iterations=3) & (true_hu < -900)
    teeth = ndimage.binary_dilation(true_hu > 1700)
    bone = (true_hu > 900) & ~teeth
    late_echo = images.values_of(head.mrs["ute2"])
    assert np.median(late_echo[bone]) < 0.4 * np.median(late_echo[body]), "an ordinary MR would show both dark"
    assert (hu[sinus_air] < -700).mean() > 0.95
    assert (hu[bone] > 400).mean() > 0.95
    assert mae_hu(head, ct) < 0.4 * np.abs(true_hu[body]).mean()


@pytest.mark.parametrize(
    ("method", "names"), [("threshold", ("water", "fat")), ("threshold", DUAL_UTE), ("bulk", ("t1",))]
)
def test_lung_and_fat_are_found_without_training(method, names):
    thorax = generate("thorax", 0, names, 5.0)
    ct = synthesize(list(thorax.mrs.values()), SynthesisSettings(method, names)).ct
    hu, true_hu, body = images.hu_of(ct), images.hu_of(thorax.ct), images.mask_of(thorax.structures.named("Body").mask)
    lung, fat = body & (np.abs(true_hu + 780) < 120), body & (np.abs(true_hu + 100) < 15)
    assert np.median(hu[lung]) == pytest.approx(np.median(true_hu[lung]), abs=100)
    assert np.median(hu[fat]) == pytest.approx(-100, abs=20)
    assert mae_hu(thorax, ct) < 0.5 * np.abs(true_hu[body]).mean()


def test_the_ute_rules_find_lung_whatever_level_the_preparation_took_for_muscle():
    pair = pair_of("thorax", 0, ("fat", "water", *DUAL_UTE))
    fat, water, first, second = pair.mr.contrasts
    lung = pair.mask & (np.abs(pair.hu + 780) < 120)
    for scale in (1, 15):
        mr = dataclasses.replace(pair.mr, contrasts=(fat, water, scale * first, scale * second))
        hu = threshold.predict(mr, Fitted()).hu
        assert np.median(hu[lung]) == pytest.approx(np.median(pair.hu[lung]), abs=100)


@pytest.mark.parametrize("names", [("t1",), DUAL_UTE])
def test_a_skull_and_its_sinuses_are_not_taken_for_lung(names):
    assert not any(lungs(pair_of("head", seed, names).mr).any() for seed in (0, 1))


def test_threshold_says_which_contrasts_it_needs(patient):
    with pytest.raises(InputError, match=r"fat and water.*ute1 and ute2.*but has t1"):
        synthesize([patient.mr], SynthesisSettings("threshold", ("t1",)))


def test_mixture_posteriors_follow_bayes_rule():
    random = np.random.default_rng(0)
    factors, values = random.normal(size=(3, 4, 6)), random.normal(size=(20, 4))
    mixture = Mixture(np.log([0.2, 0.3, 0.5]), random.normal(size=(3, 4)), factors @ factors.transpose(0, 2, 1))
    joint = np.array([np.exp(w) * multivariate_normal(m, c).pdf(values) for w, m, c in zip(*mixture, strict=True)])
    assert mixture.posteriors(values) == pytest.approx(joint / joint.sum(axis=0), abs=1e-4)


def test_a_small_chance_of_bone_raises_the_uncertainty_but_not_the_ct_number():
    hu, error_hu = estimated_hu(np.array([[0.1, 0.5], [0.9, 0.5]]), np.array([1040.0, 40.0]), np.zeros(2))
    assert hu == pytest.approx([40, 540], abs=0.01)
    assert error_hu == pytest.approx([100, 500], abs=0.01)


def test_every_ray_through_marrow_meets_the_cortex_but_not_every_ray_beside_it():
    radius_mm = np.hypot(*(np.indices((80, 80)) - 30))[None]
    ring = (radius_mm > 4) & (radius_mm <= 8)
    least_mm = np.sinh(ray_statistics(ring.astype(float), np.ones_like(ring), np.ones(3))[0])
    assert least_mm[0, 30, 30] == pytest.approx(8, abs=1)
    assert least_mm[radius_mm > 12].max() < 0.5


def boxes(patient, **slices):
    """Cubes about the image's centre, by their half-widths in voxels."""
    shape = patient.mr.GetSize()[::-1]
    distance = np.abs(np.indices(shape).T - np.array(shape) // 2).T.max(axis=0)
    masks = {name: distance < half_width for name, half_width in slices.items()}
    return masks, StructureSet(tuple(Structure(n, mask=images.image_like(m, patient.mr)) for n, m in masks.items()))


def test_segments_get_their_tissues_by_name_or_as_assigned_and_the_smaller_wins(patient):
    masks, structures = boxes(patient, Implant=1, Pocket=2, Femur_L=4, Lung_R=6, Rib=7, PTV=8)
    settings = SynthesisSettings(tissues="pocket = Cortical bone\r\nImplant=3000 HU; Rib=none")
    hu = images.hu_of(synthesize([patient.mr], settings, structures=structures).ct)
    # Schneider et al. (2000) give 1524 HU for cortical bone and -741 for inflated lung; a whole femur is 1.33 g/cm³.
    assert hu[masks["Implant"]] == pytest.approx(3000)
    assert hu[masks["Pocket"] & ~masks["Implant"]] == pytest.approx(1524, abs=50)
    assert hu[masks["Femur_L"] & ~masks["Pocket"]] == pytest.approx((1.33 - 1.017) / 0.592e-3, abs=30)
    assert hu[masks["Lung_R"] & ~masks["Femur_L"]] == pytest.approx(-741, abs=5)
    plain = images.hu_of(synthesize([patient.mr], SynthesisSettings()).ct)
    assert np.array_equal(hu[~masks["Lung_R"]], plain[~masks["Lung_R"]])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "tells a tissue"),
        ({"tissues": "Hip=bone"}, 'no structure "Hip"'),
        ({"tissues": "PTV=granite"}, "one of: air"),
        ({"tissues": "PTV=1.85"}, "whole CT number"),
        ({"tissues": "Empty=air"}, "holds no voxel"),
        ({"tissues": "PTV=air", "method": "water"}, "Only the bulk"),
    ],
)
def test_an_unclear_assignment_of_segments_is_refused(patient, settings, cause):
    quick = SynthesisSettings.from_values(settings | {"correct_bias": False})
    with pytest.raises(InputError, match=cause):
        synthesize([patient.mr], quick, structures=boxes(patient, PTV=3, Empty=0)[1])
