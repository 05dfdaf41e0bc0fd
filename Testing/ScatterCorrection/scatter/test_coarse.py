import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.coarse import CoarseScan, Resizer, resized, resized_geometry

sides = st.integers(2, 70)


@given(sides, sides, sides, sides)
def test_larger_pixels_keep_the_signal_that_reached_the_detector(rows, columns, more_rows, more_columns):
    frame = np.random.default_rng(0).random((rows + more_rows, columns + more_columns), np.float32)
    means = Resizer(frame.shape, (rows, columns)).frame(frame)
    assert np.isclose(means.mean(), frame.mean(), rtol=1e-5)
    assert np.allclose(means, resized(frame, (rows, columns)), atol=1e-5)


@given(sides, sides, sides, sides)
def test_a_slope_over_the_detector_comes_back_at_each_small_pixel(rows, columns, more_rows, more_columns):
    fine = Geometry.circular([0], (rows + more_rows, columns + more_columns), 0.8, centres_mm=(115, -3))

    def slope(geometry):
        return (0.3 * geometry.columns_mm() - 0.7 * geometry.rows_mm().T).astype(np.float32)

    spread = Resizer((rows, columns), fine.shape).frame(slope(resized_geometry(fine, (rows, columns))))
    assert np.allclose(spread, slope(fine), atol=1e-3)


def test_a_large_pixel_measures_the_mean_transmission_and_not_the_mean_line_integral():
    line_integrals = np.broadcast_to(np.log(np.float32([1, 4])), (1, 2, 2))
    scan = Scan(line_integrals, Geometry.circular([0], (2, 2), 1.0), air=np.full((2, 2), 0.5, np.float32))
    assert np.isclose(CoarseScan.of(scan, (1, 1)).signal.item(), 0.5 * (1 + 0.25) / 2)
