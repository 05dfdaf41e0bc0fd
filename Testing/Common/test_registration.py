import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from DoseReadyLib.registration.mutual_information import MutualInformation
from DoseReadyLib.registration.penalties import Penalties
from DoseReadyLib.registration.samples import lattice_points
from DoseReadyLib.registration.spline import SampledSpline, SplineGrid, adjoint, evaluate

grids = st.builds(SplineGrid, st.tuples(*[st.floats(20, 300)] * 3).map(np.array), st.tuples(*[st.integers(1, 4)] * 3))
GRID = SplineGrid(np.array([60.0, 80.0, 100.0]), (2, 3, 3))


def random_field(grid, seed=0):
    return np.random.default_rng(seed).normal(size=(3, *grid.shape))


def linear_field(matrix):
    """A cubic B-spline reproduces a linear map whose values are its coefficients."""
    knots = tuple((np.arange(-1, n + 2) / n - 0.5) * size for n, size in zip(GRID.cells, GRID.extent_mm, strict=True))
    return ((matrix - np.eye(3)) @ lattice_points(knots)).reshape(3, *GRID.shape)


def penalties(rigid_share):
    axes = GRID.dense_axes(2)
    return Penalties(GRID, axes, np.full(lattice_points(axes).shape[1], rigid_share), 1.0)


@given(grids)
def test_the_splines_adjoint_passes_the_dot_product_test(grid):
    bases, coefficients = grid.bases(grid.dense_axes(3)), random_field(grid)
    field = evaluate(bases, random_field(grid, 1))
    assert np.vdot(evaluate(bases, coefficients), field) == pytest.approx(np.vdot(coefficients, adjoint(bases, field)))


@given(grids)
def test_a_spline_at_chosen_points_is_the_whole_one_there_and_so_is_its_adjoint(grid):
    bases, coefficients = grid.bases(grid.dense_axes(3)), random_field(grid).astype(np.float32)
    whole = evaluate(bases, coefficients).reshape(3, -1)
    chosen = np.random.default_rng(0).random(whole.shape[1]) < 0.5
    sampled, there = SampledSpline(bases, np.flatnonzero(chosen)), np.ascontiguousarray(whole[:, chosen])
    np.testing.assert_allclose(sampled.added_to(there, coefficients), 2 * there, atol=1e-4)
    np.testing.assert_allclose(sampled.adjoint(there), adjoint(bases, whole * chosen), atol=1e-3)


@given(grids)
def test_doubling_the_control_points_keeps_the_field(grid):
    axes, (finer, coefficients) = grid.dense_axes(3), grid.doubled(random_field(grid))
    assert evaluate(finer.bases(axes), coefficients) == pytest.approx(
        evaluate(grid.bases(axes), random_field(grid)), abs=1e-4
    )


def test_bone_may_turn_freely_but_not_shear_as_soft_tissue_may():
    turn, shear = Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix(), np.eye(3) + 0.1 * np.eye(3, k=1)
    assert penalties(1)(linear_field(turn))[0] == pytest.approx(0, abs=1e-4)
    assert penalties(0)(linear_field(shear))[0] == pytest.approx(0, abs=1e-4)
    assert penalties(1)(linear_field(shear))[0] > 1


def test_the_penalties_gradient_is_their_slope():
    cost, at, along = penalties(0.01), 12 * random_field(GRID), random_field(GRID, 1)
    slope = (cost(at + 1e-4 * along)[0] - cost(at - 1e-4 * along)[0]) / 2e-4
    assert np.vdot(cost(at)[1], along) == pytest.approx(slope, rel=1e-3)


def test_four_tissues_that_match_one_to_one_share_log_four_nats():
    tissue = np.indices((8, 8, 8))[0] // 2
    metric = MutualInformation(np.array([0.6, 0.1, 0.9, 0.35])[tissue].ravel(), (tissue + 0.5) / 4)
    assert -metric(np.indices(tissue.shape).reshape(3, -1).astype(float))[0] == pytest.approx(np.log(4), abs=1e-3)


def test_the_gradient_of_mutual_information_is_its_slope():
    random = np.random.default_rng(0)
    volume = 0.5 + 6 * ndimage.gaussian_filter(random.normal(size=(24, 24, 24)), 3)
    at = random.uniform(2, 21, (3, 20_000))
    metric = MutualInformation(1 - ndimage.map_coordinates(volume, at + 0.7, order=1), volume)
    slope = (metric(at + 0.01)[0] - metric(at - 0.01)[0]) / 0.02
    assert metric(at)[1].sum() == pytest.approx(slope, rel=0.02)
