import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import SimpleITK as sitk
import torch

from DoseReadyLib.cohort_files import list_patients
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.networks.weights import weights_of
from DoseReadyLib.outputs import remove_scratch
from DoseReadyLib.phases import find_phases
from DoseReadyLib.provenance import with_provenance
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.scatter import learning, training
from ScatterCorrectionLib.scatter.forms import FORMS, Examples
from ScatterCorrectionLib.scatter.model import HEADER_KEY, ScatterModel, load_model, save_model
from ScatterCorrectionLib.scatter.network import correct_with_model
from ScatterCorrectionLib.scatter.pairs import ROLES, Patient, pairs_of
from ScatterCorrectionLib.scatter.prior import prior_correction
from ScatterCorrectionLib.scatter.protocols import ScanProtocol
from ScatterCorrectionLib.scatter.settings import ModelSettings, PriorSettings, ScatterTrainingSettings
from ScatterCorrectionLib.scatter.unet import ScatterNet
from Testing.ScatterCorrection.scatter.bodies import BODY, CT_GRID, LUNG, ct_of, mae_hu, raw_scan


def settings_of(**values):
    quick = {"prior_updates": 0, "virtual_spacing_mm": 6, "registration_spacing_mm": 6, "network_device": "cpu"}
    return ScatterTrainingSettings.from_values(quick | values)


def untrained(form="small"):
    weights = weights_of(ScatterNet(FORMS[form].inputs, FORMS[form].outputs))
    return ScatterModel(form, weights, (ScanProtocol.of(raw_scan()),), 3, 1, True, 0.001, 10, {})


def constant_examples(value, target):
    def filled(channels, number):
        return np.full((2, channels, 32, 32), number, np.float32)

    return Examples(filled(4, value), filled(2, target), filled(2, 1))


@pytest.fixture
def cohort(tmp_path):
    for name, radii_mm in (("Smith", (140, 100, 2000)), ("Jones", (150, 110, 2000))):
        shapes, folder = (replace(BODY, radii_mm=radii_mm), LUNG), tmp_path / "cohort" / name
        write_scan(raw_scan(shapes, 0.4), folder / "scan")
        sitk.WriteImage(ct_of(shapes), folder / "ct.mha")
    return tmp_path / "cohort"


