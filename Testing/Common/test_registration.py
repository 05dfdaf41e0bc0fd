from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from DoseReadyLib import threads
from DoseReadyLib.images import image_like, spacing_zyx_mm
from DoseReadyLib.registration.ct_to_ct import CT_SCALE
from DoseReadyLib.registration.mutual_information import MutualInformation
from DoseReadyLib.registration.penalties import Penalties
from DoseReadyLib.registration.placed_spline import PlacedSpline
from DoseReadyLib.registration.sampled_spline import SampledSpline
from DoseReadyLib.registration.samples import ImagePair, Level, apply, lattice_points
from DoseReadyLib.registration.sampling import sample
from DoseReadyLib.registration.sequence import register, scaled
from DoseReadyLib.registration.spline import SplineGrid
from DoseReadyLib.separable import along_axes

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


@given(grids, st.sampled_from([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]), st.floats(0.05, 1))
def test_a_spline_at_chosen_points_is_the_whole_one_there_and_passes_the_dot_product_test(grid, derivatives, share):
    bases, coefficients, random = (
        grid.bases(grid.dense_axes(3), derivatives),
        random_field(grid),
        np.random.default_rng(0),
    )
    whole = np.einsum("za,yb,xc,nabc->nzyx", *bases, coefficients, optimize=True)
    chosen = random.random(whole.shape[1:]) < share
    sampled, there = SampledSpline(bases, chosen), whole[:, chosen]
    np.testing.assert_allclose(sampled(coefficients), there, atol=1e-4)
    other = random.normal(size=there.shape).astype(np.float32)
    assert np.vdot(coefficients, sampled.adjoint(other)) == pytest.approx(np.vdot(there, other), abs=1e-3)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.integers(0, 999))
def test_sampled_values_and_gradients_agree_with_scipy_inside_the_volume_and_beyond_it(shape, seed):
    random = np.random.default_rng(seed)
    volume = random.random(shape, np.float32)
    at = (random.integers(-2, 7, (3, 600)) + random.uniform(0.1, 0.9, (3, 600))).astype(np.float32)
    expected = partial(ndimage.map_coordinates, volume.astype(float), order=1, mode="nearest")
    slopes = [(expected(at + step[:, None]) - expected(at - step[:, None])) / 0.1 for step in 0.05 * np.eye(3)]
    gradient = at.copy()
    np.testing.assert_allclose(sample(volume, gradient), expected(at), atol=1e-5)
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


@given(st.sampled_from([np.int16, np.uint16, np.float32]))
def test_values_are_put_on_the_metrics_scale_as_numpy_interpolates_them(kind):
    hu = np.random.default_rng(0).integers(-3000, 3000, (3, 20, 20)).astype(kind)
    np.testing.assert_allclose(scaled(hu, CT_SCALE), np.interp(hu, *CT_SCALE), atol=1e-6)


@given(st.tuples(*[st.floats(0.5, 3)] * 3), st.floats(2, 7))
def test_a_ramp_keeps_its_place_in_both_images_of_a_level(spacing_mm, step_mm):
    image = sitk.Image(np.rint(40 / np.array(spacing_mm)).astype(int).tolist(), sitk.sitkFloat32)
    image.SetSpacing(spacing_mm)
    pair = ImagePair(image, image, np.ones(image.GetSize()[::-1], bool))
    ramp = image_like(
        lattice_points(pair.lattice(spacing_zyx_mm(image))).sum(axis=0).reshape(pair.fixed_region.shape), image
    )
    level = Level.of(replace(pair, fixed=ramp, moving=ramp), step_mm)
    points_mm = lattice_points(level.axes)
    central = np.abs(points_mm).max(axis=0) < 7
    moving = ndimage.map_coordinates(level.moving, apply(level.to_index, points_mm), order=1)
    for values in (level.fixed_values.ravel(), moving):
        np.testing.assert_allclose(values[central], points_mm.sum(axis=0)[central], atol=0.01)


def test_an_even_stretch_and_a_rigid_motion_reach_the_transform_the_jacobian_and_the_strain():
    image = sitk.Image((25, 40, 20), sitk.sitkFloat32)
    image.SetSpacing((4, 2, 3))
    image.SetOrigin((-300, 120, 900))
    image.SetDirection(Rotation.from_rotvec([0.3, 0.1, -0.2]).as_matrix().ravel())
    everywhere, motion, stretch = np.ones((20, 40, 25), bool), np.eye(4), np.diag([1.1, 0.8, 1.0, 1.0])
    motion[:3] = np.c_[Rotation.from_rotvec([0.1, -0.2, 0.1]).as_matrix(), (5, -7, 11)]
    pair = ImagePair(image, image, everywhere)
    field = PlacedSpline(pair, motion, GRID, linear_field(stretch[:3, :3]).astype(np.float32))
    point = image.TransformIndexToPhysicalPoint((3, 31, 17))
    expected = pair.local_to_patient @ motion @ stretch @ np.linalg.inv(pair.local_to_patient) @ (*point, 1)
    assert field.transform().TransformPoint(point) == pytest.approx(expected[:3], abs=1e-3)
    assert (field.least_jacobian(), field.mean_strain(everywhere)) == pytest.approx((1.1 * 0.8, 0.2), abs=1e-4)


@given(grids)
def test_doubling_the_control_points_keeps_the_field(grid):
    axes, (finer, coefficients) = grid.dense_axes(3), grid.doubled(random_field(grid))
    assert along_axes(finer.bases(axes), coefficients) == pytest.approx(
        along_axes(grid.bases(axes), random_field(grid)), abs=1e-4
    )


def test_bone_may_turn_freely_but_not_shear_as_soft_tissue_may():
    turn, shear = Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix(), np.eye(3) + 0.1 * np.eye(3, k=1)
    assert penalties(1)(linear_field(turn))[0] == pytest.approx(0, abs=1e-4)
    assert penalties(0)(linear_field(shear))[0] == pytest.approx(0, abs=1e-4)
    assert penalties(1)(linear_field(shear))[0] > 1


def test_the_penalties_gradient_is_their_slope():
    cost, at, along = penalties(0.01), 12 * random_field(GRID), random_field(GRID, 1)
    slope = (cost(at + 0.01 * along)[0] - cost(at - 0.01 * along)[0]) / 0.02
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


@pytest.mark.parametrize("slices", [1, 12])
def test_a_smooth_shear_is_found_however_few_the_slices_and_however_many_the_cores(slices, monkeypatch):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(slices, 50, 50)), 2)
    hu = (40 * texture / texture.std()).astype(np.float32)
    z, y, x = np.indices(hu.shape)
    sheared = ndimage.map_coordinates(hu, [z, y, x + (y - 25) / 15], order=3, mode="nearest")
    ct, scale = sitk.GetImageFromArray(hu), ((-120, 120), (0, 1))
    ct.SetSpacing((2, 2, 3))
    found = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        deformation = register(image_like(scaled(sheared, scale), ct), x >= 0, ct, scale, [], 25.0)
        found.append(deformation.transform.TransformPoint((50, 80, 1.5 * (slices - 1))))
    assert found[0] == found[1]
    assert found[0][:2] == pytest.approx((52, 80), abs=0.3)
