import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.goal_text import parse_goals
from DoseEvaluationLib.optimisation.goal_costs import goal_cost
from DoseEvaluationLib.optimisation.leaf_sequencing import sliding_window
from DoseEvaluationLib.optimisation.objective import Objective
from DoseEvaluationLib.optimisation.photon_field import PhotonField
from DoseEvaluationLib.optimisation.proton_field import ProtonField
from DoseEvaluationLib.optimisation.samples import samples_of
from DoseEvaluationLib.optimisation.solver import Solver
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.scenarios import planned_scenarios
from DoseEvaluationLib.spot_placement import lay_out_spots, reach_for
from DoseEvaluationLib.treated_volume import treated_volume
from DoseReadyLib.beam_geometry import BeamGeometry
from Testing.DoseEvaluation.planning.cases import LIMB, NERVE, TARGET

ROBUST = PlanSettings(robust=True)
BEAM = BeamGeometry((-8, 0, 0), 150.0)


@pytest.fixture(scope="module")
def volume():
    return treated_volume(TARGET, medium_of(LIMB, None, ROBUST.dose), ROBUST)


@pytest.fixture(scope="module")
def samples(volume):
    return samples_of(volume, [NERVE], [BEAM])


def test_samples_stand_for_the_volume_and_centre_of_a_sphere(samples):
    for name, radius_mm, centre_mm in (("PTV", 14, (-8, 0, 0)), ("Nerve", 7, (-8, 26, 0))):
        points_mm, volumes_cc = (each[samples.structures[name]] for each in (samples.points_mm, samples.volumes_cc))
        assert volumes_cc.sum() == pytest.approx(4 / 3 * np.pi * radius_mm**3 / 1000, rel=0.15)
        assert np.average(points_mm, 0, volumes_cc) == pytest.approx(centre_mm, abs=1)


@pytest.mark.parametrize(
    ("text", "is_met"),
    [
        ("Dmean < 32 Gy", True),
        ("Dmean < 28 Gy", False),
        ("Dmax <= 90%", False),
        ("Dmin > 1 Gy", False),
        ("D25% < 47 Gy", True),
        ("D25% > 47 Gy", False),
        ("V45Gy < 28%", True),
        ("V75% < 22%", False),
        ("V30Gy > 5 cc", True),
        ("V30Gy > 6.5 cc", False),
        ("CV15Gy > 20%", True),
        ("CV15Gy > 30%", False),
        ("DC25% < 17 Gy", True),
        ("DC25% < 13 Gy", False),
        ("gEUD(2) < 36 Gy", True),
        ("gEUD(2) < 33 Gy", False),
    ],
)
def test_a_goal_costs_nothing_exactly_where_a_dose_spread_evenly_from_0_to_60_gy_meets_it(samples, text, is_met):
    dose = np.zeros(len(samples.points_mm))
    dose[samples.target] = np.linspace(0, 1, samples.target.stop)
    goal = goal_cost(parse_goals(f"PTV: {text}")[0], samples, 60)
    assert (goal.miss(dose) < 0) == is_met
    assert (goal.cost(dose, np.zeros_like(dose)) == 0) == is_met


@pytest.mark.parametrize("radiation", ["proton", "photon"])
def test_the_gradient_is_the_slope_of_the_cost(volume, samples, radiation):
    if radiation == "proton":
        errors = planned_scenarios(BEAM, ROBUST)[:4]
        layout = lay_out_spots("", BEAM, volume, reach_for(ROBUST), errors)
        fields = [ProtonField(layout, errors, samples, "cpu") for _ in range(2)]
    else:
        fields = [PhotonField("", BEAM, GENERIC.model_for(6, False), volume.medium, samples, 2) for _ in range(2)]
    typed = parse_goals("Nerve: Dmax < 20 Gy; V10Gy < 30%; Dmean < 9 Gy; gEUD(8) < 15 Gy\nPTV: D90% > 61 Gy")
    objective = Objective([[f] for f in fields], samples, [goal_cost(g, samples, 60) for g in typed], ["Nerve"], 0)
    random = np.random.default_rng(0)
    weights = Solver(objective, "mean").weights
    weights *= random.uniform(0.5, 1.5, len(weights))
    gradient = objective(weights)[1]
    for way in (np.sign(gradient), random.random(len(weights))):
        step = 1e-3 * weights * way
        rise = objective(weights + step)[0] - objective(weights - step)[0]
        assert rise == pytest.approx(2 * gradient @ step, rel=0.005)


@given(st.integers(1, 5), st.integers(1, 16), st.integers(0, 1000))
@settings(max_examples=15, deadline=None)
def test_a_sliding_window_is_open_over_each_bixel_for_its_fluence(rows, columns, seed):
    random = np.random.default_rng(seed)
    fluence_mu = random.uniform(20, 40, (rows, columns)) * (random.random((rows, columns)) > 0.2)
    fluence_mu[0, 0] = 40
    edges_mm = np.arange(columns + 1) * 5.0 - 20
    total_mu, leaves = sliding_window(fluence_mu, edges_mm, 30)
    points = np.arange(len(leaves.positions_mm))
    moving_mm = np.apply_along_axis(
        lambda mm: np.interp(points[-1] * np.linspace(0, 1, 2000), points, mm),
        0,
        leaves.positions_mm[..., 30 : 30 + rows],
    )
    centres_mm = edges_mm[:-1] + 2.5
    is_open = (moving_mm[:, 0, :, None] < centres_mm) & (centres_mm < moving_mm[:, 1, :, None])
    # Leaves move evenly between control points, a hundredth of the MU apart, and never quite close.
    assert total_mu * is_open.mean(axis=0) == pytest.approx(fluence_mu, abs=0.015 * total_mu + 1)
    assert np.diff(leaves.positions_mm, axis=1).min() >= 0.5
    assert np.diff(leaves.positions_mm, axis=0).min() > -0.3
    assert np.delete(leaves.positions_mm, np.s_[30 : 30 + rows], axis=2).max() < edges_mm[0]
