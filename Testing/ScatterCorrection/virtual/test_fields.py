import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from DoseReadyLib import images
from DoseReadyLib.no_data import NO_DATA_HU
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.virtual import fields, folds
from ScatterCorrectionLib.virtual.completion import completed
from ScatterCorrectionLib.virtual.motion import Motion
from ScatterCorrectionLib.virtual.scanned_region import scanned_region
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume

NODES = Grid((14, 12, 10), (6.0, 7.0, 8.0), (3.0, -2.0, 5.0))
VOXELS = Grid((24, 22, 20), (3.0, 3.0, 3.0), (1.0, 0.0, 4.0))
INNER = (slice(3, -3),) * 3
seeds = st.integers(0, 1000)
positions = st.sampled_from(["HFS", "HFP", "FFS", "FFP", "HFDL", "FFDR"])


def smooth_field(seed, largest_mm=5.0):
    waves = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*NODES.shape, 3)), (2, 2, 2, 0))
    return Volume(np.float32(waves * largest_mm / np.abs(waves).max()), NODES)


def places_mm(grid):
    return np.stack(np.meshgrid(*grid.axes_mm()[::-1], indexing="ij"), axis=-1).astype(np.float32)


@given(seeds, positions)
def test_a_field_moves_an_image_as_itk_does_however_the_patient_lies(seed, position):
    placement, field = Placement((10.0, -20.0, 30.0), position), smooth_field(seed)
    volume = Volume(np.random.default_rng(seed).random(VOXELS.shape, np.float32), VOXELS)
    image = placement.to_patient(VOXELS, volume.values)
    motion = Motion.of_fields(image, [field], [field], placement)
    transform = sitk.DisplacementFieldTransform(sitk.Cast(motion.to_mid[0], sitk.sitkVectorFloat64))
    by_itk = placement.to_scanner(sitk.Resample(image, transform), VOXELS)[INNER]
    assert fields.warped(volume, VOXELS, field).values[INNER] == pytest.approx(by_itk, abs=1e-3)
    indices = np.indices(VOXELS.shape) + motion.in_voxels(0, VOXELS, placement)
    assert ndimage.map_coordinates(volume.values, indices, order=1)[INNER] == pytest.approx(by_itk, abs=1e-3)


@given(seeds)
def test_a_field_and_its_inverse_leave_every_point_where_it_was(seed):
    field = smooth_field(seed)
    assert np.abs(fields.composed(fields.inverted(field), field).values).max() < 0.02


def test_cubic_interpolation_is_exact_for_a_parabola():
    shift = Volume(np.full((*NODES.shape, 3), (1.0, -0.7, 2.0), np.float32), NODES)
    bowl = Volume(np.square(places_mm(VOXELS)).sum(axis=-1), VOXELS)
    expected = np.square(places_mm(VOXELS) + shift.values[0, 0, 0]).sum(axis=-1)
    assert fields.warped(bowl, VOXELS, shift, cubic=True).values[INNER] == pytest.approx(expected[INNER], abs=0.01)


@given(seeds)
def test_a_linear_map_changes_volume_by_its_determinant(seed):
    strain = np.random.default_rng(seed).uniform(-0.3, 0.3, (3, 3))
    jacobians = folds.least_jacobians(Volume(np.float32(places_mm(NODES) @ strain.T), NODES))
    assert jacobians[INNER] == pytest.approx(np.linalg.det(np.eye(3) + strain), abs=1e-4)


def test_a_fold_is_smoothed_away_and_the_rest_left_alone():
    field = smooth_field(1)
    field.values[5, 6, 7] += 20
    assert folds.least_jacobians(field).min() < 0
    mended = folds.unfolded(field)
    assert folds.least_jacobians(mended).min() > 0
    assert np.array_equal(mended.values[:, :, :3], field.values[:, :, :3])


def test_padding_with_air_is_told_from_air_by_its_round_edge():
    grid = Grid((70, 70, 12), (4.0,) * 3)
    z, y, x = np.moveaxis(places_mm(grid), -1, 0)
    circle = (np.hypot(x - 10, y + 6) < 110) & (np.abs(z) < 16)
    body = (x / 170) ** 2 + ((y - 20) / 90) ** 2 < 1
    found = scanned_region(PATIENT_AXES.image_on(grid, np.where(circle & body, 0, -1000).astype(np.int16)))
    assert np.mean(images.mask_of(found) != circle) < 0.01
    small = (x / 100) ** 2 + (y / 70) ** 2 < 1
    assert images.mask_of(scanned_region(PATIENT_AXES.image_on(grid, np.where(small, 0, -1000).astype(np.int16)))).all()


def test_completion_keeps_what_was_measured_and_fills_only_what_the_virtual_ct_covers():
    grid = Grid((20, 20, 20), (2.0,) * 3)
    seen = np.hypot(*np.moveaxis(places_mm(grid), -1, 0)[1:]) < 18
    ct = PATIENT_AXES.image_on(grid, np.where(seen, 100, NO_DATA_HU).astype(np.float32))
    wide = Grid((20, 12, 5), (4.0,) * 3)
    whole = completed(ct, images.image_like(seen, ct), PATIENT_AXES.image_on(wide, np.zeros(wide.shape, np.float32)))

    def at(*point_mm):
        return whole[whole.TransformPhysicalPointToIndex(point_mm)]

    assert whole.GetSize() == (40, 24, 20)
    assert whole.GetOrigin() == pytest.approx((-39, -23, -19))
    assert (at(1, 1, 1), at(35, 1, 1), at(17, 1, 17), at(35, 1, 17)) == (100, 0, 100, NO_DATA_HU)
    assert 0 < at(17, 1, 1) < 100
