import numpy as np
import pytest
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.no_data import NO_DATA_HU, no_data

Z, Y, X = np.meshgrid(np.arange(40) * 3.0 - 60, np.arange(130) * 2.0 - 120, np.arange(200) * 2.0 - 199, indexing="ij")
TRUNK = (X / (140 + 0.2 * Z)) ** 2 + (Y / 90) ** 2 <= 1


def scan(*painted):
    hu = np.full(X.shape, -1000, np.int16)
    for where, value in painted:
        hu[where] = value
    image = sitk.GetImageFromArray(hu)
    image.SetSpacing((2, 2, 3))
    return image


def outline(*painted):
    return images.mask_of(ct_body(scan(*painted)))


def slab(top_mm, thickness_mm):
    return (np.abs(X) < 190) & (top_mm <= Y) & (top_mm + thickness_mm > Y)


@pytest.mark.parametrize(
    "couch",
    [
        slab(100, 4),
        slab(91, 4),
        slab(91, 20),
        slab(91, 4) | slab(125, 4) | (slab(91, 36) & (np.abs(X) > 184)),
        slab(91 - X**2 / 1200, 10),
        slab(-101, 10),
    ],
    ids=["shell under a pad", "touching shell", "touching slab", "hollow", "curved", "prone"],
)
def test_a_couch_is_no_part_of_the_body(couch):
    assert (outline((couch, 200), (TRUNK, 0)) ^ TRUNK).sum() <= 0.003 * TRUNK.sum()


def test_thick_rails_under_the_patient_are_no_limbs_but_a_wrist_at_their_side_is():
    rails, wrist = (np.abs(np.abs(X) - 150) < 16) & (np.abs(Y - 112) < 16), (X - 172) ** 2 + (Y - 70) ** 2 < 20**2
    assert (outline((rails, 200), (TRUNK | wrist, 0)) == TRUNK | wrist).all()


def test_lungs_are_inside_the_body_even_where_the_image_cuts_them():
    ct = scan((TRUNK, 0), ((np.abs(X) - 60) ** 2 + Y**2 < 45**2, -780))
    assert (images.mask_of(ct_body(ct)) == TRUNK).all()
    assert (images.mask_of(ct_body(ct[:130])) == TRUNK[..., :130]).all()


def test_an_arm_and_an_ear_stay_with_the_body():
    arm = (X - 180) ** 2 + Y**2 < 18**2
    ear = (np.abs(X) < 3) & (Y < 0) & (Y > -112) & (np.abs(Z) < 20)
    assert (outline((TRUNK | arm | ear, 0)) == TRUNK | arm | ear).all()


def test_stacked_slabs_of_solid_water_are_not_taken_for_a_couch():
    stack = slab(0, 80) | (slab(-30, 30) & (np.abs(X) < 50))
    assert (outline((stack, 0)) == stack).all()


@pytest.mark.parametrize("orientation", ["RAS", "PSL", "ILA"])
def test_the_outline_does_not_depend_on_how_the_voxels_are_stored(orientation):
    stored = sitk.DICOMOrient(scan((slab(91, 10), 200), (TRUNK, 0)), orientation)
    body = ct_body(stored)
    assert images.same_grid(body, stored)
    assert (images.mask_of(sitk.DICOMOrient(body, "LPS")) == outline((slab(91, 10), 200), (TRUNK, 0))).all()


def test_removing_the_couch_keeps_the_skins_partial_volume_and_the_mark_of_no_data():
    blurred_skin = np.roll(TRUNK, -1, axis=1)
    ct = scan((X > 190, -3024), (slab(110, 6), 300), (blurred_skin, -700), (TRUNK, 0))
    expected = scan((X > 190, -1023), (blurred_skin, -700), (TRUNK, 0))
    assert (images.values_of(without_couch(ct, ct_body(ct))) == images.values_of(expected)).all()


def test_a_ct_of_air_is_refused():
    with pytest.raises(InputError, match="shows no body"):
        outline()


def test_air_that_reads_too_high_is_not_taken_for_lung():
    assert (outline((X < 1000, -900), (X > -190, -860), (TRUNK, 100)) == TRUNK).all()


BOX = (np.abs(X) < 70) & (np.abs(Y) < 90)


@pytest.mark.parametrize("gap_mm", [(-68, -62), (62, 68)], ids=["front", "back"])
def test_a_phantoms_outer_slab_is_not_taken_for_a_couch(gap_mm):
    stack = BOX & ~slab(gap_mm[0], gap_mm[1] - gap_mm[0])
    assert outline((stack, 0))[stack].all()


@pytest.mark.parametrize("depth_mm", [-80, -30])
def test_a_lung_slab_as_wide_as_its_phantom_belongs_to_it(depth_mm):
    assert (outline((BOX, 0), (BOX & slab(depth_mm, 50), -700)) == BOX).all()


def test_a_sliver_of_the_other_leg_at_the_edge_stays_with_the_body():
    sliver = (X < -194) & (np.abs(Y) < 40)
    assert (outline((TRUNK | sliver, 0), (slab(110, 4) | ((Y == 112) & (X < 0)), 200)) == TRUNK | sliver).all()


def test_padding_is_told_from_air_and_its_noise():
    ct = scan((np.random.default_rng(0).random(X.shape) < 0.03, -1023), (X > 190, -3024), (Z > 50, -1023), (TRUNK, 0))
    assert (no_data(ct) & (Z < 45) == (X > 190) & (Z < 45)).all()
    assert no_data(ct)[(Z > 50) & ~TRUNK].all()


def test_padding_that_stands_for_all_the_air_is_air():
    assert not no_data(scan((~TRUNK, -3024), (TRUNK, 0))).any()


@pytest.mark.parametrize("bare_hu", [200, -600], ids=["sharp", "blurred"])
def test_a_thin_couch_top_is_no_skin_in_a_cone_beam_field_of_view(bare_hu):
    z, y, x = np.meshgrid(*(np.arange(-half, half, 2.0) + 1 for half in (60, 210, 210)), indexing="ij")
    patient = ((x / 190) ** 2 + ((y - 25) / 130) ** 2 < 1) & (y < 138)
    hu = np.where(patient, 0.0, -1000.0)
    hu[(y == 139) | (y == 187)] = bare_hu
    hu[(y == 139) & np.roll(patient, 1, axis=1)] = 200
    hu[(np.hypot(x, y) > 204) | (np.abs(z) > 60 - np.hypot(x, y) / 8)] = NO_DATA_HU
    ct = sitk.GetImageFromArray(hu.astype(np.float32))
    ct.SetSpacing((2, 2, 2))
    body = sitk.GetArrayFromImage(ct_body(ct))
    assert not body[y > 138].any()
    assert body[patient & (hu == 0)].mean() > 0.999
