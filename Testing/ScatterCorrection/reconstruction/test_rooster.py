from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.cycles import Breathing
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.rooster import rooster
from ScatterCorrectionLib.reconstruction.rooster_settings import RoosterSettings
from ScatterCorrectionLib.reconstruction.total_variation import denoise_in_space, to_temporal_corrections
from ScatterCorrectionLib.reconstruction.warping import inverted, resized, warped
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from Testing.ScatterCorrection.breathing_phantom import breathing_scan, chest, errors_hu, motion_for
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_projections

GRID = Grid((54, 38, 34), (6.0,) * 3)
QUICK = RoosterSettings(rooster_iterations=1, motion_iterations=0)


@pytest.fixture(scope="module")
def case():
    """The body is longer than the cone, and the detector is shifted."""
    return breathing_scan(frames=160, pixels=44, breaths=18, shift_mm=90, length_mm=900, detector_mm=400)


@pytest.fixture(scope="module")
def weights(case):
    return bin_weights(Breathing(case.depth, case.phase), 4)


@pytest.fixture(scope="module")
def without_motion(case, weights):
    return rooster(case.scan, GRID, weights, QUICK)


def test_without_a_prior_the_tumour_is_found_in_every_phase_and_streaks_go(case, weights):
    truth, seen, reports = case.truth(GRID, weights), field_of_view(case.scan.geometry, GRID), []
    with progress.listening(lambda fraction, _: reports.append(fraction)):
        phases = rooster(case.scan, GRID, weights)
    by_bin = [fdk(case.scan.of_frames(np.flatnonzero(weights.argmax(axis=1) == index)), GRID) for index in range(4)]
    assert max(case.tumour_errors_mm(phases, GRID, weights)) < 1
    assert max(errors_hu(phases, truth, seen)) < min(50, 0.5 * min(errors_hu(by_bin, truth, seen)))
    assert np.diff(reports).min() > -1e-9


def test_a_prior_s_motion_is_followed(case, weights, without_motion):
    motion = motion_for(case.bin_depths(weights), case.length_mm)
    aware = rooster(case.scan, GRID, weights, QUICK, motion)
    assert max(case.tumour_errors_mm(aware, GRID, weights)) < 1
    assert max(case.tumour_errors_mm(without_motion, GRID, weights)) > 1


def test_a_prior_that_breathes_half_as_deeply_does_not_hold_the_tumour_back(case, weights):
    motion = motion_for(np.multiply(case.bin_depths(weights), 0.5), case.length_mm)
    phases = rooster(case.scan, GRID, weights, replace(QUICK, motion_iterations=5), motion)
    assert max(case.tumour_errors_mm(phases, GRID, weights)) < 1


def test_lung_that_thins_as_it_fills_is_not_evened_out_between_the_phases(case, weights, without_motion):
    lungs = [Ellipsoid("Lung", lung.centre_mm, lung.radii_mm, -40) for lung in chest(0)[2:4]]
    thinning = case.depth[:, None, None] * exact_projections(lungs, case.scan.geometry)
    thinned = replace(case.scan, line_integrals=(case.scan.line_integrals + thinning).astype(np.float32))
    inside = np.any([lung.radius_on(GRID) < 0.7 for lung in lungs], axis=0)
    changes = np.subtract(rooster(thinned, GRID, weights, QUICK), without_motion)[:, inside].mean(axis=1)
    assert np.ptp(changes) * 1000 / WATER_MU_PER_MM == pytest.approx(40 * np.ptp(case.bin_depths(weights)), rel=0.15)


def test_a_small_volume_off_the_centre_holds_the_same_values_as_the_whole(case, weights, without_motion):
    small = Grid((10, 12, 8), GRID.spacing_mm, (66.0, 12.0, -24.0))
    part = rooster(case.scan, small, weights, QUICK)[0]
    np.testing.assert_allclose(part, without_motion[0][9:17, 15:27, 33:43], atol=2e-5)


def test_a_short_scan_of_a_body_wider_than_the_field_keeps_its_hu():
    case = breathing_scan(frames=100, pixels=44, breaths=15, arc_deg=200, length_mm=900, detector_mm=400)
    weights = bin_weights(Breathing(case.depth, case.phase), 2)
    phases = rooster(case.scan, GRID, weights, QUICK)
    assert max(errors_hu(phases, case.truth(GRID, weights), field_of_view(case.scan.geometry, GRID))) < 50


def test_what_cannot_be_reconstructed_is_refused(case, weights):
    with pytest.raises(InputError, match="fewer phases"):
        rooster(case.scan, GRID, bin_weights(Breathing(case.depth, case.phase), 60))
    with pytest.raises(InputError, match="motion has 2 phases"):
        rooster(case.scan, GRID, weights, motion=motion_for([0, 1]))
    with pytest.raises(InputError, match="larger voxels"):
        rooster(case.scan, Grid((10, 10, 10), (0.2,) * 3), weights)
    with pytest.raises(InputError, match="nothing but air"):
        rooster(replace(case.scan, line_integrals=0 * case.scan.line_integrals), GRID, weights)


def test_total_variation_lowers_a_slab_by_twice_its_weight_over_its_thickness():
    for axis in range(3):
        slab = np.zeros((12, 5, 6), np.float32)
        slab[4:8] = 1
        volume = np.moveaxis(slab, 0, axis).copy()
        denoise_in_space(volume, 0.1, np.ones(3), steps=150)
        np.testing.assert_allclose(np.moveaxis(volume, axis, 0), np.where(slab, 0.95, 0.025), atol=2e-3)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(2, 10), st.floats(0.01, 1), st.integers(0, 999))
def test_denoising_round_the_cycle_agrees_with_a_general_solver(count, weight, seed):
    phases = np.random.default_rng(seed).normal(size=(count, 300)).astype(np.float32)
    differences = np.roll(np.eye(count), 1, axis=0) - np.eye(count)
    dual = optimize.lsq_linear(differences, phases[:, -1], (-weight, weight), tol=1e-12).x
    to_temporal_corrections(phases, weight)
    np.testing.assert_allclose(phases[:, -1], -differences @ dual, atol=0.02)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.tuples(*[st.integers(1, 4)] * 3), st.integers(0, 999))
def test_warps_agree_with_scipy(shape, field_shape, seed):
    random = np.random.default_rng(seed)
    volume, field = random.random(shape, np.float32), random.normal(0, 0.2, (3, *field_shape)).astype(np.float32)
    zoom = np.divide(shape, field_shape)
    moves = [
        n * ndimage.zoom(f, zoom, order=1, mode="nearest", grid_mode=True) for n, f in zip(shape, field, strict=True)
    ]
    expected = ndimage.map_coordinates(volume, np.indices(shape) + moves, order=1, mode="nearest")
    np.testing.assert_allclose(warped(volume, field), expected, atol=1e-4)


def test_a_stretch_by_a_quarter_is_undone_by_a_squeeze_by_a_fifth():
    field = np.zeros((3, 4, 5, 20), np.float32)
    field[2] = 0.25 * (np.arange(20) - 9.5) / 20
    np.testing.assert_allclose(inverted(field), -0.8 * field, atol=1e-4)


def test_a_ramp_keeps_its_place_on_coarser_voxels():
    ramp = np.broadcast_to(np.arange(12, dtype=np.float32), (4, 4, 12))
    np.testing.assert_allclose(resized(ramp, (2, 2, 6))[0, 0, 1:-1], [2.5, 4.5, 6.5, 8.5], atol=1e-5)
