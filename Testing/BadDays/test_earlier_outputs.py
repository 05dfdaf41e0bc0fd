"""Overwriting takes away all of an earlier job's output, and nothing of the user's."""

import json

from pydicom import uid

from DoseEvaluationLib.earlier_outputs import of_earlier_report
from DoseReadyLib.dicom.identity import new_dataset
from DoseReadyLib.outputs import new_output
from DoseReadyLib.provenance import Provenance
from SyntheticCTLib.mr_only.earlier_drrs import of_earlier_drrs


def left_after_overwriting(folder, of_earlier):
    with new_output(folder, True, of_earlier(folder)) as draft:
        draft.mkdir()
        (draft / "results.json").write_text("{}")
    return {entry.name for entry in folder.iterdir()} - {"results.json"}


def touch(folder, *names):
    for name in names:
        (folder / name).touch()


def save_plan(path, manufacturer):
    plan = new_dataset(uid.RTPlanStorage, "RTPLAN", Provenance())
    plan.Manufacturer = plan.ManufacturerModelName = plan.PatientName = manufacturer
    plan.save_as(path, enforce_file_format=True)


def test_an_earlier_reports_test_plan_and_maps_go(tmp_path):
    touch(tmp_path, "report.html", "results.json", "interplay_dose.nrrd", "notes.txt")
    save_plan(tmp_path / "plan.dcm", "DoseReady")
    assert left_after_overwriting(tmp_path, of_earlier_report) == {"report.html", "notes.txt"}


def test_a_clinics_plan_beside_an_earlier_report_stays(tmp_path):
    touch(tmp_path, "report.html", "results.json")
    save_plan(tmp_path / "plan.dcm", "Another")
    assert left_after_overwriting(tmp_path, of_earlier_report) == {"report.html", "plan.dcm"}


def test_a_folder_without_a_report_loses_nothing(tmp_path):
    touch(tmp_path, "transform.h5")
    save_plan(tmp_path / "plan.dcm", "DoseReady")
    assert left_after_overwriting(tmp_path, of_earlier_report) == {"transform.h5", "plan.dcm"}


def test_earlier_views_go_and_a_users_ct_with_its_bone_mask_stays(tmp_path):
    touch(tmp_path, "ct.nrrd", "ct_bone.nrrd", "left.nrrd", "left_bone.nrrd", "left.png")
    (tmp_path / "results.json").write_text(json.dumps({"views": [{"view": "left"}]}))
    assert left_after_overwriting(tmp_path, of_earlier_drrs) == {"ct.nrrd", "ct_bone.nrrd"}
