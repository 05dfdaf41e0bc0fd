"""Air that stands for missing data must never pass for the outside of the patient."""

import numpy as np
import pytest
import SimpleITK as sitk

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib import images
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.no_data import no_data
from DoseReadyLib.structures import Structure
from SyntheticCTLib.alignment import align
from SyntheticCTLib.settings import AlignmentSettings, SynthesisSettings
from SyntheticCTLib.synthesis import synthesize


def from_angle(angle_deg):
    return PlanSettings(gantry_angles_deg=(angle_deg,))


def water(mr):
    return synthesize([mr], SynthesisSettings(method="water")).ct


@pytest.fixture(scope="module")
def cut_mr(patient):
    """The front of the body is cut off."""
    return patient.mr[:, 22:]


def assert_open_only_from_behind(ct, target):
    with pytest.raises(InputError, match="cuts the body"):
        quick_plan(ct, target, from_angle(0))
    assert quick_plan(ct, target, from_angle(180)).beams


def test_zeros_added_round_a_cut_mr_do_not_give_it_a_skin(patient, cut_mr):
    ct = water(sitk.ConstantPad(cut_mr, (0, 8, 0), (0, 0, 0)))
    assert_open_only_from_behind(ct, patient.structures.named("PTV"))
    (beam,) = quick_plan(ct, choose_target(ct, ct_body(ct)), PlanSettings()).beams
    assert 45 < beam.geometry.gantry_deg < 315


def test_an_oblique_ct_written_as_axial_dicom_keeps_its_cut(patient, cut_mr, tmp_path):
    tilted, target = sitk.Image(cut_mr), patient.structures.named("PTV").mask[:, 22:]
    for image in (tilted, target):
        image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.07, 0, 0).GetMatrix())
    write_image(water(tilted), tmp_path / "ct")
    assert_open_only_from_behind(read_image(tmp_path / "ct", "CT"), Structure("PTV", mask=target))


def test_an_aligned_ct_is_cut_where_the_original_ended(patient):
    aligned = align(patient.mr, patient.ct[:, 22:], AlignmentSettings(False, "coordinates"))
    assert_open_only_from_behind(aligned.ct, patient.structures.named("PTV"))


def test_an_mr_whose_air_was_set_to_zero_has_no_cut(patient):
    body = images.mask_of(patient.structures.named("Body").mask)
    masked = images.image_like(np.where(body, images.values_of(patient.mr), np.float32(0)), patient.mr)
    assert not no_data(water(masked)).any()


def test_a_real_mr_that_shows_skin_only_in_its_corners_can_still_be_evaluated(real_data):
    leg = real_data("sarcoma-leg") / "STS_048"
    mr = read_image(leg / "mr.mha", "MR")
    reference = align(mr, read_image(leg / "ct.mha", "CT"), AlignmentSettings()).ct
    assert evaluate(reference, water(mr), EvaluationSettings()).verdict == "fail"
