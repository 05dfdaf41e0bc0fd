"""Comparisons with a level, and writing into a new image."""

import numpy as np
import pytest
import SimpleITK as sitk

from DoseReadyLib.images import above, below, voxels_to_fill


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("level", [-40000.0, -1023.01, -500.0, -0.5, 0.0, 7.0, 7.5, 70000.0])
def test_whole_numbers_compare_with_a_level_as_real_ones_do(dtype, level):
    values = np.arange(-1100, 300).astype(dtype)
    assert np.array_equal(above(values, level), values.astype(float) > level)
    assert np.array_equal(below(values, level), values.astype(float) < level)


def test_what_is_written_into_a_new_image_is_in_it():
    image = sitk.Image((4, 3, 2), sitk.sitkInt16)
    voxels_to_fill(image)[1, 2, 3] = -7
    assert image[3, 2, 1] == -7
    assert sitk.GetArrayFromImage(image).sum() == -7
