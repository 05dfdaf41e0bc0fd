from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.second_pass import fdk_in_two_passes
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_scan, phantom, region_errors, voxelised

TURN_DEG = np.arange(0.3, 360, 2)
WATER = Ellipsoid("Water", (0, 0, 0), (100, 80, 3000), 1000)
SLAB = Grid((70, 60, 3), (3.0,) * 3)


def orbit(angles_deg=TURN_DEG, shift_mm=0.0, rows=72, flex_mm=0.0):
    angles = np.radians(angles_deg)
    centres_mm = np.column_stack([shift_mm + flex_mm * np.sin(angles + 1), flex_mm * np.cos(2 * angles)])
    return Geometry.circular(angles_deg, (rows, 128), 3.2, centres_mm=centres_mm)


def in_hu(mu):
    return 1000 * (mu / WATER_MU_PER_MM - 1)


def radius_mm(grid):
    x_mm, y_mm, _ = grid.axes_mm()
    return np.hypot(x_mm, y_mm[:, None])


@pytest.mark.parametrize(
    ("geometry", "width_mm"),
    [
        pytest.param(orbit(), 220, id="whole turn"),
        pytest.param(orbit(137 - np.arange(0, 200, 1.5), flex_mm=2), 220, id="short, backwards, with flex"),
        pytest.param(orbit(np.cumsum(2 + np.sin(np.arange(190) / 9)), 115, flex_mm=3), 320, id="shifted, uneven, 380°"),
        pytest.param(orbit(shift_mm=-190), 320, id="narrow overlap"),
        pytest.param(replace(orbit(), source_heights_mm=np.full(180, 9.0)), 220, id="raised source"),
        pytest.param(orbit(), 320, id="truncated"),
    ],
)
def test_each_region_of_a_phantom_comes_back_within_5_hu_and_a_fifth_of_a_millimetre(geometry, width_mm):
    shapes, grid = phantom(width_mm), Grid((width_mm // 2, width_mm // 3, 58), (2.0,) * 3, (1.0, 2.0, 5.0))
    mu = fdk(exact_scan(shapes, geometry), grid)
    errors_hu, errors_mm = region_errors(mu, grid, shapes, field_of_view(geometry, grid))
    assert max(map(abs, errors_hu.values())) < 5, errors_hu
    assert max(errors_mm.values()) < 0.2, errors_mm


@pytest.mark.parametrize("shift_mm", [190, -197, 201])
def test_a_narrow_overlap_leaves_no_disc_or_ring_on_the_axis(shift_mm):
    scan = exact_scan([WATER], orbit(np.arange(360), shift_mm, rows=12, flex_mm=1))
    assert np.abs(in_hu(fdk(scan, SLAB))[:, radius_mm(SLAB) < 25]).max() < 10


def test_a_ball_of_water_does_not_sag_far_from_the_midplane():
    """Plain FDK loses 3 z² / 2 R² on the axis, 10 HU here, and a third of that is not measured by a circle."""
    scan = exact_scan([Ellipsoid("Water", (0, 0, 0), (120,) * 3, 1000)], orbit(TURN_DEG[::2], rows=128), 1)
    assert in_hu(fdk(scan, Grid((10, 10, 3), (3.0,) * 3, (0.0, 0.0, 80.0)))).mean() == pytest.approx(-3.2, abs=1.5)


def test_a_body_wider_than_the_detector_has_a_bright_rim_unless_it_is_extended():
    scan = exact_scan([replace(WATER, radii_mm=(180, 120, 3000))], orbit(rows=12))
    grid = Grid((80, 70, 1), (3.0,) * 3)
    inside = radius_mm(grid) < 110
    assert in_hu(fdk(scan, grid, FdkSettings(extend_truncated=False)))[0, inside].max() > 100
    assert np.abs(in_hu(fdk(scan, grid))[0, inside]).mean() < 8


def test_a_part_of_the_volume_is_the_same_alone_as_in_the_whole():
    scan, whole = exact_scan(phantom(), orbit(TURN_DEG[::2], 115), 1), Grid((60, 60, 30), (4.0,) * 3)
    part = Grid((7, 9, 5), (4.0,) * 3, (-66.0, 18.0, 30.0))
    np.testing.assert_allclose(in_hu(fdk(scan, part)), in_hu(fdk(scan, whole))[20:25, 30:39, 10:17], atol=0.5)


def test_large_voxels_hold_the_mean_of_what_lies_in_them():
    shapes, grid = phantom(), Grid((24, 20, 10), (10.0,) * 3)
    geometry = Geometry.circular(TURN_DEG[::2], (101, 203), 2.0)
    mu = fdk(exact_scan(shapes, geometry, 1), grid)
    assert np.abs(in_hu(mu) - in_hu(voxelised(shapes, grid, 6)))[field_of_view(geometry, grid)].mean() < 20


def test_smoothing_widens_a_ball_by_its_own_variance_along_every_axis():
    scan = exact_scan([Ellipsoid("Ball", (0, 0, 0), (8,) * 3, 1000)], Geometry.circular(TURN_DEG, (64, 64), 1.5))
    grid = Grid((27,) * 3, (2.0,) * 3)
    volumes = [fdk(scan, grid, FdkSettings(fdk_smoothing_mm=sigma_mm)) for sigma_mm in (2, 4)]
    for others in [(0, 1), (0, 2), (1, 2)]:
        less, more = (np.average(grid.axes_mm()[0] ** 2, weights=mu.sum(axis=others)) for mu in volumes)
        assert more - less == pytest.approx(4**2 - 2**2, rel=0.05)


def test_a_pixel_that_is_no_number_is_refused():
    frames = np.ones((180, 12, 128), np.float32)
    frames[100, 6, 3] = np.inf
    with pytest.raises(InputError, match="infinite or not numbers"):
        fdk(Scan(frames, orbit(rows=12)), SLAB)


def test_a_prior_removes_the_shading_from_arms_outside_the_field_and_brings_nothing_into_it():
    arms = [Ellipsoid("Arm", (x_mm, 20, 0), (45, 45, 3000), 1000) for x_mm in (-185, 185)]
    body, lesion = replace(WATER, radii_mm=(125, 100, 3000)), Ellipsoid("Lesion", (30, 0, 0), (20,) * 3, 500)
    scan = replace(exact_scan([body, *arms], orbit(rows=24), 1), isocentre_mm=(10.0, -200.0, 55.0))
    wide = Grid((120, 60, 9), (4.0,) * 3)
    prior = scan.placement.to_patient(wide, in_hu(voxelised([body, lesion, *arms], wide, 2)))
    grid = Grid((80, 60, 5), (3.0,) * 3)
    inside = body.radius_on(grid, -20) < 1
    plain, guided = (
        np.abs(gaussian_filter(in_hu(mu), 2)) for mu in (fdk(scan, grid), fdk_in_two_passes(scan, grid, prior))
    )
    assert guided[inside].mean() < 5 < plain[inside].mean() / 4
    assert guided[lesion.radius_on(grid) < 1].mean() < 5