def test_a_network_taught_by_the_prior_corrects_a_new_patient_without_one(cohort, tmp_path, monkeypatch):
    settings = settings_of(steps=20, checkpoints=str(tmp_path / "kept"))
    save_model(training.train_scatter(cohort, settings), tmp_path / "model")
    model, scan = load_model(tmp_path / "model"), raw_scan(scatter=0.4)
    assert mae_hu(correct_with_model(scan, model)) < min(40, mae_hu(correct_with_model(scan, untrained())) / 2)
    assert (model.training_patients, model.validation_patients, model.steps) == (1, 1, 20)
    assert not any(word in json.dumps(model.summary()) for word in ("Smith", "Jones", "kept"))

    monkeypatch.setattr(training, "pairs_of", None)
    resumed = training.train_scatter(cohort, settings)
    assert all(np.array_equal(resumed.weights[name], values) for name, values in model.weights.items())
    remove_scratch(tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


@pytest.mark.parametrize("name", list(FORMS))
def test_a_network_that_gave_its_targets_would_give_the_prior_based_correction(name):
    scan, form = raw_scan(), FORMS[name]
    taught = prior_correction(scan, [ct_of()], None, PriorSettings(prior_updates=0))
    targets = form.examples(scan, taught.scan, taught.scatter, np.arange(48)).targets
    given = iter(targets)
    corrected = form.corrected(scan, lambda inputs: np.stack([next(given) for _ in inputs]))
    assert np.abs(corrected.line_integrals - taught.scan.line_integrals).mean() < 0.01


def test_the_full_form_takes_one_raw_frame_of_any_size_through_8_to_256_channels():
    network = ScatterNet(1, 1)
    assert [encoder.inner.out_channels for encoder in network.encoders] == [8, 16, 32, 64, 128, 256]
    assert network(torch.ones(1, 1, 32, 96)).shape == (1, 1, 32, 96)
    assert network(torch.ones(1, 1, 128, 32)).shape == (1, 1, 128, 32)


def test_the_full_form_learns_from_the_128_central_rows_of_512(cohort):
    settings = settings_of(network_form="full", frames_per_scan=2, steps=1)
    examples = pairs_of(Patient("", cohort / "Jones" / "scan", cohort / "Jones" / "ct.mha"), settings).examples
    assert examples.inputs.shape == (2, 1, 128, 512)
    untaught = np.mean(np.square(examples.targets.astype(float)))
    assert learning.learn([examples], [examples], "", settings).validation_loss < untaught


def test_a_training_scan_that_states_no_position_lies_as_its_ct_does(cohort):
    folder, settings = cohort / "Jones", settings_of(frames_per_scan=4)
    supine = sitk.ReadImage(folder / "ct.mha")
    prone = Placement(patient_position="FFP").to_patient(CT_GRID, sitk.GetArrayFromImage(supine))
    write_image(with_provenance(prone, modality="CT", patient_position="FFP"), folder / "prone.mha")
    first, second = (pairs_of(Patient("", folder / "scan", folder / ct), settings) for ct in ("ct.mha", "prone.mha"))
    assert np.abs(first.examples.targets - second.examples.targets).mean() < 0.02


def test_numbered_files_in_a_patients_folder_are_one_4d_ct(tmp_path):
    (tmp_path / "a" / "img_1.3.46").mkdir(parents=True)
    for number in range(2):
        (tmp_path / "a" / f"ct_phase{number:02}.mha").touch()
    patient = Patient.of(list_patients(tmp_path, ROLES, ())[0])
    assert (patient.scan.name, len(find_phases(patient.ct))) == ("img_1.3.46", 2)


def test_a_scanner_that_has_gained_a_grid_shows_in_the_soft_tissue_and_is_noted():
    assert "the HU are wrong" in correct_with_model(raw_scan(scatter=0.0), untrained()).provenance.notes[-1]


def test_mixup_blends_inputs_and_targets_by_the_same_share():
    patients = [constant_examples(0, 10), constant_examples(1, 20)]
    batch = learning.mixed_batch(patients, 40, 1.0, np.random.default_rng(0))
    assert np.allclose(batch.targets[:, 0], 10 + 10 * batch.inputs[:, 0])
    assert np.mean((batch.inputs > 0.01) & (batch.inputs < 0.99)) > 0.25
    assert set(np.unique(learning.mixed_batch(patients, 40, 0.0, np.random.default_rng(0)).inputs)) == {0, 1}


def test_training_stops_and_keeps_its_best_weights_when_the_validation_patient_gets_worse(monkeypatch):
    monkeypatch.setattr(learning, "LEAST_STEPS_PER_VALIDATION", 1)
    settings = settings_of(steps=50, patience=2)
    learned = learning.learn([constant_examples(1, 1)], [constant_examples(1, -1)], "", settings)
    assert learned.steps == 3
    assert learned.validation_loss == pytest.approx(2, abs=0.02)


def test_26_patients_are_split_with_none_on_both_sides():
    taught, kept_aside = training.split_by_patient(26, 0.2, 0)
    assert (len(kept_aside), sorted(taught + kept_aside)) == (5, list(range(26)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kvp": 100.0}, "voltage is 100 kV, not 120 kV"),
        ({"kvp": None}, "voltage is unknown"),
        ({"air": None}, "bow-tie"),
        ({"geometry": Geometry.circular(np.arange(0, 360, 7.5), (40, 64), 6.4)}, "shift is 0 mm, not 100 mm"),
    ],
)
def test_a_scan_unlike_the_training_scans_is_refused_unless_allowed_and_then_noted(change, cause):
    scan, model = replace(raw_scan(), **change), untrained()
    with pytest.raises(InputError, match=cause):
        correct_with_model(scan, model)
    notes = " ".join(correct_with_model(scan, model, ModelSettings(allow_unlike_scan=True)).provenance.notes)
    assert cause in notes
    assert "simulated" in notes


def test_damaged_foreign_and_newer_models_are_refused(tmp_path):
    model, path = untrained(), tmp_path / "model"
    save_model(model, path)
    whole = path.read_bytes()
    newer = safetensors.numpy.save({}, {HEADER_KEY: json.dumps({"format_version": 99})})
    foreign, half_copied = safetensors.numpy.save({}), whole[: len(whole) // 2].ljust(len(whole), b"\0")
    causes = {whole[:-9]: "damaged", half_copied: "damaged", foreign: "not a Scatter", newer: "newer"}
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            load_model(path)
    save_model(replace(model, form="full"), path, overwrite=True)
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_a_cohort_with_a_corrected_scan_a_missing_ct_or_one_patient_is_refused_by_name(cohort):
    write_scan(replace(raw_scan(), state="corrected"), cohort / "Jones" / "scan", overwrite=True)
    with pytest.raises(InputError, match=r"Jones.*corrected already"):
        training.train_scatter(cohort, settings_of())
    (cohort / "Smith" / "ct.mha").unlink()
    with pytest.raises(InputError, match=r'Smith" has no "ct"'):
        training.train_scatter(cohort, settings_of())
    (cohort / "Smith").rename(cohort.parent / "Smith")
    with pytest.raises(InputError, match="has 1 patient"):
        training.train_scatter(cohort, settings_of())
