import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.choice import proton_engine_for
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.monte_carlo import engine
from DoseEvaluationLib.engines.monte_carlo.lattice import lattice_for
from DoseEvaluationLib.engines.proton_machine import GENERIC, ProtonMachine
from DoseEvaluationLib.engines.proton_source import PhaseSpace, Source, SpotComponent
from DoseEvaluationLib.ion_plan import RBE, RangeShifter
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, resample, values_of
from Testing.DoseEvaluation.protons import monte_carlo_cases as cases
from Testing.DoseEvaluation.protons import phantoms
from Testing.figures import ROOT

PSTAR_RANGES_MM = {100: 77.18, 150: 157.7, 200: 259.6}
PSTAR_100_MEV_PER_MM = 0.7289
GY_MM3_PER_MEV = 1.602177e-7
MCSQUARE_GY = {(0, 10): 0.964, (-5, 40): 0.822, (5, 40): 0.917, (5, 90): 1.437, (-5, 90): 1.105, (-5, 130): 1.324}


def run(case, grid=None, machine=GENERIC, protons=None, **settings):
    settings = DoseSettings(**{"uncertainty_percent": 3.0} | settings)
    return engine.proton_dose(case.plan.beams, case.medium, machine, grid or case.ct, settings, protons)


def water(plan, depth_mm=170):
    return cases.in_tank(lambda x, y, z: 0, plan, depth_mm)


def core_sigma_mm(profile, at_mm):
    """From the width at half the height, which the halo hardly moves."""
    width_mm = phantoms.fall_off_mm(at_mm, profile, 0.5) + phantoms.fall_off_mm(-at_mm[::-1], profile[::-1], 0.5)
    return width_mm / 2.3548


@pytest.mark.parametrize(("mev", "shifter_mm"), [(100, 0), (200, 0), (150, 75)])
def test_r80_is_pstars_range_less_the_range_shifter(mev, shifter_mm):
    range_mm = PSTAR_RANGES_MM[mev] - shifter_mm
    case = water(phantoms.field(mev, 0, shifter=RangeShifter(shifter_mm, 50) if shifter_mm else None), 280)
    planes = phantoms.grid((-50, 0, -50), (50, range_mm + 15, 50), (2.5, 0.5, 2.5))
    by_depth = run(case, planes, uncertainty_percent=5).dose_gy.sum(axis=(0, 2))
    found_mm = phantoms.fall_off_mm(phantoms.axes_mm(planes)[1].ravel(), by_depth)
    assert found_mm == approx(range_mm, abs=max(0.5, 0.005 * range_mm))


def test_the_entrance_dose_is_fluence_times_pstars_stopping_power_and_a_little_from_nuclei():
    by_depth = run(water(phantoms.field(100, 0, protons=1e9), 90)).dose_gy.sum(axis=(0, 2), dtype=float)
    electronic = RBE * 1e9 * PSTAR_100_MEV_PER_MM * GY_MM3_PER_MEV / cases.SPACING_MM**2
    assert 1.01 < by_depth[2] / electronic < 1.05


def test_a_spot_at_the_end_of_its_range_has_widened_as_preston_and_koehler_found():
    case = water(phantoms.field(200, 0), 280)
    profile = run(case, uncertainty_percent=2).dose_gy[:, 2 + int(256 / cases.SPACING_MM)].sum(axis=0)
    at_mm = phantoms.axes_mm(case.ct)[0].ravel()
    expected_mm = np.hypot(GENERIC.source(200).sigmas_mm[0], 0.0225 * 256)
    assert core_sigma_mm(profile, at_mm) == approx(expected_mm, rel=0.05)


