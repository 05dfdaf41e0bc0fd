import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk

from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.photon import kernels
from DoseEvaluationLib.engines.photon.beamlets import BeamletOperator
from DoseEvaluationLib.engines.photon.cones import add_transported
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.photon.interactions import absorption_per_mm, attenuation_per_mm
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.photons.beams import (
    FROM_ABOVE,
    SETTINGS,
    SIX_MV,
    dose_at,
    dose_on,
    field,
    water,
    water_dose,
)
from Testing.DoseEvaluation.photons.slabs import slab_dose
from Testing.DoseEvaluation.protons.phantoms import grid

# From pyRadMC (Testing/Accuracy/_pyradmc.py): its spectra in ten bins, and the dose on the axis in 0.001 cm²/g.
SOFT = (
    (0.257, 0.409, 0.603, 0.855, 1.19, 1.663, 2.301, 3.08, 3.987, 4.962),
    (0.0087, 0.0229, 0.0451, 0.0688, 0.1067, 0.1534, 0.1816, 0.1744, 0.155, 0.0833),
)
HARD = (
    (0.494, 0.832, 1.32, 1.959, 2.816, 4.028, 5.669, 7.676, 10.02, 12.555),
    (0.003, 0.0238, 0.0581, 0.0881, 0.1255, 0.1623, 0.1737, 0.1553, 0.1343, 0.0758),
)
DEPTHS_MM = (30, 65, 100, 140, 165, 220)


@pytest.mark.parametrize(
    ("spectrum", "field_mm", "material", "slab_mm", "expected"),
    [
        (SOFT, 50, "lung", (50, 150), (22.73, 18.41, 15.99, 14.04, 13.15, 9.73)),
        (SOFT, 50, "bone", (50, 80), (22.74, 17.43, 13.96, 10.69, 9.15, 6.48)),
        (HARD, 30, "lung", (50, 150), (17.38, 12.8, 10.46, 9.32, 11.06, 8.85)),
    ],
)
def test_absolute_dose_in_and_behind_a_slab_is_a_monte_carlo_codes(spectrum, field_mm, material, slab_mm, expected):
    axis = 1000 * slab_dose(*spectrum, field_mm, material, slab_mm)[:, :2, :2].mean(axis=(1, 2))
    assert np.interp(DEPTHS_MM, 1.25 + 2.5 * np.arange(len(axis)), axis) == pytest.approx(expected, rel=0.03)


def test_the_stored_kernels_give_electrons_the_share_of_energy_that_nist_does():
    stored = kernels._stored()
    shares = sum(np.array(stored[part]["millionths"])[..., :-2].sum(axis=(1, 2)) for part in ("straight", "turned"))
    energies_mev = stored["energies_mev"][1:]  # At 0.1 MeV, NIST's attenuation includes coherent scattering.
    expected = absorption_per_mm(energies_mev) / attenuation_per_mm(energies_mev)
    assert shares[1:] / 1e6 == pytest.approx(expected, rel=0.025)


def test_cones_conserve_energy_and_an_even_source_gives_an_even_dose_whatever_the_density():
    cones, cells_mm = kernels.kernels_of(SIX_MV).turned, np.random.default_rng(0).uniform(1, 5, (31, 31, 31))
    point, doses = np.zeros(cells_mm.shape, np.float32), np.zeros((2, *cells_mm.shape), np.float32)
    point[15, 15, 15] = 1
    for dose, source in zip(doses, (point, np.ones_like(point)), strict=True):
        add_transported(dose, source, cells_mm.astype(np.float32), cones, "cpu")
    assert (doses[0] * cells_mm).sum() == pytest.approx(cells_mm[15, 15, 15], rel=1e-3)
    assert doses[1][12:19, 12:19, 12:19] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("model", "usual"),
    list(zip(GENERIC.beams, [(67.1, 38.5), (73.4, 46.3), (76.8, 49.9), (63.4, 34.5), (71.0, 43.0)], strict=True)),
)
def test_generic_beams_give_a_centigray_per_mu_and_the_usual_depth_dose(model, usual):
    percent = 1e4 * water_dose(model, (100, 100), 1000, np.outer(np.arange(201.0), (0, 0, 1)), 2.5)
    assert percent.max() == pytest.approx(100, abs=0.1)
    assert percent[[100, 200]] == pytest.approx(usual, abs=0.6)


