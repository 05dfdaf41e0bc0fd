import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import safetensors.numpy

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.phantoms import generate
from DoseReadyLib.provenance import provenance_of, with_provenance
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import AlignmentSettings, PreparationSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import aligned_pair, fit_model
from Testing.SyntheticCT import _unfit

SMALL = {"method": "forest", "trees": 4, "passes": 1, "samples": 6000, "correct_bias": False}
QUICK = SynthesisSettings.from_values({"correct_bias": False})
T1_SEQUENCE = {"echo_time_ms": 10.0, "repetition_time_ms": 550.0, "inversion_time_ms": 0.0}


def pair_of(patient, **scans):
    mr = prepare([patient.mr], PreparationSettings(correct_bias=False))
    return TrainingPair(mr, images.hu_of(patient.ct), mr.body, scans)


def trained(pairs, **values):
    return fit_model(pairs, TrainingSettings.from_values(SMALL | values))


@pytest.fixture(scope="module")
def unseen():
    return generate("pelvis", 0, spacing_mm=(5, 5, 8))


@pytest.fixture(scope="module")
def pair():
    return pair_of(generate("pelvis", 1, spacing_mm=(5, 5, 8)), ct_voltage_kv=120, **T1_SEQUENCE)


@pytest.fixture(scope="module")
def model(pair):
    return trained([pair])


def test_a_model_of_one_patient_accepts_another_and_reports_a_crop(unseen, model):
    check = synthesize([unseen.mr], QUICK, model).check
    assert check.is_compared and not (check.findings or check.is_cropped)
    made = synthesize([unseen.mr[: unseen.mr.GetWidth() // 3]], QUICK, model)
    assert made.check.is_cropped and not made.check.is_unfit and "cuts the body" in " ".join(made.notes)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda pair: _unfit.fat_suppressed(pair.mr), "Contrast"),
        (lambda pair: _unfit.inverted(pair.mr), "Contrast"),
        (_unfit.ct_as_mr, "Contrast"),
        (lambda pair: _unfit.with_implant(pair.mr, 70), "Metal"),
        (lambda pair: generate("head", 0, spacing_mm=(3, 3, 6)).mr, "Site"),
        (lambda pair: generate("thorax", 0, spacing_mm=(6, 6, 10)).mr, "Site"),
    ],
)
def test_an_input_unlike_the_training_inputs_is_refused_with_the_cause(unseen, model, change, kind):
    with pytest.raises(InputError, match=f"{kind}: .*--accept-unfit"):
        synthesize([change(pair_of(unseen))], QUICK, model)


@pytest.mark.parametrize("contrasts", [("t2",), ("ute1", "ute2"), ("fat", "water")])
def test_fat_beside_the_sinuses_is_not_taken_for_metal(contrasts):
    head = generate("head", 0, contrasts, (6, 6, 6))
    made = synthesize(list(head.mrs.values()), replace(QUICK, contrasts=contrasts, method="water"))
    assert not made.check.is_unfit


def test_a_dicom_sequence_with_a_long_echo_is_refused_by_a_t1_model(unseen, model, tmp_path):
    write_image(unseen.mr, tmp_path / "mr")
    for file in (tmp_path / "mr").iterdir():
        dataset = pydicom.dcmread(file)
        dataset.EchoTime, dataset.RepetitionTime = 95, 4000
        dataset.save_as(file)
    with pytest.raises(InputError, match=r"echo time is 95 ms \(10 ms in training\)"):
        synthesize([read_image(tmp_path / "mr", "MR")], QUICK, model)
    assert not synthesize([with_provenance(unseen.mr, technique={"echo_time_ms": 13})], QUICK, model).check.findings


def test_bulk_refuses_metal_and_an_accepted_input_marks_the_ct_in_every_format(unseen, doseready, tmp_path):
    write_image(_unfit.with_implant(pair_of(unseen).mr, 60), tmp_path / "mr.mha")
    words = ("synthesize", tmp_path / "mr.mha", "--no-correct-bias", "--uncertainty-out", tmp_path / "map.nrrd")
    assert "Metal" in doseready(*words, "--out", tmp_path / "ct").refusal
    assert [path.name for path in tmp_path.iterdir()] == ["mr.mha"]
    for name in ("ct", "ct.nii.gz"):
        found = doseready(*words, "--out", tmp_path / name, "--accept-unfit", "--overwrite", "--json").json
        assert not found["check"]["fit"] and any(note.startswith("UNFIT") for note in found["notes"])
        assert provenance_of(read_image(tmp_path / name)).synthetic_method == "bulk, unfit input"
    assert images.same_grid(read_image(tmp_path / "map.nrrd"), unseen.mr)
    assert "of its own" in doseready(*words, "--out", tmp_path / "map.nrrd", "--overwrite").refusal