def test_a_converging_spot_has_the_size_of_its_phase_space_at_the_skin():
    spot = SpotComponent(1.0, PhaseSpace(4, 0.02, -0.6), PhaseSpace(4, 0.02, 0.6))
    machine = ProtonMachine("Test", (Source(100, 100, 0.5, (spot,)),))
    case = water(phantoms.field(100, 0, geometry=BeamGeometry((0, 201.25, 0), 0.0)), 90)
    skin, at_mm = run(case, machine=machine).dose_gy[:, 2], phantoms.axes_mm(case.ct)[0].ravel()
    for profile, sign in ((skin.sum(axis=0), 1), (skin.sum(axis=1), -1)):
        variance_mm2 = 16 + sign * 2 * 0.6 * 4 * 0.02 * 200 + (0.02 * 200) ** 2 + cases.SPACING_MM**2 / 12
        assert np.sqrt(np.average(at_mm**2, weights=profile)) == approx(np.sqrt(variance_mm2), rel=0.04)


def test_behind_bone_beside_lung_the_dose_is_mcsquares():
    """Means in Gy over boxes at (x, y), of the reference in Testing/Accuracy/monte_carlo.py."""
    case = cases.half_slabs()
    dose_gy, (x, y, z) = run(case, uncertainty_percent=1).dose_gy, phantoms.axes_mm(case.ct)
    for (x_mm, y_mm), expected_gy in MCSQUARE_GY.items():
        assert dose_gy[(abs(x - x_mm) < 5) & (abs(y - y_mm) < 5) & (abs(z) < 10)].mean() == approx(
            expected_gy, rel=0.02
        )


def test_dose_to_bone_is_dose_to_water_times_their_mass_stopping_ratio():
    case = cases.in_tank(lambda x, y, z: np.where(y < 20, phantoms.BONE_HU, 0), phantoms.field(100, 0), 90)
    to_water, to_medium = (run(case, dose_to=kind, uncertainty_percent=10).dose_gy for kind in ("water", "medium"))
    assert to_medium[:, 5].sum() / to_water[:, 5].sum() == approx(phantoms.BONE_STOPPING_POWER / 1.92, rel=0.01)
    assert to_medium[:, 15] == approx(to_water[:, 15])


def test_dose_in_gas_goes_on_from_the_dose_before_it_without_spikes():
    case = cases.in_tank(lambda x, y, z: np.where(abs(y - 30) < 10, -1000, 0), phantoms.field(150, 8))
    by_depth = run(case).dose_gy.sum(axis=(0, 2))
    assert by_depth[10:18] == approx(by_depth[9], rel=0.015)


def test_the_dose_depends_on_the_seed_and_not_on_the_number_of_threads(monkeypatch):
    case, doses = water(phantoms.field(80, 4), 60), []
    for threads, seed in ((1, 5), (3, 5), (3, 6)):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        doses.append(run(case, dose_seed=seed, uncertainty_percent=5).dose_gy)
    assert np.array_equal(doses[0], doses[1])
    assert not np.array_equal(doses[0], doses[2])


def test_it_stops_at_the_stated_uncertainty_which_two_seeds_bear_out():
    case = water(cases.spread_peak(60, 28), 80)
    one = run(case, uncertainty_percent=2)
    other = run(case, protons=one.protons, uncertainty_percent=2, dose_seed=1)
    mean_gy = (one.dose_gy + other.dose_gy) / 2
    high = (mean_gy > mean_gy.max() / 2) & (values_of(case.body) > 0)
    assert 1.5 < one.uncertainty_percent <= 2
    assert other.protons == one.protons
    for difference in ((one.dose_gy - other.dose_gy) / np.sqrt(2), np.subtract(*one.halves_gy) / 2):
        assert 100 * np.std(difference[high] / mean_gy[high]) == approx(one.uncertainty_percent, rel=0.1)


def test_the_same_histories_in_a_similar_ct_share_most_of_their_noise():
    case, denser = (cases.in_tank(lambda x, y, z, hu=hu: hu, phantoms.field(130, 8)) for hu in (40, 50))
    first = run(case)
    same, other = (run(denser, protons=first.protons, dose_seed=seed).dose_gy for seed in (0, 1))
    plateau = np.s_[16:24, 10:35, 16:24]
    assert np.std((same - first.dose_gy)[plateau]) < 0.2 * np.std((other - first.dose_gy)[plateau])


