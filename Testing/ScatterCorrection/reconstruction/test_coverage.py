from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.reconstruction.coverage import (
    coverage_of,
    default_grid,
    field_of_view,
    field_radius_mm,
    redundancy_weights,
)

TURN_DEG = np.arange(360.0)


def orbit(angles_deg, shift_mm=0.0):
    return Geometry.circular(angles_deg, (128, 128), 3.2, centres_mm=(shift_mm, 0))


def measured_per_line(geometry):
    """The weights, summed over the lines of each distance from the axis and direction, over the half turn's share."""
    fan = np.arctan(geometry.columns_mm() / 1536)
    direction = geometry.angles_rad[:, None] - fan
    weights = redundancy_weights(geometry) * coverage_of(geometry).steps_rad[:, None] / np.pi
    # Lines are counted evenly if the weights sum to 1 and have no harmonic. Odd ones change sign with the side.
    return [(weights * np.sign(fan) ** n * np.exp(1j * n * direction)).sum(axis=0) for n in range(4)]


@given(st.floats(-360, 360), st.integers(197, 500), st.sampled_from([-1, 1]))
def test_every_line_counts_once_whatever_the_arc_its_start_and_its_direction(start_deg, frames, direction):
    mean, *harmonics = (s + s[::-1] for s in measured_per_line(orbit(start_deg + direction * np.arange(frames))))
    np.testing.assert_allclose(mean / 2, 1, atol=0.005)
    assert np.abs(harmonics).max() < 0.02


@given(st.integers(-63, 63))
def test_opposite_columns_of_a_shifted_detector_share_a_weight_of_one(columns):
    geometry = orbit(TURN_DEG, 3.2 * columns)
    u_mm, weights = geometry.columns_mm()[0], redundancy_weights(geometry)[0]
    opposite = np.interp(-u_mm, u_mm, weights, left=0, right=0)
    used = np.abs(u_mm) < coverage_of(geometry).reach_mm - 3.2
    used &= np.abs(np.abs(u_mm) - coverage_of(geometry).near_mm) > 2
    np.testing.assert_allclose((weights + opposite)[used], 1, atol=1e-5)


@pytest.mark.parametrize(("shift_mm", "diameter_mm"), [(0, 264.3), (115, 407.7), (-190, 497.9)])
def test_the_field_is_the_circle_that_the_outermost_ray_touches(shift_mm, diameter_mm):
    assert 2 * field_radius_mm(orbit(TURN_DEG, shift_mm)) == pytest.approx(diameter_mm, abs=0.1)


def test_the_field_of_view_is_a_cylinder_with_conical_ends_that_fills_the_default_grid():
    geometry = orbit(TURN_DEG, 115)
    grid = default_grid(geometry, (4.0, 4.0, 2.0))
    assert grid.size == (102, 102, 134)
    x_mm, y_mm, z_mm = grid.axes_mm()
    radius_mm = np.hypot(x_mm, y_mm[:, None])
    expected = (radius_mm <= 203.83) & (np.abs(z_mm)[:, None, None] <= 204.8 * (1000 - radius_mm) / 1536)
    assert np.mean(field_of_view(geometry, grid) != expected) < 1e-3


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        (orbit(np.arange(150)), "arc of 150°, and needs 195°"),
        (orbit(50 - np.arange(190)), "arc of 190°, and needs 195°"),
        (orbit(np.arange(250), 115), "arc of 250°, and needs 360° with its shifted detector"),
        (orbit(np.r_[0:100, 180:270]), "no frames over 91°"),
        (orbit(np.zeros(50)), "arc of 0°"),
        (orbit(np.radians(TURN_DEG)), "arc of 6°"),
        (orbit([0]), "fewer than two frames"),
        (orbit(TURN_DEG, 210), "does not see the axis"),
        (orbit(np.r_[TURN_DEG, np.nan]), "not a number"),
        (replace(orbit(TURN_DEG), source_heights_mm=TURN_DEG / 4), "only circular orbits"),
    ],
)
def test_a_scan_that_cannot_give_a_volume_is_refused_with_the_cause(geometry, words):
    with pytest.raises(InputError, match=words):
        coverage_of(geometry)


def test_the_clustered_frames_of_one_breathing_phase_are_a_whole_turn_with_a_note():
    coverage = coverage_of(orbit(TURN_DEG[TURN_DEG % 30 < 3], 115))
    assert coverage.is_whole_turn and coverage.arc_rad == pytest.approx(2 * np.pi)
    assert "no frames over 28°" in coverage.notes[0]
    assert not coverage_of(orbit(TURN_DEG)).notes
