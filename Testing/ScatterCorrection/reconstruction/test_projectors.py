from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.projectors import Projector, back_project, from_native, project, to_native
from Testing.cuda_simulator import assert_cuda_equals_cpu
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_projections, phantom, voxelised


def tuples(items, count):
    return st.tuples(*[items] * count)


@st.composite
def set_ups(draw):
    """Any size, any ratio of pixel to voxel, and shadows that miss the detector in part or altogether."""
    grid = Grid(
        draw(tuples(st.integers(1, 40), 3)), draw(tuples(st.floats(0.5, 6), 3)), draw(tuples(st.floats(-30, 30), 3))
    )
    angles_deg = draw(st.lists(st.sampled_from([0, 45, 90, 180]) | st.floats(-400, 400), min_size=1, max_size=4))
    geometry = Geometry.circular(
        angles_deg, draw(tuples(st.integers(1, 70), 2)), 1.0, 600, 900, draw(tuples(st.floats(-20, 20), 2))
    )
    heights_mm = np.full(len(geometry), draw(st.floats(-10, 10)))
    return grid, replace(geometry, pixel_mm=draw(tuples(st.floats(0.3, 15), 2)), source_heights_mm=heights_mm)


def noise(grid, geometry):
    rng = np.random.default_rng(0)
    return rng.random(grid.shape, np.float32), rng.random((len(geometry), *geometry.shape), np.float32)


@given(set_ups())
def test_back_projection_is_the_adjoint_of_projection(set_up):
    volume, frames = noise(*set_up)
    forward = np.vdot(project(volume, *set_up).astype(float), frames)
    assert np.vdot(back_project(frames, *set_up).astype(float), volume) == pytest.approx(forward, rel=2e-5, abs=1e-3)


@given(set_ups())
def test_a_large_pixel_holds_the_mean_of_the_small_ones_that_fill_it(set_up):
    grid, coarse = set_up
    fine = replace(coarse, shape=tuple(3 * n for n in coarse.shape), pixel_mm=tuple(s / 3 for s in coarse.pixel_mm))
    volume = noise(grid, coarse)[0]
    means = project(volume, grid, fine).reshape(-1, coarse.shape[0], 3, coarse.shape[1], 3).mean(axis=(2, 4))
    np.testing.assert_allclose(project(volume, grid, coarse), means, rtol=2e-3, atol=5e-3)


@pytest.mark.parametrize(("angle_deg", "path_mm"), [(0, 60), (90, 90), (30, 60 / np.cos(np.pi / 6)), (180, 60)])
def test_the_central_ray_through_a_box_has_the_length_of_its_chord(angle_deg, path_mm):
    grid = Grid((45, 20, 7), (2.0, 3.0, 5.0))
    frames = project(np.ones(grid.shape), grid, Geometry.circular([angle_deg], (5, 5), 2.0))
    assert frames[0, 2, 2] == pytest.approx(path_mm, rel=2e-3)


@pytest.mark.parametrize("pixel_mm", [1.5, 4.0, 12.0])
def test_ellipsoids_cast_the_shadows_of_the_closed_form(pixel_mm):
    shapes, grid, count = phantom(length_mm=150), Grid((118, 90, 78), (2.0,) * 3), int(300 / pixel_mm)
    geometry = Geometry.circular([10, 133, 270], (count, count), pixel_mm, centres_mm=[(60, 5), (-40, 0), (0, -20)])
    geometry = replace(geometry, source_heights_mm=np.array([0.0, 8, -8]))
    exact = exact_projections(shapes, geometry, rays_per_side=int(pixel_mm) + 1)
    frames = project(voxelised(shapes, grid, 2), grid, geometry)
    assert np.sqrt(np.mean((frames - exact) ** 2)) < 0.005 * exact.max()
    assert frames.sum() == pytest.approx(exact.sum(), rel=1e-3)


def test_a_ball_on_the_left_and_towards_the_head_falls_where_similar_triangles_put_it():
    grid = Grid((20, 20, 20), (1.0,) * 3, (50.0, 0.0, 30.0))
    ball = voxelised([Ellipsoid("Ball", grid.centre_mm, (8,) * 3, 1000)], grid)
    geometry = Geometry.circular([0, 90, 180], (120, 120), 1.5, 1000, 1500)
    frames = project(ball, grid, geometry)
    u_mm = (frames.sum(axis=1) * geometry.columns_mm()).sum(axis=1) / frames.sum(axis=(1, 2))
    v_mm = (frames.sum(axis=2) * geometry.rows_mm()).sum(axis=1) / frames.sum(axis=(1, 2))
    assert u_mm == pytest.approx([75, 0, -75], abs=0.03)
    assert v_mm == pytest.approx([45, 30 * 1500 / 950, 45], abs=0.03)


def test_chosen_frames_and_a_support_are_parts_of_the_whole_projection():
    grid, geometry = Grid((19, 23, 11), (4.0,) * 3), Geometry.circular(np.arange(300), (13, 17), 8.0)
    (volume, frames), chosen = noise(grid, geometry), np.arange(299, 0, -2)
    support = volume[0] > 0.5
    projector = Projector(grid, geometry, support=support)
    expected = project(volume * support, grid, geometry)[chosen]
    np.testing.assert_allclose(projector.forward(to_native(volume), chosen).transpose(0, 2, 1), expected, atol=1e-3)
    frames[::2] = 0
    smeared = from_native(projector.back(frames[chosen].transpose(0, 2, 1), chosen))
    np.testing.assert_allclose(smeared, back_project(frames, grid, geometry) * support, rtol=1e-4)


def test_air_casts_no_shadow_and_the_job_reports_its_progress():
    grid, fractions = Grid((4, 4, 4), (4.0,) * 3), []
    with progress.listening(lambda fraction, _: fractions.append(fraction)):
        assert not project(np.zeros(grid.shape), grid, Geometry.circular(np.arange(300), (4, 4), 8.0)).any()
    assert fractions == sorted(fractions) and len(set(fractions)) > 2 and fractions[-1] == 1


def test_what_would_be_read_out_of_bounds_is_refused():
    grid, geometry = Grid((4, 5, 6), (4.0,) * 3), Geometry.circular([0, 10], (7, 8), 8.0)
    with pytest.raises(ValueError, match="shape"):
        project(np.ones((4, 5, 6)), grid, geometry)
    with pytest.raises(ValueError, match="shape"):
        back_project(np.ones((2, 8, 7)), grid, geometry)
    with pytest.raises(InputError, match="past the X-ray source"):
        Projector(replace(grid, centre_mm=(0, 995, 0)), geometry)
    with pytest.raises(InputError, match="not a number"):
        Projector(grid, Geometry.circular([0, np.nan], (7, 8), 8.0))
    with pytest.raises(InputError, match="above zero"):
        Projector(grid, replace(geometry, pixel_mm=(8.0, -8.0)))


def both_ways(device):
    results = {}
    for name, pixel_mm, shape in [("fine", 1.1, (35, 12)), ("coarse", 9.0, (5, 3))]:
        grid = Grid((3, 2, 19), (4.0, 3.0, 1.5), (1.0, 2.0, -3.0))
        geometry = Geometry.circular([20, 135], shape, pixel_mm, centres_mm=(2, -1))
        volume, frames = noise(grid, geometry)
        results[f"forward_{name}"] = project(volume, grid, geometry, device)
        results[f"back_{name}"] = back_project(frames, grid, geometry, device)
    return results


def test_the_cuda_launchers_give_what_the_vector_ones_give(tmp_path):
    assert_cuda_equals_cpu(both_ways, tmp_path)
