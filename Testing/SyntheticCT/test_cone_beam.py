"""Cone-beam scans are simulated: a generated CT with cupping, noise and a cylindrical field of view."""

from dataclasses import replace

import numpy as np
import pytest

from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.no_data import no_data
from DoseReadyLib.phantoms import generate
from DoseReadyLib.provenance import provenance_of, with_provenance
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.cone_beam import beyond_field_of_view
from SyntheticCTLib.model import save_model
from SyntheticCTLib.settings import SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import train
from SyntheticCTLib.validation.folds import folds_of, run_fold
from SyntheticCTLib.validation.references import Reference, make_reference
from SyntheticCTLib.validation.settings import ValidationSettings

SPACING_MM, RADIUS_MM = (5, 5, 8), 140
SMALL = {"trees": 4, "passes": 1, "samples": 12_000, "deformable": False}


def radii_mm(ct):
    y, x = np.ix_(*((np.arange(size) - (size - 1) / 2) * SPACING_MM[0] for size in ct.GetSize()[1::-1]))
    return np.broadcast_to(np.hypot(y, x), ct.GetSize()[::-1])


def cone_beam(ct, padding_hu=-1000):
    radii, noise = radii_mm(ct), np.random.default_rng(0).normal(0, 12, ct.GetSize()[::-1])
    hu = (images.hu_of(ct) + 1000) * (0.72 + 0.2 * (radii / RADIUS_MM) ** 2) - 1000 + noise
    scan = np.where(radii < RADIUS_MM, np.maximum(hu, -1000), padding_hu).astype(np.int16)
    return with_provenance(images.image_like(scan, ct), provenance_of(ct))


@pytest.fixture(scope="module")
def unseen():
    return generate("pelvis", 0, spacing_mm=SPACING_MM)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for seed in (1, 2):
        patient = generate("pelvis", seed, spacing_mm=SPACING_MM)
        write_image(cone_beam(patient.ct), folder / str(seed) / "cbct.nii.gz")
        write_image(patient.planning_ct, folder / str(seed) / "ct.nii.gz")
    return folder


@pytest.fixture(scope="module")
def model(cohort):
    return train(read_cohort(cohort), TrainingSettings.from_values(SMALL | {"method": "forest"}))


@pytest.mark.parametrize("padding_hu", [-1000, -3024, 0])
def test_all_beyond_the_cylinder_is_no_data_whatever_it_is_padded_with(unseen, padding_hu):
    beyond, radii = beyond_field_of_view(cone_beam(unseen.ct, padding_hu)), radii_mm(unseen.ct)
    assert beyond[radii >= RADIUS_MM].all() and not beyond[radii < RADIUS_MM - 12].any()


def test_a_scan_that_was_masked_to_the_body_is_still_cut_by_its_cylinder(unseen):
    radii, body = radii_mm(unseen.ct), images.mask_of(unseen.structures.named("Body").mask)
    hu = np.where(body & (radii < RADIUS_MM), images.hu_of(unseen.ct), -1000)
    assert beyond_field_of_view(images.image_like(hu, unseen.ct))[body & (radii >= RADIUS_MM)].all()


def test_clean_air_round_a_whole_body_is_data(unseen):
    hu = np.where(images.mask_of(unseen.structures.named("Body").mask), images.hu_of(unseen.ct), -1000)
    assert not beyond_field_of_view(images.image_like(hu, unseen.ct)).any()


def test_a_model_takes_out_most_of_the_shading_of_another_patient(unseen, model, doseready, tmp_path):
    save_model(model, tmp_path / "model")
    write_image(scan := cone_beam(unseen.ct), tmp_path / "cbct")
    words = ("synthesize", tmp_path / "cbct", "--out", tmp_path / "ct.mha")
    assert "holds no MR" in doseready(*words).refusal
    assert doseready(*words, "--model", tmp_path / "model", "--json").json["check"]["cropped"]
    ct, truth = read_image(tmp_path / "ct.mha"), images.hu_of(unseen.ct)
    assert no_data(ct)[radii_mm(ct) >= RADIUS_MM].all()
    scored = images.mask_of(unseen.structures.named("Body").mask) & ~no_data(ct)
    after_hu, before_hu = (np.abs(images.hu_of(image) - truth)[scored].mean() for image in (ct, scan))
    assert after_hu < 0.4 * before_hu


def test_an_mr_and_a_cone_beam_ct_cannot_stand_for_each_other(unseen, model):
    with pytest.raises(InputError, match="takes a cone-beam CT"):
        synthesize([unseen.mr], SynthesisSettings(), model)
    with pytest.raises(InputError, match="takes an MR"):
        synthesize([cone_beam(unseen.ct)], SynthesisSettings())


def test_validation_keeps_an_unfit_patient_and_has_no_rules_for_cone_beam_scans(cohort, tmp_path):
    with_metal = read_image(cohort / "2" / "cbct.nii.gz")
    with_metal[30:36, 26:32, 8:14] = 8000
    write_image(with_metal, tmp_path / "cbct.mha")
    clean, other = read_cohort(cohort)
    cases = (clean, replace(other, mrs=(tmp_path / "cbct.mha",)))
    patients = [Reference(case, tmp_path / case.name, None, None) for case in cases]
    settings, made = ValidationSettings.from_values(SMALL), {}
    for patient in patients:
        make_reference(patient, settings.learning.alignment)
    for fold in (fold for method in ("forest", "bulk") for fold in folds_of(method, patients, settings, tmp_path)):
        run_fold(fold)
        made[fold.method, fold.tested[0].case.name] = dict(np.load(fold.made_for(fold.tested[0])))
    assert not made["forest", "1"]["unfit"] and made["forest", "2"]["unfit"] and "hu" in made["forest", "2"]
    assert "takes an MR" in str(made["bulk", "1"]["refusal"])
