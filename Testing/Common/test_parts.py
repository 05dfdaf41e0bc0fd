"""Runs and packed bits against SciPy's voxel by voxel answers."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.parts import Parts

SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 200))
quick = settings(max_examples=60, derandomize=True, deadline=None)


def speckled(shape, share, seed):
    return np.random.default_rng(seed).random(shape) < share


@quick
@given(SHAPES, st.sampled_from([0, 0.2, 0.6, 1]), st.integers(0, 99), st.booleans())
def test_connected_parts_are_those_that_scipy_labels(shape, share, seed, in_plane):
    mask, where = speckled(shape, share, seed), speckled(shape, 0.1, seed + 1)
    joins = ndimage.generate_binary_structure(3, 1)
    joins[::2] &= not in_plane
    labels, count = ndimage.label(mask, joins)
    parts, chosen = Parts(mask, in_plane), speckled(count, 0.5, seed)
    inside = np.bincount(labels[where], minlength=count + 1)[1:]
    assert parts.count == count
    assert parts.sizes().tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert parts.sizes_in(where).tolist() == inside.tolist()
    assert parts.touching(where).tolist() == (inside > 0).tolist()
    assert [tuple(map(slice, *box.T)) for box in np.transpose(parts.boxes())] == ndimage.find_objects(labels)
    assert (parts.mask(chosen) == np.append(False, chosen)[labels]).all()
    assert (morphology.filled(mask) == [ndimage.binary_fill_holes(plane) for plane in mask]).all()


@quick
@given(SHAPES, st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 150)), st.integers(0, 99))
def test_growing_a_mask_is_a_maximum_filter(shape, reach, seed):
    mask = speckled(shape, 2 / np.prod(shape), seed)
    assert (morphology.grown(mask, reach) == ndimage.maximum_filter(mask, 2 * np.array(reach) + 1)).all()
