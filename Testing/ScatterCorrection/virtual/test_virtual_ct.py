from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import Provenance
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.reconstruction.coverage import field_radius_mm
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.virtual_ct import virtual_ct
from Testing.ScatterCorrection.breathing_phantom import LUNG_HU, breathing_scan, chest, tumour_mm
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, voxelised
from Testing.ScatterCorrection.virtual.pancreas import likeness
from Testing.ScatterCorrection.virtual.registered_phases import motion_of

COARSE = VirtualCtSettings(virtual_spacing_mm=5, registration_spacing_mm=6)
GRID = Grid((72, 52, 48), (5.0,) * 3)
FAR_MM = (310.0, -140.0, 825.0)
X, Y, Z = np.meshgrid(*GRID.axes_mm(), indexing="ij")
X, Y, Z = X.T, Y.T, Z.T


def hu_of(shapes):
    return 1000 * (voxelised(shapes, GRID) / np.float32(WATER_MU_PER_MM) - 1)


def image(hu, at_mm=(0.0, 0.0, 0.0)):
    return Placement(at_mm).image_on(GRID, hu.astype(np.float32))


def on_grid(ct):
    return Placement().to_scanner(ct, GRID)


def tumour_error_mm(ct, depth):
    true_mm = chest(depth)[-1].centre_mm
    return np.linalg.norm(tumour_mm((on_grid(ct) / 1000 + 1) * WATER_MU_PER_MM, GRID, true_mm) - true_mm)


def as_cone_beam(hu):
    """Cupped by 30%, lighter in the lungs, noisy, shorter than the patient, and in arbitrary units."""
    cupped = (hu + 1100) * (0.7 + 0.3 * (X**2 + Y**2) / 150**2) + np.random.default_rng(0).normal(0, 15, hu.shape)
    return image(np.where((np.hypot(X, Y) < 175) & (np.abs(Z) < 100), 0.6 * cupped + 20, 0))


def test_a_thinner_patient_with_a_new_lesion_is_followed_through_shading():
    lesion = Ellipsoid("Lesion", (-62, -5, -45), (12, 12, 12), -LUNG_HU)
    body, *organs = chest(0.5)
    day = hu_of([body, *organs, lesion])
    heavier = replace(body, radii_mm=np.add(body.radii_mm, 10))
    found = virtual_ct([as_cone_beam(day)], [image(hu_of([heavier, *chest(0.0)[1:]]), FAR_MM)], COARSE)
    hu = on_grid(found.phases[0])
    rays = (np.abs(Z[:, 0]) < 60) & (np.abs(X[:, 0]) < 110)
    assert np.abs((hu - day).sum(axis=1) * 5 / 1000)[rays].mean() < 3
    assert hu[lesion.radius_on(GRID) < 0.7].mean() > 0.2 * LUNG_HU
    assert tumour_error_mm(found.phases[0], 0.5) < 1
    assert found.shift_mm == pytest.approx(np.negative(FAR_MM), abs=8)
    assert found.min_jacobian > 0
    assert any("new soft tissue" in note for note in found.notes)


def test_the_mid_position_has_the_tumour_at_its_mean_place():
    depths = (0.0, 0.2, 1.0)
    motion = motion_of([image(hu_of(chest(depth))) for depth in depths], 6)
    middle_mm = chest(0.4)[-1].centre_mm
    assert tumour_error_mm(motion.mid_position, 0.4) < 1
    for depth, there, back in zip(depths, motion.from_mid, motion.to_mid, strict=True):
        true_mm = chest(depth)[-1].centre_mm
        assert there.EvaluateAtPhysicalPoint(middle_mm) == pytest.approx(np.subtract(true_mm, middle_mm), abs=1)
        assert back.EvaluateAtPhysicalPoint(true_mm) == pytest.approx(np.subtract(middle_mm, true_mm), abs=1)


def test_a_4d_cone_beam_ct_makes_a_3d_prior_breathe():
    day = [as_cone_beam(hu_of(chest(depth))) for depth in (0, 1)]
    found = virtual_ct(day, [image(hu_of(chest(0.2)), FAR_MM)], COARSE)
    assert max(tumour_error_mm(phase, depth) for phase, depth in zip(found.phases, (0, 1), strict=True)) < 1.5


def test_on_a_3d_day_the_prior_keeps_its_own_breathing():
    phases = [hu_of(chest(depth)) for depth in (0.25, 0.75)]
    found = virtual_ct([as_cone_beam(np.mean(phases, axis=0))], [image(hu, FAR_MM) for hu in phases], COARSE)
    assert max(tumour_error_mm(phase, depth) for phase, depth in zip(found.phases, (0.25, 0.75), strict=True)) < 1.5
    assert any("not as on the day" in note for note in found.notes)


def test_a_scan_of_a_patient_on_one_side_gives_the_days_breathing_although_the_priors_is_shallower():
    day, placement = breathing_scan(frames=200, pixels=64, breaths=20), Placement((5.0, 40.0, -60.0), "FFDL")
    scan = replace(day.scan, isocentre_mm=placement.isocentre_mm, provenance=Provenance(patient_position="FFDL"))
    weights = np.eye(4)[np.rint(4 * day.phase).astype(int) % 4]
    prior = [Placement(FAR_MM, "FFDL").to_patient(GRID, hu_of(chest(depth))) for depth in (0.0, 0.4)]
    phases = [image(placement.to_scanner(ct, GRID)) for ct in virtual_ct(scan, prior, COARSE, weights).phases]
    errors_mm = [tumour_error_mm(ct, depth) for ct, depth in zip(phases, day.bin_depths(weights), strict=True)]
    assert max(errors_mm) < 1.5


