import numpy as np
import pytest
from pytest import approx

from DoseEvaluationLib.engines.calibration import GENERIC
from Testing.DoseEvaluation._blocks import X_MM, on_grid, water_hu
from Testing.SyntheticCT.mr_only.test_cone_beam import checked, depth_at

IS_BODY = water_hu() == 0
TRUE_HU = np.where(IS_BODY, np.where(np.abs(X_MM) > 40, -100, 48), -1000)
"""Muscle, with fat on both sides of the beam."""


@pytest.mark.parametrize("error_hu", [-30, 0, 30])
def test_soft_tissue_at_a_level_that_no_patient_has_counts_as_error_though_the_scan_is_levelled(error_hu):
    found = checked(TRUE_HU + error_hu * IS_BODY, on_grid(0.8 * (TRUE_HU + 1000) - 1000), align="none")
    assert found.summary()["cone_beam"]["offset_hu"] == approx(error_hu, abs=2)
    true_power, its_power = GENERIC(np.array([48.0, 48.0 + error_hu]))
    assert depth_at(found, 0)["water_depth_difference_mm"] == approx(60 * (true_power - its_power), abs=0.25)
