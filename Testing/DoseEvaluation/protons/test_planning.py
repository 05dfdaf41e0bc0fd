import numpy as np
import pytest

from DoseEvaluationLib.beam_choice import UnreachableTargetError
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.recalculation import recalculate
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib import files
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import mask_of, values_of
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.rasterize import structure_mask
from Testing.DoseEvaluation.protons.phantoms import ball, compare_ranges, grid, limb, painted

DOSE = DoseSettings()


def assert_uniform(plan, ct, target):
    """ICRU's 95% to 107%, with room to spare inside the target."""
    dose = recalculate(plan, ct, DOSE)
    relative = values_of(dose) / plan.prescription_gy
    inside = relative[structure_mask(target, dose)]
    assert inside.mean() == pytest.approx(1, abs=0.005)
    assert np.percentile(inside, [2, 98]) == pytest.approx(1, abs=0.025)
    assert relative.max() < 1.07


@pytest.fixture(scope="module")
def plan():
    return quick_plan(limb(), ball(limb()), PlanSettings())


def test_the_default_beam_crosses_the_bone_and_gives_a_uniform_dose(plan):
    assert plan.beams[0].geometry.gantry_deg == pytest.approx(90, abs=30)
    assert_uniform(plan, limb(), ball(limb()))


@pytest.mark.parametrize(
    ("fault", "passes"),
    [
        ({"bone_hu": 40}, False),
        ({"tissue_hu": 140}, False),
        ({"radius_mm": 59}, False),
        ({"bone_hu": 1100, "radius_mm": 54.5}, True),
    ],
)
def test_the_plan_tells_a_faulty_ct_from_a_good_one(plan, fault, passes):
    beam = compare_ranges(plan, limb(), limb(**fault), DOSE).beams[0]
    assert (beam.deviation_mm <= beam.tolerance_mm(2, 1)) == passes


def test_only_a_shallow_target_gets_the_range_shifter():
    ct = limb(radius_mm=62)
    target = ball(ct, (0, -44, 0), 12)
    plan = quick_plan(ct, target, PlanSettings(gantry_angles_deg=(0, -180), prescription_gy=20, fractions=4))
    assert [beam.range_shifter and beam.range_shifter.water_thickness_mm for beam in plan.beams] == [75, None]
    assert_uniform(plan, ct, target)


def test_a_target_that_reaches_the_last_slice_gets_a_uniform_dose():
    target = ball(limb(), (-8, 0, 45))
    assert_uniform(quick_plan(limb(), target, PlanSettings()), limb(), target)


def test_beams_keep_clear_of_a_cut_face_even_for_a_larger_outline():
    cut = {"high_mm": (40, 70, 50)}
    ct = with_provenance(limb(**cut), patient_position="FFS")
    plan = quick_plan(ct, ball(ct), PlanSettings(beams=2))
    assert all(beam.geometry.beam_to_patient()[0, 2] > -0.5 for beam in plan.beams)
    assert values_of(recalculate(plan, limb(radius_mm=57, **cut), DOSE)).max() == pytest.approx(60, rel=0.1)
    with pytest.raises(InputError, match="cuts the body where a beam from gantry 270° would enter"):
        quick_plan(ct, ball(ct), PlanSettings(gantry_angles_deg=(90, 270)))


def test_a_body_cut_on_every_side_has_no_plan_and_no_test_target():
    ct = limb((-36, -36, -50), (36, 36, 50))
    with pytest.raises(UnreachableTargetError, match="No beam can reach"):
        quick_plan(ct, ball(ct), PlanSettings())
    with pytest.raises(InputError, match="No test target"):
        choose_target(ct, ct_body(ct))


def test_a_target_beyond_230_mev_or_outside_the_body_is_refused():
    ct = painted(grid((-60, -20, -60), (60, 400, 60), 4), lambda x, y, z: np.where(y > 0, 0, -1000))
    with pytest.raises(InputError, match="beyond the reach of 230 MeV"):
        quick_plan(ct, ball(ct, (0, 350, 0)), PlanSettings(gantry_angles_deg=(0,)))
    with pytest.raises(InputError, match="outside the body"):
        quick_plan(limb(), ball(limb(), (55, 55, 0), 8), PlanSettings())


def test_the_test_target_is_always_the_same_and_lies_in_the_body_behind_bone():
    ct = limb(low_mm=(-44, -70, -50))
    body = ct_body(ct)
    target = choose_target(ct, body)
    assert np.array_equal(mask_of(target.mask), mask_of(choose_target(ct, body).mask))
    assert mask_of(body)[mask_of(target.mask)].all()
    beam = compare_ranges(quick_plan(ct, target, PlanSettings(), body), ct, ct, DOSE, body, body).beams[0]
    assert beam.bone_percent > 20
    assert beam.unstopped_percent == 0


def test_a_real_sarcoma_in_a_leg_cut_on_two_sides_gets_a_uniform_dose(real_data):
    case = real_data("sarcoma-leg") / "STS_050"
    ct, tumour = files.read_image(case / "ct.mha", "CT"), files.read_structures(case / "gtv.mha").structures[0]
    assert_uniform(quick_plan(ct, tumour, PlanSettings()), ct, tumour)