@pytest.mark.parametrize("method", ["water", "bulk", None])
def test_the_error_is_larger_where_the_uncertainty_is(unseen, model, method):
    made = synthesize([unseen.mr], replace(QUICK, method=method), None if method else model)
    body = images.mask_of(made.body)
    error = np.abs(images.hu_of(made.ct) - images.hu_of(unseen.ct))[body]
    low, high = np.array_split(error[np.argsort(images.values_of(made.uncertainty)[body])], 5)[::4]
    assert high.mean() > 2 * low.mean()
    assert 1 / 3 < made.mean_uncertainty_hu / error.mean() < 3


def test_a_model_of_the_earlier_format_loads_with_a_note(unseen, model, tmp_path):
    header = {name: value for name, value in model.summary().items() if name not in ("input_ranges", "training_cts")}
    safetensors.numpy.save_file(
        model.fitted.arrays, tmp_path / "old", {"doseready": json.dumps(header | {"format_version": 2})}
    )
    made = synthesize([unseen.mr], QUICK, load_model(tmp_path / "old"))
    assert not made.check.is_compared and "holds no statistics" in " ".join(made.notes)


def test_the_tube_voltage_goes_from_the_training_ct_to_the_synthetic_one(unseen, tmp_path):
    write_image(unseen.mr, tmp_path / "cohort" / "one" / "mr.mha")
    write_image(with_provenance(unseen.ct, technique={"tube_voltage_kv": 100}), tmp_path / "cohort" / "one" / "ct")
    rigid = AlignmentSettings.from_values({"deformable": False, "correct_bias": False})
    save_model(trained([aligned_pair(read_cohort(tmp_path / "cohort")[0], rigid)[0]]), tmp_path / "model")
    write_image(synthesize([unseen.mr], QUICK, load_model(tmp_path / "model")).ct, tmp_path / "ct")
    dataset = pydicom.dcmread(next((tmp_path / "ct").iterdir()))
    assert dataset.KVP == 100 and "taken at 100 kV" in dataset.ImageComments


def test_voltages_are_mixed_only_on_request(pair):
    low, unknown = (replace(pair, scans=scans) for scans in ({"ct_voltage_kv": 80}, {}))
    for pairs, values in (([pair, low], {}), ([pair, unknown], {"tube_voltage_kv": 80})):
        with pytest.raises(InputError, match="1 at 80 kV, 1 at 120 kV"):
            trained(pairs, **values)
    with pytest.raises(InputError, match="state 120 kV"):
        trained([pair], tube_voltage_kv=80)
    cts = trained([pair, low], mixed_voltages=True).training_cts
    assert "80 and 120 kV" in cts.note() and not cts.technique


def test_predicted_stopping_power_follows_the_training_table_and_no_later_one(unseen, pair, tmp_path):
    (table := tmp_path / "Smith.csv").write_text("HU,Stopping power\n-1000,0\n-200,0.7\n0,1.05\n100,1.1\n2000,2.4\n")
    save_model(trained([pair], predicts="stopping-power", ct_calibration=str(table)), tmp_path / "model")
    assert b"Smith" not in (tmp_path / "model").read_bytes()
    write_image(synthesize([unseen.mr], QUICK, load_model(tmp_path / "model")).ct, tmp_path / "ct")
    medium, true_hu = medium_of(read_image(tmp_path / "ct"), None, DoseSettings()), images.hu_of(unseen.ct)
    for low_hu, high_hu in ((-120, -80), (25, 60)):
        tissue = (true_hu > low_hu) & (true_hu < high_hu)
        expected = np.interp(np.median(true_hu[tissue]), (-200, 0, 100), (0.7, 1.05, 1.1))
        assert np.median(images.values_of(medium.stopping_power)[tissue]) == pytest.approx(expected, abs=0.015)
    with pytest.raises(InputError, match="hold stopping power"):
        trained([replace(pair, scans={"ct_is_stopping_power": True})])