def test_the_couch_of_a_prone_scan_is_as_wide_as_the_projections_show():
    grid, placement = Grid((104, 60, 48), (5.0,) * 3, (0.0, 10.0, 0.0)), Placement((5.0, 40.0, -60.0), "FFP")
    x_mm, y_mm, _ = grid.axes_mm()
    patient = voxelised(chest(0.0), grid)
    couch = 0.4 * ((y_mm > 110) & (y_mm < 130))[:, None] * ((x_mm > -200) & (x_mm < 240))
    geometry = Geometry.circular(np.arange(0, 360, 2), (48, 64), 8.5)
    scan = Scan(project(np.float32(patient + WATER_MU_PER_MM * couch), grid, geometry), geometry)
    scan = replace(
        scan, isocentre_mm=placement.isocentre_mm, provenance=replace(scan.provenance, patient_position="FFP")
    )
    prior = replace(placement, isocentre_mm=FAR_MM).to_patient(grid, 1000 * (patient / np.float32(WATER_MU_PER_MM) - 1))
    found = virtual_ct(scan, [prior], COARSE)
    assert found.shift_mm == pytest.approx(np.subtract(placement.isocentre_mm, FAR_MM), abs=1)
    density = placement.to_scanner(found.phases[0], grid)[24, y_mm > 107] / 1000 + 1
    thickness_mm = 5 * density.sum(axis=0)
    assert x_mm[thickness_mm > 4][[0, -1]] == pytest.approx((-200, 240), abs=15)
    assert np.median(thickness_mm) == pytest.approx(0.4 * 20, abs=1.5)


def test_a_thin_top_that_touches_the_back_stays_out_of_the_body_and_runs_on_beyond_the_field_of_view():
    grid, back_mm, top_mm = Grid((128, 64, 60), (4.0,) * 3), 88, 8
    x_mm, y_mm, _ = grid.axes_mm()
    patient = np.float32(voxelised(chest(0.0, 700), grid) * (y_mm < back_mm)[:, None])
    top = ((y_mm > back_mm) & (y_mm < back_mm + top_mm))[:, None] * (np.abs(x_mm) < 240)
    geometry = Geometry.circular(np.arange(0, 360, 3), (48, 96), 5.6)
    scan = Scan(project(np.float32(patient + WATER_MU_PER_MM * top), grid, geometry), geometry)
    prior = Placement(FAR_MM).to_patient(grid, 1000 * (patient / np.float32(WATER_MU_PER_MM) - 1))

    def water_behind_the_back_mm(whose_couch):
        settings = VirtualCtSettings(virtual_spacing_mm=4, registration_spacing_mm=4, virtual_couch=whose_couch)
        hu = Placement().to_scanner(virtual_ct(scan, [prior], settings).phases[0], grid)
        return 4 * (hu[20:40, y_mm > back_mm] / 1000 + 1).sum(axis=1).mean(axis=0)

    assert water_behind_the_back_mm("none").max() < top_mm / 4
    with_top_mm = water_behind_the_back_mm("day")
    assert field_radius_mm(geometry) < 180
    assert with_top_mm[np.abs(x_mm) < 220] == pytest.approx(top_mm, abs=top_mm / 4)
    assert x_mm[with_top_mm > top_mm / 2][[0, -1]] == pytest.approx((-240, 240), abs=15)


def test_a_prior_of_something_else_is_refused():
    lumps = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=GRID.shape), 2)
    other = np.where(chest(0)[0].radius_on(GRID) < 1, 80 * lumps / lumps.std(), -1000)
    with pytest.raises(InputError, match="does not match the cone-beam CT"):
        virtual_ct([as_cone_beam(hu_of(chest(0)))], [image(other)], COARSE)


def test_input_that_cannot_be_registered_is_refused_with_its_cause():
    hu = hu_of(chest(0))
    ct = image(hu)
    for day, prior, cause in [
        ([ct], [ct[:, :, :2]], "only 10 mm thick"),
        ([ct], [ct, image(hu, FAR_MM)], "do not cover the same region"),
        ([image(np.where(X > 0, np.nan, hu))], [ct], "not finite"),
        ([image(np.full(GRID.shape, NO_DATA_HU))], [ct], "is empty"),
        ([image(np.where(np.abs(Z) < 10, hu, NO_DATA_HU))], [ct], "of the patient's length"),
        ([ct], [image(np.full(GRID.shape, -1000))], "shows no body"),
    ]:
        with pytest.raises(InputError, match=cause):
            virtual_ct(day, prior, COARSE)
    scan = Scan(np.zeros((4, 8, 8), np.float32), Geometry.circular([0, 90, 180, 270], (8, 8), 50))
    with pytest.raises(InputError, match="hold no frame"):
        virtual_ct(scan, [ct], COARSE, np.eye(5)[:4])


def test_the_real_cone_beam_ct_keeps_its_gas_bone_and_skin(real_data):
    cbct, ct = (read_image(real_data("pancreas-cbct") / name, "CT") for name in ("cbct_cb02.mha", "ct.mha"))
    cbct, ct = (sitk.BinShrink(one, (2, 2, 1)) for one in (cbct, ct))
    [virtual] = virtual_ct([cbct], [ct], VirtualCtSettings(virtual_spacing_mm=3, registration_spacing_mm=4)).phases
    gas_dice, bone_dice, skin_mm = likeness(virtual, cbct)
    assert gas_dice > 0.6
    assert bone_dice > 0.75
    assert skin_mm < 2
    hu = images.hu_of(virtual)
    assert -100 < np.median(hu[hu > -300]) < 60
