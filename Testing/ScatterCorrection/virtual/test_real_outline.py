"""Air at the rim of a field of view that is not the outside of the body: lung, gas and dark shading."""

import numpy as np
import pytest
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.files import read_image
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.parts import Parts
from ScatterCorrectionLib.virtual.virtual_ct import virtual_ct
from Testing.ScatterCorrection.breathing_phantom import chest
from Testing.ScatterCorrection.virtual.test_virtual_ct import COARSE, X, Y, Z, hu_of, image, on_grid


@pytest.mark.parametrize("fade_mm", [20, 45])
def test_a_dark_crescent_at_the_rim_takes_little_tissue_from_an_unchanged_patient(fade_mm):
    planned, radii_mm = hu_of(chest(0.0, 900)), np.hypot(X, Y)
    shading = np.where(X < 0, np.interp(radii_mm, (125 - fade_mm, 125), (1, 0)), 1)
    day = np.where((radii_mm < 130) & (np.abs(Z) < 70), (planned + 1000) * shading - 1000, NO_DATA_HU)
    [virtual] = virtual_ct([image(day)], [image(planned)], COARSE).phases
    excess = (on_grid(virtual) - planned) * 5 / 1000
    beside_mm = (excess * (X < -120)).sum(axis=2)[((np.abs(Y) < 25) & (np.abs(Z) < 60))[..., 0]]
    assert np.abs(beside_mm).mean() < 6


@pytest.fixture(scope="module")
def pancreas(real_data):
    cbct, ct = (read_image(real_data("pancreas-cbct") / name, "CT") for name in ("cbct_cb02.mha", "ct.mha"))
    return ct, virtual_ct([cbct], [ct])


def test_the_real_patients_wall_stays_over_a_rib_that_lies_in_the_scans_dark_rim(pancreas):
    """The cone-beam CT shows the rib there. In the planning CT, 20 mm of wall lie over it."""
    rib_mm, outwards = np.array([-132.0, 41.0, 374.0]), np.array([-0.8, -0.6, 0])
    _, found = pancreas
    ray_mm = rib_mm + np.arange(50)[:, None] * outwards
    hu = np.array([found.phases[0].EvaluateAtPhysicalPoint(point) for point in ray_mm.tolist()])
    assert np.argmax(hu < -500) == pytest.approx(20, abs=7)


def test_the_real_couchs_rails_are_not_taken_for_the_patient(pancreas):
    parts = Parts(morphology.filled(images.hu_of(pancreas[1].phases[0]) > -500))
    assert np.sort(parts.sizes())[:-1].sum() * images.voxel_volume_cc(pancreas[1].phases[0]) < 2


def test_the_real_patients_back_stays_on_the_couch_where_the_field_of_view_cuts_the_lungs(pancreas):
    ct, found = pancreas
    virtual = images.resample(found.phases[0], ct, images.AIR_HU, sitk.TranslationTransform(3, found.shift_mm))
    middle = ct.GetSize()[0] // 2
    planned_mm, virtual_mm = (_back_mm(one[middle - 60 : middle + 60, :, 4:-4]) for one in (ct, virtual))
    assert np.percentile(np.abs(virtual_mm - planned_mm), 95) < 10


def _back_mm(ct):
    """The last place in each column that ends 10 mm of tissue, which the couch's shells do not."""
    step_mm = ct.GetSpacing()[1]
    solid = np.lib.stride_tricks.sliding_window_view(images.hu_of(ct) > -500, round(10 / step_mm), axis=1).all(axis=-1)
    return -solid[:, ::-1].argmax(axis=1) * step_mm
