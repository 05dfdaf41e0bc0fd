import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.engines.photon.apertures import transmitted
from DoseEvaluationLib.engines.photon.delivery import sectors_of
from DoseEvaluationLib.engines.photon.engine import photon_notes
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.photon.machine import Calibration, LeafModel, PhotonMachine, WedgeModel
from DoseEvaluationLib.engines.photon.machine_file import read_machine, write_machine
from DoseEvaluationLib.engines.photon.wedges import ramp_of
from DoseEvaluationLib.photon_plan import PhotonPlan, Wedge
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.photons.beams import SIX_MV, dose_at, dose_on, field, leaves, water
from Testing.DoseEvaluation.protons.phantoms import grid

EDGES_MM = np.arange(-81.0, 82, 2)
CENTRE = 40
LEAVES = LeafModel(0.02, 0.8, tongue_mm=0.3)
CLINIC = PhotonMachine(
    "Clinic",
    (
        dataclasses.replace(
            SIX_MV, calibration=Calibration(0.01, 900.0, 100.0), leaves=LEAVES, wedges=(WedgeModel("W45", 45.0, 0.49),)
        ),
    ),
)


def fluence(beam, model=LEAVES):
    ((moments, _),) = sectors_of(beam, wedged=False)
    return transmitted(beam, moments, model if beam.leaf_layers else None, 0.0, [EDGES_MM, EDGES_MM])[0]


@given(st.floats(-70, 0), st.floats(0, 70), st.floats(-70, 0), st.floats(0, 70))
def test_jaws_pass_their_area_wherever_they_stand(left, right, low, high):
    assert 4 * fluence(field((left, right), (low, high))).sum() == pytest.approx(
        100 * (right - left) * (high - low), abs=1e-6
    )


@pytest.mark.parametrize("gap_mm", [2, 10])
def test_a_sweeping_gap_gives_its_width_with_the_dosimetric_gap_and_the_leakage(gap_mm):
    beam = field(leaf_layers=(leaves((-60 - gap_mm, -60), (60, 60 + gap_mm)),))
    open_share = (gap_mm + 2 * LEAVES.offset_mm) / (120 + gap_mm)
    assert fluence(beam)[CENTRE, 25:55].mean() == pytest.approx(100 * (open_share + 0.02 * (1 - open_share)), rel=0.005)


def test_leaves_that_move_with_the_beam_off_give_nothing_on_the_way():
    layer = leaves((-40, -20), (-40, -20), (20, 40), (20, 40))
    row = fluence(field(weights=(0, 0.25, 0.25, 1), leaf_layers=(layer,)))[CENTRE]
    assert row[[CENTRE - 15, CENTRE, CENTRE + 15]] == pytest.approx([25 + 1.5, 2, 75 + 0.5])


def test_leaves_along_y_make_the_mirror_image():
    opening = (np.linspace(-30, 0, 20), 20)
    along_x = fluence(field((-50, 10), (-20, 40), leaf_layers=(leaves(opening, opening),)))
    along_y = fluence(field((-20, 40), (-50, 10), leaf_layers=(leaves(opening, opening, axis="y"),)))
    assert along_y == pytest.approx(along_x.T)


def test_two_layers_of_leaves_multiply():
    row = fluence(field(leaf_layers=(leaves((-30, 10), (-30, 10)), leaves((-10, 30), (-10, 30), shift_mm=5))))[CENTRE]
    assert row[[CENTRE, CENTRE + 10, CENTRE + 20]] == pytest.approx([100, 2, 0.04])


def test_neighbouring_leaves_that_open_in_turn_lose_their_tongue_and_groove():
    odd, even = ((-70, np.where(np.arange(20) % 2 == parity, 70, -70)) for parity in (0, 1))
    column = fluence(field(weights=(0, 0.5, 0.5, 1), leaf_layers=(leaves(odd, odd, even, even),)))[30:50, CENTRE]
    assert column.mean() == pytest.approx(2 + 98 * (10 - 2 * LEAVES.tongue_mm) / 20)


def test_a_calibration_at_depth_holds_there():
    tank = water((-120, -100, -120), (120, 100, 120))
    assert dose_at((0, 0, 0), tank, field(), machine=CLINIC) == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize(("orientation_deg", "thin_edge"), [(0, (0, 1)), (90, (-1, 0))])
