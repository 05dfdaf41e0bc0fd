import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry

LEFT, BACK, HEAD = np.eye(3)
angles = st.floats(-360, 360)


@pytest.mark.parametrize(
    ("position", "gantry", "couch", "source_side"),
    [
        ("HFS", 0, 0, -BACK),
        ("HFS", 90, 0, LEFT),
        ("HFP", 0, 0, BACK),
        ("HFP", 90, 0, -LEFT),
        ("FFS", 90, 0, -LEFT),
        ("FFP", 90, 0, LEFT),
        ("HFDL", 0, 0, -LEFT),
        ("HFDL", 90, 0, -BACK),
        ("HFDR", 0, 0, LEFT),
        ("FFDR", 90, 0, -BACK),
        ("HFS", 90, 270, HEAD),
        ("HFS", 270, 90, HEAD),
    ],
)
def test_the_beam_comes_from_the_side_that_iec_61217_says(position, gantry, couch, source_side):
    assert BeamGeometry((0, 0, 0), gantry, couch, position).beam_to_patient()[:3, 2] == pytest.approx(-source_side)


def test_spots_from_above_run_to_the_left_and_the_head_of_a_supine_patient():
    assert BeamGeometry((1, 2, 3), 0).beam_to_patient() @ (10, 20, 5, 1) == pytest.approx((11, 7, 23, 1))


@given(angles, angles, st.sampled_from(PATIENT_POSITIONS))
def test_the_gantry_system_is_rigid_and_right_handed(gantry, couch, position):
    x, y, depth = BeamGeometry((0, 0, 0), gantry, couch, position).beam_to_patient()[:3, :3].T
    assert np.cross(x, y) == pytest.approx(-depth)
    assert np.linalg.norm([x, y, depth], axis=1) == pytest.approx(1)


@given(angles, angles, st.sampled_from(PATIENT_POSITIONS))
def test_from_above_the_collimator_turns_the_field_as_the_couch_turns_the_patient(collimator, couch, position):
    turned = BeamGeometry((0, 0, 0), 0, couch, position, collimator).beam_to_patient()
    assert turned == pytest.approx(BeamGeometry((0, 0, 0), 0, couch - collimator, position).beam_to_patient(), abs=1e-9)


def test_at_a_collimator_angle_of_90_degrees_x2_lies_towards_the_gantry():
    assert BeamGeometry((0, 0, 0), 0, collimator_deg=90).beam_to_patient()[:3, 0] == pytest.approx(HEAD)
