import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ScatterCorrectionLib.simulation.breaths import depths_of, draw_breathing

TIMES_S = np.arange(0, 400, 0.02)
DEPTHS = np.cos(np.arange(10) * np.pi / 10) ** 2


def peaks_of(breathing):
    return np.flatnonzero(np.diff(breathing.phase) < 0) + 1


@pytest.mark.parametrize("first", [0, 3, 5])
def test_the_phase_with_the_lowest_diaphragm_is_the_inhaled_one_whatever_its_number(first):
    depths = np.roll(DEPTHS, first)
    levels = 1000 * np.clip((20 - 10 * depths[:, None] - np.arange(40)) / 12 + 0.5, 0, 1)
    np.testing.assert_allclose(depths_of(levels.astype(np.int16)[:, None, None]), depths, atol=0.03)


def test_regular_breathing_passes_through_the_phases_evenly():
    breathing = draw_breathing(DEPTHS, TIMES_S, 4.0, 0.0, np.random.default_rng(0))
    np.testing.assert_allclose(breathing.shares.mean(axis=0), 0.1, atol=1e-3)
    np.testing.assert_allclose(breathing.depth, np.cos(np.pi * breathing.phase) ** 2, atol=0.03)
    np.testing.assert_allclose(np.diff(TIMES_S[peaks_of(breathing)]), 4.0, atol=0.03)


def test_irregular_breaths_vary_in_length_and_depth_about_the_period():
    breathing = draw_breathing(DEPTHS, TIMES_S, 4.0, 0.2, np.random.default_rng(0))
    lengths_s, reached = np.diff(TIMES_S[peaks_of(breathing)]), breathing.depth[peaks_of(breathing)]
    assert lengths_s.mean() == pytest.approx(4.0, rel=0.06)
    assert 0.4 < lengths_s.std() < 1.0
    # The mean of a half-normal shortfall is its scale times sqrt(2 / pi).
    assert reached.mean() == pytest.approx(1 - 0.2 * np.sqrt(2 / np.pi), abs=0.04)
    assert np.abs(np.diff(breathing.depth)).max() < 0.05


@given(st.lists(st.floats(0, 1), max_size=10), st.integers(0, 11), st.floats(0, 0.4))
def test_every_frame_is_a_mixture_of_two_neighbouring_phases_at_most(others, first, irregularity):
    depths = np.roll([0.0, 1.0, *others], first)
    shares = draw_breathing(depths, TIMES_S[:2000:7], 3.0, irregularity, np.random.default_rng(first)).shares
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (shares >= 0).all()
    np.testing.assert_allclose((shares + np.roll(shares, 1, axis=1)).max(axis=1), 1)
