import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.placement import Placement
from DoseEvaluationLib.shared_anatomy import outlined, share_placed
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import coverage, mask_of, resample, resample_mask, values_of
from Testing.DoseEvaluation._blocks import X_MM, on_grid, water_hu

WATER = on_grid(water_hu())


def share_anatomy(reference, test):
    return share_placed(outlined(reference, "reference CT"), Placement(outlined(test, "test CT")), fill=False)


def test_a_test_ct_of_half_the_body_cuts_both_there():
    anatomy = share_anatomy(WATER, WATER[20:])
    assert anatomy.covered_fraction == pytest.approx(0.5)
    assert mask_of(anatomy.reference_body)[:, :, 0].any()
    assert np.array_equal(values_of(anatomy.reference), values_of(anatomy.test))


def test_each_ct_keeps_its_own_outline_and_a_plan_avoids_the_cut_faces_of_both():
    anatomy = share_anatomy(WATER, on_grid(np.where(X_MM > 0, water_hu().max(axis=2, keepdims=True), water_hu())))
    assert mask_of(anatomy.test_body).sum() / mask_of(anatomy.reference_body).sum() == pytest.approx(140 / 120)
    planned = mask_of(anatomy.body_for_planning())
    assert planned[15, 20, -1]
    assert not planned[15, 20, -2]


def test_a_small_field_of_view_padded_with_air_is_pointed_out():
    (note,) = share_anatomy(WATER, on_grid(np.where(X_MM > 0, -1000, water_hu()))).notes
    assert note.startswith("50% of the reference's body lies outside")


@given(st.tuples(*[st.floats(-0.4, 0.4)] * 3), st.tuples(*[st.floats(-15, 15)] * 3))
def test_however_the_test_grid_is_tilted_no_unknown_tissue_is_taken_for_air(angles, shift_mm):
    pose = sitk.Euler3DTransform((0, 0, 0), *angles, shift_mm)
    grid = WATER[8:-8, 2:-2, 5:-5]
    grid.SetOrigin(pose.TransformPoint(grid.GetOrigin()))
    grid.SetDirection(pose.GetMatrix())
    test = resample(WATER, grid, -1000)
    anatomy = share_anatomy(WATER, test)
    in_body = resample_mask(WATER > -500, anatomy.reference)
    assert coverage(test, anatomy.reference)[in_body].all()
    assert np.mean(mask_of(anatomy.test_body) != mask_of(anatomy.reference_body)) < 0.03
    assert 0.25 < anatomy.covered_fraction < 0.65


@pytest.mark.parametrize("test", [WATER[:, :, :2], on_grid(np.where(X_MM > 62, 0, -1000))])
def test_cts_that_share_next_to_no_body_are_refused(test):
    with pytest.raises(InputError, match="do not overlap"):
        share_anatomy(WATER, test)
