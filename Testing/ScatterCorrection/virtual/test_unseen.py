"""What a scan does not measure: skin beyond its field, level edges far from its midplane, and whose CT the prior is."""

from dataclasses import replace

import numpy as np
import pytest

from DoseReadyLib.errors import InputError
from DoseReadyLib.no_data import NO_DATA_HU
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.second_pass import fdk_in_two_passes
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.lung_density import with_lung_mass_kept
from ScatterCorrectionLib.virtual.virtual_ct import virtual_ct
from ScatterCorrectionLib.virtual.volumes import Volume
from Testing.ScatterCorrection.breathing_phantom import chest
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_scan, voxelised
from Testing.ScatterCorrection.virtual.test_virtual_ct import COARSE, GRID, X, Y, Z, hu_of, image, on_grid

RIBS = [
    Ellipsoid("Rib", (128 * np.sin(angle), 80 * np.cos(angle), z_mm), (9, 9, 9), 700)
    for angle in np.radians(np.arange(30, 360, 30))
    for z_mm in (-60, -20, 20, 60)
]


@pytest.mark.parametrize("lost_mm", [10, 0, -8])
def test_skin_beyond_the_field_of_view_changes_as_the_skin_within_it_does(lost_mm):
    body, *organs = chest(0.0, 900)
    day = hu_of([body, *organs])
    planned = replace(body, radii_mm=np.add(body.radii_mm, lost_mm))
    seen = (np.hypot(X, Y) < 145) & (np.abs(Z) < 70)
    [virtual] = virtual_ct([image(np.where(seen, day, NO_DATA_HU))], [image(hu_of([planned, *organs]))], COARSE).phases
    excess = (on_grid(virtual) - day) * 5 / 1000
    beside_mm = (excess * (np.abs(X) > 120)).sum(axis=2)[((np.abs(Y) < 25) & (np.abs(Z) < 60))[..., 0]] / 2
    beyond_mm = (excess * (Y < -70)).sum(axis=1)[((np.abs(X) < 50) & (np.abs(np.abs(Z) - 90) < 10))[:, 0]]
    assert np.abs(beside_mm).mean() < 2
    assert np.abs(beyond_mm).mean() < 2


def test_lung_that_swells_by_a_tenth_is_a_tenth_lighter_and_a_tumour_in_it_is_not():
    to_mid = Volume(np.float32(np.stack([Z / 1.1 - Z, 0 * Y, 0 * X], axis=-1)), GRID)
    phase = with_lung_mass_kept(fields.warped(Volume(hu_of(chest(0.0)), GRID), GRID, to_mid), to_mid).values
    lung, tumour = (np.linalg.norm([X - x, Y - y, Z - z], axis=0) < 6 for x, y, z in ((-64, -30, 35), (68, 9, -22)))
    assert phase[lung] == pytest.approx(250 / 1.1 - 1000, abs=1)
    assert phase[tumour] == pytest.approx(0, abs=1)


def test_a_look_alike_with_a_larger_skeleton_is_refused_and_a_fatter_self_is_not():
    body, *organs = [*chest(0.0), *RIBS]
    day, larger = image(hu_of([body, *organs])), image(hu_of([body, *organs]))
    larger.SetSpacing([5 * 1.08] * 3)
    with pytest.raises(InputError, match="bones differ in size"):
        virtual_ct([day], [larger], COARSE)
    fatter = image(hu_of([replace(body, radii_mm=np.multiply(body.radii_mm, 1.08)), *organs]))
    assert not virtual_ct([day], [fatter], COARSE).agreement.is_wrong


@pytest.mark.parametrize(("has_prior", "share_left"), [(True, 0.4), (False, 0.8)])
def test_the_path_above_a_level_diaphragm_loses_the_cones_error(has_prior, share_left):
    shapes = [Ellipsoid("Body", (0, 0, 0), (120, 90, 3000), 1000), Ellipsoid("Lung", (0, 0, -70), (95, 65, 18), -750)]
    scan = exact_scan(shapes, Geometry.circular(np.arange(0, 360, 3), (64, 72), 6.0), 2)
    grid, long = Grid((64, 50, 54), (4.0,) * 3), Grid((64, 50, 80), (4.0,) * 3)
    prior = Placement().to_patient(long, 1000 * (voxelised(shapes, long, 2) / WATER_MU_PER_MM - 1))
    truth, two_passes = voxelised(shapes, grid, 2), fdk_in_two_passes(scan, grid, prior if has_prior else None)
    plain_mm, left_mm = (
        np.abs((mu - truth)[2:18, 15:35].sum(axis=2)).mean() * 4 / WATER_MU_PER_MM
        for mu in (fdk(scan, grid), two_passes)
    )
    assert left_mm < share_left * plain_mm
