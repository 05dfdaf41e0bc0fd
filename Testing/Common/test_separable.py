import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from DoseReadyLib.separable import along_axes, blurring, interpolating

shapes, seeds = st.tuples(*[st.integers(1, 40)] * 3), st.integers(0, 999)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(shapes, st.floats(0.3, 4), seeds)
def test_a_blur_of_several_volumes_agrees_with_scipy(shape, sigma, seed):
    volumes = np.random.default_rng(seed).random((2, *shape), np.float32)
    expected = ndimage.gaussian_filter(volumes, sigma, truncate=3, axes=(1, 2, 3))
    np.testing.assert_allclose(along_axes([blurring(n, sigma, 3) for n in shape], volumes), expected, atol=1e-5)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(shapes, shapes, seeds)
def test_interpolation_agrees_with_scipy_inside_the_volume_and_beyond_it(shape, counts, seed):
    random = np.random.default_rng(seed)
    volume = random.random(shape, np.float32)
    places = [np.sort(random.uniform(-2, side + 1, count)) for side, count in zip(shape, counts, strict=True)]
    expected = ndimage.map_coordinates(volume, np.meshgrid(*places, indexing="ij"), order=1, mode="nearest")
    np.testing.assert_allclose(along_axes(list(map(interpolating, shape, places)), volume), expected, atol=1e-5)
