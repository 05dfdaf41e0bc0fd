import os
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from DoseReadyLib.images import values_of
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.phases import read_phases
from Testing.Common.dicom_builders import FRAME_UID, dose_at, hu_error, rt_dose, save, series, voxel_centres_mm
from Testing.Common.test_phase_output import phases


@pytest.mark.parametrize("name", ["ct.mha", "ct.nrrd", "ct.nii.gz"])
def test_a_series_becomes_a_file_that_itk_reads_alike(doseready, tmp_path, name):
    series(tmp_path / "dicom")
    assert doseready("convert", tmp_path / "dicom", tmp_path / name, "--json").json["size"] == [10, 8, 6]
    assert hu_error(sitk.ReadImage(tmp_path / name)).max() < 1e-3
    assert b"W-0042" not in (tmp_path / name).read_bytes()


def test_a_dose_goes_to_a_file_and_back_to_rt_dose(doseready, tmp_path):
    save(rt_dose(), tmp_path / "in" / "dose")
    assert doseready("convert", tmp_path / "in", tmp_path / "dose.nrrd").code == 0
    assert doseready("convert", tmp_path / "dose.nrrd", tmp_path / "out").code == 0
    dose = sitk.ReadImage(tmp_path / "out" / "RD.dcm")
    stored = pydicom.dcmread(tmp_path / "out" / "RD.dcm")
    np.testing.assert_allclose(stored.pixel_array * stored.DoseGridScaling, dose_at(voxel_centres_mm(dose)), rtol=2e-5)
    assert stored.DoseType == "EFFECTIVE"


def test_a_4d_ct_keeps_its_phases_through_every_form(doseready, tmp_path):
    write_phases(phases(3), tmp_path / "ct.mha")
    for source, output in (("ct.mha", "ct.seq.nrrd"), ("ct.seq.nrrd", "dicom"), ("dicom", "back.nrrd")):
        assert doseready("convert", tmp_path / source, tmp_path / output, "--json").json["phases"] == 3
    assert [values_of(phase)[1, 2].argmax() for phase in read_phases(tmp_path / "back.nrrd")] == [0, 1, 2]
    assert "replace the input" in doseready("convert", tmp_path / "ct.mha", tmp_path / "ct.mha", "--overwrite").refusal


def test_an_mr_never_becomes_a_false_ct(doseready, tmp_path):
    mr = tmp_path / "mr.mha"
    sitk.WriteImage(sitk.GetImageFromArray(np.arange(512, dtype=np.int16).reshape(8, 8, 8)), mr)
    assert "--modality" in doseready("convert", mr, tmp_path / "out").refusal
    assert "looks like an MR" in doseready("convert", mr, tmp_path / "out", "--modality", "CT").refusal
    assert list(tmp_path.iterdir()) == [mr]
    assert doseready("convert", mr, tmp_path / "out", "--modality", "mr").code == 0
    assert pydicom.dcmread(tmp_path / "out" / "MR0001.dcm").Modality == "MR"


def test_a_file_gets_its_patient_back_from_a_series_that_it_overlaps(doseready, tmp_path):
    series(tmp_path / "dicom")
    series(tmp_path / "elsewhere", (100, 102))
    doseready("convert", tmp_path / "dicom", tmp_path / "ct.nii")
    words = ("convert", tmp_path / "ct.nii", tmp_path / "out", "--patient-from")
    assert "do not overlap" in doseready(*words, tmp_path / "elsewhere").refusal
    assert doseready(*words, tmp_path / "dicom").code == 0
    written = pydicom.dcmread(tmp_path / "out" / "CT0001.dcm")
    assert (written.PatientID, written.FrameOfReferenceUID) == ("W-0042", FRAME_UID)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("absent.mha", "out.mha", "does not exist"),
        ("notes.txt", "out.mha", "not DICOM"),
        ("gap", "out.mha", "lacks a slice"),
        ("cut", "out", "truncated"),
        ("ct", "out.mhd", "cannot be written as .mhd"),
        ("ct", "out.png", "cannot be written as .png"),
        ("ct/IM0", "out.dcm", "folder of slices"),
        ("ct", "ct", "would replace the input"),
        ("ct", "notes.txt/out.mha", "cannot be written"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(doseready, tmp_path, source, target, message):
    series(tmp_path / "ct")
    series(tmp_path / "gap")[2].unlink()
    os.truncate(series(tmp_path / "cut")[-1], 700)
    (tmp_path / "notes.txt").write_text("hello")
    before = set(tmp_path.rglob("*"))
    assert message in doseready("convert", tmp_path / source, tmp_path / target).refusal
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.filterwarnings("ignore:The value length")
def test_a_vendors_departures_from_the_standard_leave_the_terminal_clean(tmp_path):
    series(tmp_path / "ct", StudyID="longer than sixteen characters")
    words = [sys.executable, "-m", "doseready", "convert", tmp_path / "ct", tmp_path / "out"]
    run = subprocess.run(words, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
