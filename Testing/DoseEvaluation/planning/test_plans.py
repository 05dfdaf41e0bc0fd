import subprocess
from dataclasses import replace

import numpy as np
import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseEvaluationLib.standalone import plan_for
from DoseReadyLib.errors import InputError
from DoseReadyLib.structures import StructureSet
from Testing.DoseEvaluation.planning.cases import LIMB, NERVE, STRUCTURES, TARGET, chest, histograms, make_plan
from Testing.DoseEvaluation.protons.phantoms import ball, limb

GOALS = "Nerve: Dmax < 40 Gy; Dmean < 25%; V30Gy < 5%\nPTV: D95% >= 95%"
ROUGH = DoseSettings(dose_spacing_mm=3, uncertainty_percent=2)
ANOTHER_SEED = replace(ROUGH, dose_seed=7)


def assert_even(dvh, prescription_gy=60):
    """ICRU's 95% to 107%."""
    assert dvh.mean_gy == pytest.approx(prescription_gy, rel=0.005)
    assert 0.95 < dvh.dose_at_percent(98) / prescription_gy < dvh.dose_at_percent(2) / prescription_gy < 1.07


@pytest.mark.parametrize(
    "values", [{"modality": "photon", "energy_mv": 10}, {"gantry_angles_deg": (90, 270), "optimise_beams": "together"}]
)
def test_the_goals_are_met_by_the_written_plan_as_reported(tmp_path, program, values):
    made = plan_for(LIMB, STRUCTURES, PlanSettings(objectives=GOALS, **values))
    file = write_plan(made.plan, tmp_path / "plan.dcm")
    found = histograms(read_plan(file))
    assert_even(found["PTV"])
    nerve = found["Nerve"]
    measured = [nerve.max_gy, nerve.mean_gy / 0.6, nerve.percent_at_dose(30), found["PTV"].dose_at_percent(95) / 0.6]
    assert [goal.value for goal in made.goals] == pytest.approx(measured, abs=0.01)
    assert [goal.outcome for goal in made.goals] == ["pass"] * 4
    assert "Error" not in subprocess.run([program("dciodvfy"), file], capture_output=True, encoding="utf-8").stderr


def test_an_organ_that_is_only_named_gets_less_dose_and_the_target_no_less():
    photons = PlanSettings(modality="photon", beams=5)
    plain, sparing = (
        histograms(make_plan(LIMB, TARGET, replace(photons, organs=o), None, STRUCTURES)) for o in ((), ("nerve",))
    )
    assert sparing["Nerve"].mean_gy < 0.7 * plain["Nerve"].mean_gy
    assert_even(sparing["PTV"])


def test_an_impossible_goal_is_reported_as_missed_and_the_prescription_holds():
    structures = StructureSet((TARGET, replace(ball(LIMB, (-8, 10, 0), 7), name="Nerve")))
    made = plan_for(LIMB, structures, PlanSettings(modality="photon", beams=3, objectives="Nerve: Dmax < 1 Gy"))
    assert made.goals[0].outcome == "fail"
    assert "meeting 0 of 1" in made.headline
    assert any("uneven" in note for note in made.notes)
    assert histograms(made.plan)["PTV"].mean_gy == pytest.approx(60, rel=1e-3)


def test_beams_optimised_alone_each_give_their_share_from_any_couch_angle():
    settings = PlanSettings(gantry_angles_deg=(90, 250), couch_angles_deg=(0, -10), range_shifter="on")
    plan = make_plan(LIMB, TARGET, settings)
    assert [(beam.geometry.couch_deg, beam.range_shifter.water_thickness_mm) for beam in plan.beams] == [
        (0, 75),
        (350, 75),
    ]
    for beam in plan.beams:
        assert_even(histograms(replace(plan, beams=(beam,)))["PTV"], 30)


def test_no_spot_is_under_the_least_weight_and_d95_can_be_prescribed():
    plan = make_plan(LIMB, TARGET, PlanSettings(least_spot_protons=1.5e7, prescribed_to="D95"))
    assert min(layer.weights.min() for layer in plan.beams[0].layers) >= 1.5e7
    dvh = histograms(plan)["PTV"]
    assert dvh.dose_at_percent(95) == pytest.approx(60, rel=1e-4)
    assert dvh.dose_at_percent(2) < 1.07 * 60


def test_a_clinics_machine_gives_its_plan_the_prescription(tmp_path, real_data):
    dose = DoseSettings(machine=str(real_data("proton-water-raystation") / "beam_model" / "DCPT_beam_model__v5.csv"))
    plan = make_plan(LIMB, TARGET, PlanSettings(gantry_angles_deg=(90,), dose=dose))
    assert_even(histograms(read_plan(write_plan(plan, tmp_path / "plan.dcm")), settings=dose)["PTV"])


