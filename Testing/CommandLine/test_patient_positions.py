"""The same patient and the same treatment, stored and described in each of the eight positions on the couch."""

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.files import read_dose
from DoseReadyLib.images import resample, values_of
from Testing.CommandLine import clinic
from Testing.Common.dicom_builders import dose_at, save, voxel_centres_mm

FROM_THE_FRONT_DEG = {"HFS": 0, "HFP": 180, "HFDL": 90, "HFDR": 270, "FFS": 0, "FFP": 180, "FFDL": 270, "FFDR": 90}
"""Seen from the foot of the couch, 90 degrees is on the right, where a patient head first on the left side looks."""
OTHERS = [position for position in clinic.COSINES if position != "HFS"]


@pytest.mark.parametrize("position", clinic.COSINES)
def test_dvh_and_gamma_do_not_depend_on_the_position(doseready, tmp_path, position):
    dose = save(clinic.dose(position), tmp_path / "dose")
    target = doseready("dvh", dose, save(clinic.structures(), tmp_path / "rs"), "--json").json["structures"]["PTV"]
    assert target["volume_cc"] == approx(2.4 * 2.4 * 1.6)
    assert target["mean_gy"] == approx(dose_at(np.array([clinic.TARGET_X_MM, 0, 4])), abs=1e-3)
    assert target["max_gy"] == approx(dose_at(np.array([clinic.TARGET_X_MM + 12, -12, 12])), abs=0.02)
    supine = save(clinic.dose(), tmp_path / "supine")
    (result,) = doseready("gamma", supine, dose, "--criteria", "1/1", "--json").json["results"]
    assert (result["points"], result["mean_gamma"]) == (clinic.hu().size, approx(0, abs=1e-3))


def dose_from_the_front(doseready, folder, radiation, position):
    """The field lies towards the patient's left and head. Feet first, the machine's x and y are reversed."""
    geometry = BeamGeometry((0, 0, 0), FROM_THE_FRONT_DEG[position], 0.0, position)
    field_mm = (-8, 24, -12, 20) if position.startswith("HF") else (-24, 8, -20, 12)
    plan = clinic.plan(folder / "plan.dcm", radiation, geometry, field_mm)
    ct = clinic.saved(clinic.slices(clinic.hu(position), position=position), folder / "ct")
    options = ("--dose-spacing-mm", 4, "--proton-engine", "pencil-beam", "--json")
    return read_dose(doseready("recalculate", plan, ct, "--out", folder / "dose.dcm", *options).json["dose"])


@pytest.mark.parametrize("radiation", ["photon", "proton"])
def test_a_field_from_the_front_gives_the_same_dose_in_every_position(doseready, tmp_path, radiation):
    supine = dose_from_the_front(doseready, tmp_path / "HFS", radiation, "HFS")
    dose_gy, (x, y, z) = sitk.GetArrayFromImage(supine), np.moveaxis(voxel_centres_mm(supine), -1, 0)
    before_bone = dose_gy * (np.abs(y + 42) < 3)
    assert [np.average(axis, weights=before_bone) for axis in (x, z)] == approx([8, 4], abs=1)
    assert dose_gy[y < -20].max() > 1.1 * dose_gy[y > 28].max()
    for position in OTHERS:
        turned = dose_from_the_front(doseready, tmp_path / position, radiation, position)
        assert np.abs(values_of(resample(turned, supine, 0.0)) - dose_gy).max() < 0.01 * dose_gy.max(), position
