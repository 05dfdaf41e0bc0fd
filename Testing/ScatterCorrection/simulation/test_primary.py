from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from DoseReadyLib.provenance import with_provenance
from ScatterCorrectionLib.attenuation import BONE, ENERGIES_KEV, WATER
from ScatterCorrectionLib.simulation.beam import Beam
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate
from Testing.ScatterCorrection.simulation.cylinders import Cylinder, exact_line_integrals, mu_per_mm

CLEAN = SimulationSettings(frames=5, columns=128, scatter=False, noise=False, voxel_mm=2, isocentre_mm=(0, 0, 0))


def ball(centre_mm, position="HFS"):
    z, y, x = (np.indices((61, 61, 61)) - 30) * 3.0
    distance_mm = np.sqrt((x - centre_mm[0]) ** 2 + (y - centre_mm[1]) ** 2 + (z - centre_mm[2]) ** 2)
    image = sitk.GetImageFromArray((1000 * np.clip(0.5 + (12 - distance_mm) / 3, 0, 1) - 1000).astype(np.float32))
    image.SetSpacing([3.0] * 3)
    image.SetOrigin([-90.0] * 3)
    return with_provenance(image, patient_position=position)


def shadow_centres_mm(scan):
    weights, geometry = scan.line_integrals, scan.geometry
    u_mm = np.average(geometry.columns_mm(), axis=1, weights=weights.sum(axis=1))
    return np.column_stack([u_mm, np.average(geometry.rows_mm(), axis=1, weights=weights.sum(axis=2))])


@pytest.mark.parametrize(("scanner", "mode"), [("elekta", "shifted"), ("varian", "short")])
def test_each_energy_obeys_beers_law_along_the_exact_chords(scanner, mode):
    cylinder, chosen = Cylinder(120, (15, -10), 20, (-30, 40)), replace(CLEAN, scanner=scanner, mode=mode, voxel_mm=1)
    scan = simulate([cylinder.ct(1.0)], chosen).scan
    exact = exact_line_integrals(cylinder, Beam(chosen), scan.geometry)
    errors = np.abs(scan.line_integrals - exact)[exact > 1]
    assert np.median(errors) < 0.003
    assert errors.mean() < 0.006


def test_water_and_bone_harden_the_beam():
    beam = Beam(CLEAN)
    signal = beam.spectrum * beam.response[:, 0]
    unhardened_per_mm = signal @ mu_per_mm(WATER, ENERGIES_KEV)
    thin, thick = (
        simulate([Cylinder(r).ct()], CLEAN).scan.line_integrals[0, 64, :40].max() / (2 * r) for r in (50, 150)
    )
    assert thick < 0.97 * thin < 0.97 * unhardened_per_mm
    bone = simulate([Cylinder(20, rod_radius_mm=20).ct(1.0)], CLEAN).scan.line_integrals[0, 64].max() / 40
    assert mu_per_mm(BONE, [80])[0] < bone < 0.9 * signal @ mu_per_mm(BONE, ENERGIES_KEV)


@settings(max_examples=8)
@given(st.tuples(*[st.floats(-65, 65)] * 3))
def test_a_balls_shadow_falls_where_the_ray_through_its_centre_lands(centre_mm):
    scan = simulate([ball(centre_mm)], replace(CLEAN, mode="full", bow_tie=False)).scan
    angles, (x, y, z) = scan.geometry.angles_rad, centre_mm
    magnifications = 1536 / (1000 - x * np.sin(angles) + y * np.cos(angles))
    expected_mm = np.column_stack([(x * np.cos(angles) + y * np.sin(angles)) * magnifications, z * magnifications])
    np.testing.assert_allclose(shadow_centres_mm(scan), expected_mm, atol=0.2)


@pytest.mark.parametrize(("position", "signs"), [("HFS", (1, 1)), ("FFS", (-1, -1)), ("HFP", (-1, 1))])
def test_seen_from_above_the_left_shoulder_is_where_the_patients_position_puts_it(position, signs):
    scan = simulate([ball((40, 0, 30), position)], replace(CLEAN, mode="full", frames=2)).scan
    assert scan.geometry.angles_rad[1] == 0
    np.testing.assert_allclose(shadow_centres_mm(scan)[1], np.multiply(signs, (40, 30)) * 1.536, atol=0.3)


def test_a_ct_stored_in_another_order_gives_the_same_scan():
    ct = ball((40, -20, 30))
    first, second = (simulate([image], CLEAN).scan.line_integrals for image in (ct, sitk.DICOMOrient(ct, "SAR")))
    np.testing.assert_allclose(first, second, atol=1e-3)
