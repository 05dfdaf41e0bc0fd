from dataclasses import replace

import numpy as np
import pytest
import xraylib

from ScatterCorrectionLib.attenuation import ENERGIES_KEV, WATER
from ScatterCorrectionLib.simulation.beam import SLOPES, Beam, grid_transmission
from ScatterCorrectionLib.simulation.interactions import COMPTON, RAYLEIGH, interactions
from ScatterCorrectionLib.simulation.machines import MACHINES
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate
from Testing.ScatterCorrection.simulation.cylinders import Cylinder, counted_scatter, scatter_and_primary

QUIET = SimulationSettings(frames=1, columns=32, noise=False, voxel_mm=3, isocentre_mm=(0, 0, 0), photons=40_000)


def signals(cylinder, **changes):
    return scatter_and_primary(simulate([cylinder.ct(3.0)], replace(QUIET, **changes), keep_primary=True))


def central_ratio(radius_mm, **changes):
    scatter, primary = signals(Cylinder(radius_mm), mode="full", **changes)
    return scatter[0, 10:14, 14:18].mean() / primary[0, 10:14, 14:18].mean()


def test_forced_detection_agrees_with_counting_the_photons_that_hit():
    cylinder = Cylinder(80, (50, -60), 20, (30, -50))
    ours = signals(cylinder, frames=3, photons=100_000)[0][1].reshape(32, 2, 16).mean(axis=(0, 2))
    counted = counted_scatter(cylinder, Beam(QUIET), -60, 600_000, (1, 2))[0]
    # About 4000 photons hit each half, which leaves an error of 2%.
    np.testing.assert_allclose(ours, counted, rtol=0.06)


@pytest.mark.parametrize(("kind", "differential"), [(COMPTON, xraylib.DCS_Compt_CP), (RAYLEIGH, xraylib.DCS_Rayl_CP)])
def test_scattering_angles_follow_the_differential_cross_section(kind, differential):
    angles = np.linspace(0.003, np.pi, 1000)
    density = np.array([differential(WATER, 60.0, angle) for angle in angles]) * np.sin(angles)
    drawn = np.arccos(interactions().cosines[np.searchsorted(ENERGIES_KEV, 60), 0, kind])
    assert np.trapezoid(drawn) / (len(drawn) - 1) == pytest.approx(np.average(angles, weights=density), rel=0.02)


def test_behind_a_pelvis_scatter_outweighs_the_primary_and_behind_a_head_it_does_not():
    # Siewerdsen and Jaffray (2001) measured over 100% for a pelvis from a cone of 6 degrees; this one has 15.
    assert central_ratio(80, bow_tie=False) < 1 < central_ratio(160, bow_tie=False)


def test_a_bow_tie_and_a_grid_each_lower_the_scatter():
    bare = central_ratio(150, bow_tie=False)
    assert central_ratio(150) < 0.8 * bare
    assert central_ratio(150, bow_tie=False, scanner="varian") < 0.4 * bare


def test_a_grid_passes_its_open_share_straight_on_and_little_beyond_its_ratio():
    grid = MACHINES["varian"].grid
    passed = grid_transmission(grid)[np.searchsorted(ENERGIES_KEV, 50)]
    assert passed[0] == pytest.approx(1 - grid.lead_mm / grid.pitch_mm, abs=0.01)
    assert passed[SLOPES > 0.13].max() < 0.1


@pytest.mark.parametrize(("mode", "few"), [("full", 4), ("short", 5)])
def test_scatter_between_its_angles_is_what_transport_gives_there(mode, few):
    cylinder = Cylinder(70, (60, 30))
    many = 20 if mode == "full" else 21
    between = signals(cylinder, mode=mode, frames=many, scatter_step_deg=42, photons=15_000)[0][::5]
    direct = signals(cylinder, mode=mode, frames=few, scatter_step_deg=1, photons=15_000)[0]
    halves = [values.reshape(few, 32, 2, 16).mean(axis=(1, 3)) for values in (between, direct)]
    np.testing.assert_allclose(*halves, rtol=0.08)
