import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest

from doseready.commands import COMMANDS
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import values_of
from DoseReadyLib.phantoms.pelvis import generate_pelvis


def test_a_forest_trained_on_other_real_legs_beats_bulk_and_water(doseready, real_data, tmp_path):
    legs = real_data("sarcoma-leg")
    rows = [f"{name},{legs / name / 'mr.mha'},{legs / name / 'ct.mha'}" for name in ("STS_034", "STS_038", "STS_048")]
    (tmp_path / "legs.csv").write_text("\n".join(["id,mr,ct", *rows]))
    model, leg = tmp_path / "legs.doseready", legs / "STS_038"
    small = ["--trees", 8, "--passes", 2, "--samples", 30_000, "--leave-out", "STS_038", "--json"]
    assert doseready("train", tmp_path / "legs.csv", "--method", "forest", "--out", model, *small).json["patients"] == 2
    assert b"STS_0" not in model.read_bytes()
    reference, mask = tmp_path / "aligned.mha", tmp_path / "mask.mha"
    assert doseready("align", leg / "mr.mha", leg / "ct.mha", "--out", reference, "--mask-out", mask).code == 0
    errors_hu = []
    for number, how in enumerate([["--model", model], [], ["--method", "water"]]):
        assert doseready("synthesize", leg / "mr.mha", "--out", tmp_path / f"{number}.nii.gz", *how).code == 0
        compared = doseready("compare-images", reference, tmp_path / f"{number}.nii.gz", "--mask", mask, "--json")
        errors_hu.append(compared.json["mae_hu"])
    assert errors_hu == sorted(errors_hu)
    assert errors_hu[0] < 45
    densest = [np.percentile(values_of(read_image(path)), 99.9) for path in (tmp_path / "0.nii.gz", reference)]
    assert densest[0] == pytest.approx(densest[1], rel=0.1)


def test_a_real_dicom_mr_becomes_a_ct_series_of_the_same_study(doseready, real_data, program, tmp_path):
    mr_folder = real_data("sarcoma-dicom") / "MR_T1"
    assert doseready("synthesize", mr_folder, "--out", tmp_path / "ct", "--json").json["method"] == "bulk"
    path = next((tmp_path / "ct").iterdir())
    mr, ct = pydicom.dcmread(mr_folder / "image" / "000000.dcm"), pydicom.dcmread(path)
    assert all(ct[name] == mr[name] for name in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID"))
    assert (ct.Modality, ct.ImageType[0]) == ("CT", "DERIVED") and ct.SeriesInstanceUID != mr.SeriesInstanceUID
    assert "Error" not in subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["synthesize", "absent.mha"], "absent.mha"),
        (["synthesize", "ct.mha"], "ct.mha"),
        (["synthesize", "cut.mha"], "cut.mha"),
        (["synthesize", "mr.mha", "--method", "forest"], "needs a model"),
        (["synthesize", "mr.mha", "--model", "ct.mha"], "not a DoseReady model"),
        (["synthesize", "mr.mha", "mr.mha"], "several MRs need names"),
        (["align", "ct.mha", "mr.mha"], "ct.mha"),
        (["train", "absent"], "absent"),
        (["train", "mr.mha"], "mr.mha"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(doseready, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    patient = generate_pelvis(0, 8.0)
    write_image(patient.mr, "mr.mha")
    write_image(patient.ct, "ct.mha")
    Path("cut.mha").write_bytes(Path("mr.mha").read_bytes()[:5000])
    assert cause in doseready(*words, "--out", "out.mha").refusal
    assert {path.name for path in tmp_path.iterdir()} == {"mr.mha", "ct.mha", "cut.mha"}


def test_the_demo_ends_in_a_report(doseready, tmp_path):
    result = doseready("demo", "--out", tmp_path, "--patients", 2, "--voxel-mm", 5, "--json").json
    assert "simulated" in Path(result["report"]).read_text(encoding="utf-8")
    assert result["images"]["mae_hu"] < 45
    assert (tmp_path / "pelvis.doseready").is_file()
    by_prior = next(pair for pair in result["lung"]["pairs"] if pair["test"] == "prior")
    assert by_prior["reference"] == "reference" and by_prior["mae_hu"]["max"] < 50
    assert "Phase by phase" in Path(result["lung"]["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_numerical_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "doseready", command, "--help"]
    shown = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "--json" in shown.stdout and "numpy" not in shown.stderr
