import numpy as np
import pytest
from pytest import approx

from DoseEvaluationLib.engines.calibration import GENERIC, Calibration, Curve
from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.images import image_like
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.mr_only.cone_beam import check_against_cone_beam
from SyntheticCTLib.mr_only.settings import ConeBeamSettings
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, cube, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import PROTONS
from Testing.SyntheticCT.mr_only._cases import cone_beam_of, marker_rows, write_markers

BONE = (np.abs(Y_MM + 36) < 8) & (np.abs(X_MM) < 32) & (np.abs(Z_MM) < 32)
"""16 mm thick, across the beam."""
TRUE_HU = np.where(BONE, 700, water_hu())
SHADED = cone_beam_of(on_grid(TRUE_HU), (4, -4, 4))


def checked(synthetic_hu, scan=SHADED, curve=None, field_of_view=None, **values):
    settings = ConeBeamSettings.from_values({"dose_spacing_mm": 4.0} | values)
    given = {"plan": PROTONS, "structures": StructureSet((cube("PTV"),)), "field_of_view": field_of_view}
    return check_against_cone_beam(on_grid(synthetic_hu), scan, settings, curve=curve, **given)


def depth_at(found, gantry_deg):
    return next((row for row in found.summary()["depths"] if row["gantry_deg"] == gantry_deg), None)


def test_a_right_synthetic_ct_is_not_blamed_for_the_scans_shading_contrast_and_shift():
    found = checked(TRUE_HU)
    assert found.verdict == "pass"
    assert depth_at(found, 0)["water_depth_difference_mm"] == approx(0, abs=1)


def test_bone_that_the_synthetic_ct_lacks_is_found():
    """16 mm at a stopping power of 1.35 is 5.6 mm more water, of which the scan shows three quarters."""
    found = checked(water_hu())
    assert found.verdict == "fail" and 3.5 < depth_at(found, 0)["water_depth_difference_mm"] < 6


def test_an_outline_8_mm_too_large_is_found_and_angles_beyond_the_field_of_view_are_left_out():
    thicker = np.where((Y_MM > -68) & (Y_MM < -56) & (np.abs(X_MM) < 60), 0, TRUE_HU)
    scan = cone_beam_of(on_grid(TRUE_HU), (0, 0, 0))
    found = checked(thicker, scan, field_of_view=image_like(Y_MM < 48, on_grid(Y_MM)), align="none")
    assert found.verdict == "fail" and depth_at(found, 180) is None
    assert depth_at(found, 0)["outline_difference_mm"] == approx(-8, abs=1)
    assert depth_at(found, 0)["water_depth_difference_mm"] == approx(-8, abs=1)


def test_with_the_scanners_own_curve_a_synthetic_ct_that_is_too_dense_fails():
    hu = np.array([-1000.0, -200, 0, 43, 700, 1500])
    curve = Calibration((Curve("stopping_power", tuple(0.8 * (hu + 1000) - 1000), tuple(GENERIC(hu)), "its own"),))
    scan = on_grid(0.8 * (TRUE_HU + 1000) - 1000)
    assert checked(TRUE_HU, scan, curve, align="none").verdict == "pass"
    assert checked(np.where(TRUE_HU == 0, 60, TRUE_HU), scan, curve, align="none").verdict == "fail"


def test_a_shaded_scan_is_not_trusted():
    with pytest.raises(InputError, match="is shaded"):
        checked(TRUE_HU, on_grid((TRUE_HU + 1000) * (1 + X_MM / 250) - 1000), trust_hu=True, align="none")


def test_both_commands_put_their_findings_in_the_report(doseready, tmp_path):
    ct, scan = tmp_path / "ct.mha", tmp_path / "scan.mha"
    write_image(on_grid(TRUE_HU), ct)
    write_image(on_grid(0.8 * (TRUE_HU + 1000) - 1000), scan)
    common = ("--plan", write_plan(PROTONS, tmp_path / "plan.dcm"), "--dose-spacing-mm", 4, "--json", "--out")
    found = doseready("cone-beam-check", ct, scan, "--align", "none", *common, tmp_path / "a").json
    assert found["cone_beam"]["lowest_shading_hu"] == approx(-200, abs=5)
    assert "were levelled" in (tmp_path / "a" / "report.html").read_text(encoding="utf-8")
    table = write_markers(tmp_path / "m.csv", marker_rows(lambda true: 0 * true + (0, 3, 0), (100,) * 3))
    field = ("--field", table, "--field-frame", "patient", "--field-axes", "LPS")
    found = doseready("distortion-dose", ct, *field, *common, tmp_path / "b").json
    assert found["distortion"]["target_shift_mm"] == approx([0, 3, 0], abs=1e-3)