def test_one_photon_beam_goes_through_the_bone_and_several_keep_off_a_cut_face():
    (beam,) = quick_plan(LIMB, TARGET, PlanSettings(modality="photon", beams=1)).beams
    assert beam.geometry.gantry_deg == pytest.approx(90, abs=30)
    ct = limb(high_mm=(40, 70, 50))
    plan = quick_plan(ct, ball(ct), PlanSettings(modality="photon"))
    assert len(plan.beams) >= 3
    assert not any(45 < beam.geometry.gantry_deg < 135 for beam in plan.beams)
    assert_even(histograms(plan, ct, StructureSet((ball(ct),)))["Ball"])


def test_photons_leave_out_the_build_up_region_and_do_not_burn_what_lies_under_it():
    structures = StructureSet((ball(LIMB, (0, -42, 0), 12),))
    made = plan_for(LIMB, structures, PlanSettings(modality="photon", beams=5))
    assert any("of the skin" in note for note in made.notes)
    assert made.histograms["Ball"].dose_at_percent(50) == pytest.approx(60, rel=0.015)
    assert made.histograms["Ball"].max_gy < 1.1 * 60


def test_a_solid_tumour_in_lung_gets_its_prescription_by_monte_carlo_and_evenly_once_corrected(tmp_path):
    ct, settings = chest(15), PlanSettings(gantry_angles_deg=(0,), dose=ROUGH)
    structures = StructureSet((ball(ct, (0, 0, 0), 15),))
    quick = histograms(quick_plan(ct, structures.structures[0], settings), ct, structures, ANOTHER_SEED)["Ball"]
    made = plan_for(ct, structures, settings)
    corrected = histograms(made.plan, ct, structures, ANOTHER_SEED)["Ball"]
    assert (quick.mean_gy, corrected.mean_gy) == pytest.approx((60, 60), rel=0.01)
    assert corrected.dose_at_percent(95) > max(0.94 * 60, quick.dose_at_percent(95))
    as_written = histograms(read_plan(write_plan(made.plan, tmp_path / "plan.dcm")), ct, structures, ROUGH)["Ball"]
    assert made.histograms["Ball"].summary() == pytest.approx(as_written.summary(), abs=0.02)


def test_the_itv_override_adds_cover_for_a_larger_tumour_and_leaves_the_dose_on_the_real_ct_right():
    ct, filled, settings = chest(), chest(15), PlanSettings(gantry_angles_deg=(0,), dose=ROUGH)
    structures = StructureSet((ball(ct, (0, 0, 0), 15),))
    plain = quick_plan(ct, structures.structures[0], settings)
    overridden = make_plan(ct, structures.structures[0], replace(settings, itv_override=True))
    assert any("override is not stored" in note for note in overridden.provenance.notes)
    assert_even(histograms(overridden, ct, structures, ANOTHER_SEED)["Ball"])
    assert histograms(plain, filled, structures, ANOTHER_SEED)["Ball"].dose_at_percent(95) < 0.85 * 60
    assert histograms(overridden, filled, structures, ANOTHER_SEED)["Ball"].dose_at_percent(95) > 0.94 * 60


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"organs": ("Cord",)}, 'no structure "Cord"'),
        ({"organs": ("ptv",)}, "cannot be spared"),
        ({"objectives": "Cord: Dmax < 45 Gy"}, "not among the structures"),
        ({"objectives": "Nerve: low"}, "is not a goal"),
        ({"gantry_angles_deg": (0, 90, 180), "couch_angles_deg": (0, 10)}, "one for each"),
        ({"gantry_angles_deg": (90,), "couch_angles_deg": (90,)}, "cuts the body"),
        ({"gantry_angles_deg": (270,), "range_shifter": "off"}, "allow a range shifter"),
        ({"modality": "photon", "energy_mv": 7}, "has only"),
        ({"modality": "photon", "itv_override": True}, "are for protons"),
        ({"setup_error_mm": 3}, "Add --robust"),
        ({"least_spot_protons": 1e10, "gantry_angles_deg": (90,)}, "too heavy"),
    ],
)
def test_what_cannot_be_planned_is_refused_with_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        plan_for(LIMB, STRUCTURES, PlanSettings.from_values(values))


def test_organs_alone_are_not_guessed_to_be_the_target():
    organs = StructureSet((NERVE, replace(TARGET, name="Muscle", kind="ORGAN")))
    with pytest.raises(InputError, match="Name one with --target"):
        plan_for(LIMB, organs, PlanSettings())


def test_an_evaluation_without_a_plan_makes_photon_beams_for_the_goals():
    planning = PlanSettings(modality="photon", objectives="Nerve: Dmean < 15 Gy")
    found = evaluate(LIMB, LIMB, EvaluationSettings(plan=planning), structures=STRUCTURES)
    assert len(found.plan.beams) == 7
    assert_even(found.reference_dvhs["PTV"])
    assert found.reference_dvhs["Nerve"].mean_gy < 15


def test_a_plan_is_the_same_every_time():
    first, second = (make_plan(LIMB, TARGET, PlanSettings(modality="photon", beams=2)) for _ in range(2))
    assert np.array_equal(*(plan.beams[1].leaf_layers[0].positions_mm for plan in (first, second)))
