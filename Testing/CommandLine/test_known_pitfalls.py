"""Mistakes that tools of this kind are known for, and that no one module's tests would show."""

import subprocess

import numpy as np
import pytest

from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import hu_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.settings import AlignmentSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import aligned_pair, fit_model
from Testing.CommandLine import clinic
from Testing.Common.dicom_builders import save, set_pixels
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import PROTONS, judged


def test_gamma_keeps_to_the_body_of_the_structures_when_one_dose_is_zero_outside_it(doseready, tmp_path):
    masked, is_body = clinic.dose(), clinic.hu() > -500
    set_pixels(masked, masked.pixel_array * is_body)
    doses = save(clinic.dose(), tmp_path / "whole"), save(masked, tmp_path / "masked")
    structures = save(clinic.structures(), tmp_path / "rs")
    (result,) = doseready("gamma", *doses, "--structures", structures, "--json").json["results"]
    assert (result["pass_percent"], result["points"]) == (100, is_body.sum())


def test_bone_of_3000_hu_is_learned_and_predicted_whole(tmp_path):
    is_bone = clinic.hu() > 500
    clinic.saved(clinic.slices(np.where(is_bone, 3000, clinic.hu())), tmp_path / "a" / "ct")
    mr = clinic.saved(clinic.slices(clinic.signal(), "MR"), tmp_path / "a" / "mr")
    rigid = AlignmentSettings.from_values({"deformable": False, "correct_bias": False})
    small = {"method": "forest", "trees": 4, "passes": 1, "samples": 6000, "correct_bias": False}
    model = fit_model([aligned_pair(read_cohort(tmp_path)[0], rigid)[0]], TrainingSettings.from_values(small))
    made = synthesize([read_image(mr, "MR")], SynthesisSettings(), model).ct
    assert np.median(hu_of(made)[is_bone]) == pytest.approx(3000, abs=100)


def test_a_ct_with_a_mean_error_under_20_hu_fails_if_all_of_it_lies_in_the_beam():
    """12 mm of bone at 1000 HU is about 6 mm more water."""
    in_the_beam = (np.abs(Y_MM + 38) < 6) & (np.abs(X_MM) < 24) & (np.abs(Z_MM) < 24)
    found = judged(PROTONS, on_grid(water_hu() + 1000 * in_the_beam), proton_engine="pencil-beam")
    assert found.images.mae_hu < 20 and found.verdict == "fail"


def test_an_inversion_recovery_mr_keeps_its_timing_as_valid_dicom(tmp_path, program):
    timing = {"repetition_time_ms": 9000, "echo_time_ms": 95, "inversion_time_ms": 2500, "field_strength_t": 3}
    mr = read_image(clinic.saved(clinic.slices(clinic.signal(), "MR")[:2], tmp_path / "in"))
    write_image(with_provenance(mr, technique=timing), tmp_path / "out")
    assert provenance_of(read_image(tmp_path / "out")).technique == timing
    findings = subprocess.run([program("dciodvfy"), tmp_path / "out" / "MR0001.dcm"], capture_output=True).stderr
    assert b"MRImage" in findings and b"Error" not in findings


def test_a_nifti_file_still_says_that_its_ct_came_from_an_unfit_input(tmp_path):
    write_image(with_provenance(on_grid(water_hu()), synthetic_method="bulk, unfit input"), tmp_path / "ct.nii.gz")
    assert "unfit input" in provenance_of(read_image(tmp_path / "ct.nii.gz", "CT")).notes[0]
