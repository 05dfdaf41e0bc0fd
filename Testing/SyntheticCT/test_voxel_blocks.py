"""A rule that is applied in blocks."""

import numpy as np
import pytest

from SyntheticCTLib.voxelwise import VOXELS_IN_A_BLOCK, in_blocks


@pytest.mark.parametrize("count", [1, VOXELS_IN_A_BLOCK, 3 * VOXELS_IN_A_BLOCK + 1])
def test_every_voxel_is_judged_once_and_no_table_grows_with_the_patient(count):
    values, sizes = np.arange(2 * count, dtype=np.float32).reshape(count, 2), []

    def rule(some):
        sizes.append(len(some))
        return some[:, 0], some[:, 1]

    assert np.array_equal(in_blocks(rule)(values, np.ones(count, bool)), values.T)
    assert max(sizes) <= VOXELS_IN_A_BLOCK