def test_a_wedge_has_its_factor_and_tilts_the_isodose_by_its_angle(orientation_deg, thin_edge):
    tank, box = water(), grid((-37.5, 70, -37.5), (37.5, 130, 37.5), (25, 20, 25))
    beam = field(wedge=Wedge("STANDARD", 45.0, orientation_deg, (True, True), "W45"))
    wedged, plain = (np.log(dose_on(box, tank, one, machine=CLINIC)) for one in (beam, field()))
    x, z = thin_edge
    rise, fall = (wedged[1 + z, 1, 1 + x] - wedged[1 - z, 1, 1 - x]) / 50, (wedged[1, 0, 1] - wedged[1, 2, 1]) / 40
    assert np.exp(wedged - plain)[1, 1, 1] == pytest.approx(0.49, rel=0.01)
    assert np.degrees(np.arctan2(rise, fall)) == pytest.approx(45, abs=1)


def test_a_motorised_wedge_counts_only_while_it_is_in():
    tank, wedge = water(), Wedge("MOTORIZED", 60.0, 0.0, (True, True, False, False), "1", 0.27)
    mixed, plain = (
        dose_at((0, 100, 0), tank, beam) for beam in (field(weights=(0, 0.6, 0.6, 1), wedge=wedge), field())
    )
    assert mixed / plain == pytest.approx(0.6 * 0.27 + 0.4, rel=0.01)


@pytest.mark.parametrize(("angle_deg", "half_mm", "usual"), [(60, 50, 0.66), (30, 50, 0.85), (60, 100, 0.42)])
def test_an_enhanced_dynamic_wedge_has_varians_usual_factor(angle_deg, half_mm, usual):
    tank, plain = water(), field((-half_mm, half_mm), (-half_mm, half_mm))
    wedged = dataclasses.replace(plain, wedge=Wedge("DYNAMIC", angle_deg, 180.0, (True, True), f"EDW{angle_deg}OUT"))
    assert dose_at((0, 100, 0), tank, wedged) / dose_at((0, 100, 0), tank, plain) == pytest.approx(usual, rel=0.04)


@pytest.mark.parametrize(
    ("energy_mv", "golden"), [(6, (0.2574, 0.4305, 1.1452, 1.8314)), (10, (0.3117, 0.4865, 1.1280, 1.6840))]
)
def test_a_60_degree_sweep_follows_varians_golden_table(energy_mv, golden):
    wedge = Wedge("DYNAMIC", 60.0, 0.0, (True, True), "EDW60IN")
    ramp, _ = ramp_of(field(y_mm=(-200, 55)), wedge, GENERIC.model_for(energy_mv, False), "")
    passed = ramp.passed(np.array([-150, -100, 0, 50, 55]), np.zeros(5))
    assert passed == pytest.approx([*np.divide(golden, golden[-1]), 1], rel=0.015)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"energy_mv": 18.0}, "uses 18 MV, and the generic machine has only 6 MV"),
        ({"energy_mv": 15.0, "is_unflattened": True}, "uses 15 MV FFF"),
        ({"source_axis_distance_mm": 1435.0}, "source 1435 mm from the isocentre"),
        ({"leaf_layers": (leaves((0, 9), (0, 9)), leaves((0, 9), (0, 9), axis="y"))}, "crossed layers"),
        ({"wedge": Wedge("STANDARD", 30.0, 0.0, (True, True), "W30")}, 'standard wedge "W30".*wedge factor'),
        ({"wedge": Wedge("STANDARD", 30.0, 0.0, (True, True), "W30", 1.0)}, "wedge factor"),
        ({"wedge": Wedge("DYNAMIC", 30.0, 0.0, (True, True), "1VW30")}, "only Varian's EDW"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(changes, cause):
    with pytest.raises(InputError, match=f'Beam "Field".*{cause}'):
        photon_notes(PhotonPlan((field(**changes),)), GENERIC)


def test_a_machine_comes_back_from_its_file(tmp_path):
    write_machine(CLINIC, tmp_path / "linac.json")
    assert read_machine(tmp_path / "linac.json") == CLINIC


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"calibration": {"gy_per_mu": 1, "ssd_mm": 1000, "depth_mm": None}}, "gy_per_mu is 1"),
        ({"calibration": {"gy_per_mu": 0.01, "ssd_mm": 1000}}, 'lacks the entry "depth_mm"'),
        ({"leaves": {"transmission": 1.5, "offset_mm": 0.8}}, "transmission is 1.5"),
        ({"jaw_transmision": 0.01}, "jaw_transmision"),
        ({"radii_mm": [0, 10]}, "radii_mm must rise"),
        ({"energies_mev": [0.1], "energy_fluence": [1]}, "mean energy"),
    ],
)
def test_a_slip_in_a_machine_file_is_refused(tmp_path, changes, cause):
    write_machine(CLINIC, path := tmp_path / "linac.json")
    contents = json.loads(path.read_text())
    contents["beams"][0] |= changes
    path.write_text(json.dumps(contents))
    with pytest.raises(InputError, match=f"linac.json.*{cause}"):
        read_machine(path)