@pytest.mark.parametrize("spacing_mm", [2.0, 4.0])
def test_a_tilted_and_mirrored_grid_that_misses_the_entrance_gets_the_same_dose(spacing_mm):
    case = water(cases.spread_peak(70, 12, BeamGeometry((0, 55, 0), 15.0, 20.0)), 90)
    axes = np.reshape(sitk.Euler3DTransform((0, 0, 0), 0.4, -0.3, 0.9).GetMatrix(), (3, 3)) * (1, 1, -1)
    grid = phantoms.grid((-8, -8, -8), (8, 8, 8), spacing_mm)
    grid.SetDirection(axes.ravel().tolist())
    grid.SetOrigin(((0, 45, 0) + axes @ grid.GetOrigin()).tolist())
    expected_gy = values_of(resample(image_like(run(case, uncertainty_percent=1).dose_gy, case.ct), grid, 0))
    found_gy = run(case, grid, uncertainty_percent=1.5).dose_gy
    assert found_gy.mean() == approx(expected_gy.mean(), rel=0.01)
    assert np.std(found_gy / expected_gy) < 0.03


def test_a_beam_that_misses_and_a_grid_that_is_too_fine_are_refused():
    with pytest.raises(InputError, match="misses the body"):
        run(water(phantoms.field(100, 0, geometry=BeamGeometry((150, 0, 0), 0.0))))
    with pytest.raises(InputError, match="million cells"):
        run(water(phantoms.field(100, 0)), phantoms.grid((0, 0, 0), (1, 1, 1), 0.1))


def cavity(y_mm):
    return lambda x, y, z: np.where((abs(y - y_mm) < 10) & (abs(x - 10) < 10) & (abs(z) < 20), -1000, 0)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (lambda: water(None), "pencil-beam"),
        (lambda: cases.in_tank(cavity(150)), "pencil-beam"),
        (lambda: cases.in_tank(lambda x, y, z: np.where(x > 35, cases.LUNG_HU, 0)), "pencil-beam"),
        (lambda: water(cases.spread_peak(60, 6, shifter=RangeShifter(75, 50))), "pencil-beam"),
        (lambda: water(cases.spread_peak(60, 6, shifter=RangeShifter(75, 300))), "monte-carlo"),
        (lambda: cases.in_tank(cavity(50)), "monte-carlo"),
        (cases.slabs, "monte-carlo"),
        (cases.rod, "monte-carlo"),
    ],
)
def test_only_what_the_protons_cross_calls_for_monte_carlo(case, expected):
    case = case()
    assert proton_engine_for(case.plan, case.medium, DoseSettings()) == expected
    assert proton_engine_for(case.plan, case.medium, DoseSettings(proton_engine="pencil-beam")) == "pencil-beam"


def few_histories(device):
    ct, body = phantoms.tank(30, 10, spacing_mm=2.5)
    beams = phantoms.field(80, 4, shifter=RangeShifter(30, 40)).beams
    lattice = lattice_for(beams, medium_of(ct, body, DoseSettings()), ct)
    return engine._Run(beams, GENERIC, lattice, device, (0,), 100)._batch(0)


def test_the_cuda_launcher_follows_the_same_histories(tmp_path):
    """The simulator works in other precision, in which a proton now and then takes another turn."""
    command = [sys.executable, "-W", "ignore", "-m", "Testing.DoseEvaluation.protons.test_monte_carlo", tmp_path / "a"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
    on_cpu = few_histories("cpu")
    assert np.abs(np.load(tmp_path / "a.npy") - on_cpu).sum() < 0.02 * on_cpu.sum()


if __name__ == "__main__":
    np.save(sys.argv[1], few_histories("cuda"))