def test_dose_in_a_ct_of_water_is_the_calibration_times_monitor_units_and_fractions():
    assert dose_at((0, 100, 0), water(), field(), fractions=3) == pytest.approx(3 * 0.671, rel=0.01)


def test_dose_falls_with_the_square_of_the_distance():
    near, far = (
        water_dose(SIX_MV, (1e5 / (ssd_mm + 50),) * 2, ssd_mm, [(0, 0, 50)], 2.5).item() for ssd_mm in (900, 1150)
    )
    assert near / far == pytest.approx((1200 / 950) ** 2, rel=0.012)


@pytest.mark.parametrize(
    ("geometry", "lit_mm"),
    [
        (FROM_ABOVE, (30, 0, 15)),
        (BeamGeometry((0, 0, 0), 0.0, collimator_deg=90.0), (-15, 0, 30)),
        (BeamGeometry((0, 0, 0), 90.0), (0, 30, 15)),
        (BeamGeometry((0, 0, 0), 0.0, 90.0), (15, 0, -30)),
        (BeamGeometry((0, 0, 0), 0.0, 0.0, "FFS"), (-30, 0, -15)),
        (BeamGeometry((0, 0, 0), 0.0, 0.0, "HFP"), (-30, 0, 15)),
    ],
)
def test_an_offset_field_lands_where_iec_61217_puts_it(geometry, lit_mm):
    cube, beam = water((-60, -60, -60), (60, 60, 60)), field((20, 40), (5, 25), geometry)
    expected = dose_at((30, 0, 15), cube, field((20, 40), (5, 25)))
    assert expected > 0.6
    assert dose_at(lit_mm, cube, beam) == pytest.approx(expected, rel=0.003)


def test_an_arc_of_two_control_points_is_the_sum_of_its_fields():
    cube, box, beam = (
        water((-50, -50, -30), (50, 50, 30)),
        grid((-40, -40, -2), (40, 40, 2), 4),
        field((-20, 20), (-20, 20)),
    )
    arc = dataclasses.replace(beam.control_points, gantry_deg=np.array([350.0, 380.0]))
    fields = [
        field((-20, 20), (-20, 20), BeamGeometry((0, 0, 0), angle), monitor_units=10.0)
        for angle in np.arange(-8.5, 20, 3)
    ]
    expected = dose_on(box, cube, *fields)
    assert dose_on(box, cube, dataclasses.replace(beam, control_points=arc)) == pytest.approx(
        expected, abs=0.015 * float(expected.max())
    )


def test_dose_to_cortical_bone_is_lower_than_to_water_by_its_energy_absorption():
    bone, to_medium = (
        water(hu_at=lambda x, y, z: 1520 * (abs(y - 50) < 15)),
        dataclasses.replace(SETTINGS, dose_to="medium"),
    )
    ratio = dose_at((0, 50, 0), bone, field(), settings=to_medium) / dose_at((0, 50, 0), bone, field())
    assert ratio == pytest.approx(0.02421 / 0.02608, rel=0.015)  # NIST, at 2 MeV


def test_the_way_in_which_a_ct_is_stored_does_not_matter():
    ct = water(hu_at=lambda x, y, z: -700 * ((x > 0) & (y < 60))).grid
    doses = [
        dose_at((20, 80, 0), medium_of(image, image > -2000, SETTINGS), field())
        for image in (ct, sitk.DICOMOrient(ct, "IRA"))
    ]
    assert doses[1] == pytest.approx(doses[0], rel=0.002)


def test_a_plan_that_misses_the_patient_is_refused():
    with pytest.raises(InputError, match="No open field of the plan meets"):
        dose_at((0, 50, 0), water(), field(geometry=BeamGeometry((0, 0, 900), 0.0)))


def test_beamlets_add_up_to_the_engines_field_and_have_an_exact_transpose():
    tank, edges_mm, random = water(), np.arange(-30.0, 31, 5), np.random.default_rng(0)
    points_mm = np.array([(0, 20, 0), (10, 100, -15), (0, 170, 0), (50, 100, 0)], float)
    operator = BeamletOperator(FROM_ABOVE, SIX_MV, tank, edges_mm, edges_mm, points_mm)
    expected = [dose_at(point_mm, tank, field((-30, 30), (-30, 30))) for point_mm in points_mm]
    assert operator.dose(np.full((12, 12), 100.0)) == pytest.approx(expected, abs=0.02)
    fluence, values = random.random((12, 12)), random.random(4)
    assert operator.dose(fluence) @ values == pytest.approx((operator.transposed(values) * fluence).sum())
