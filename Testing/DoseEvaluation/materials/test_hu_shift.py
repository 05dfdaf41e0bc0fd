import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from Testing.DoseEvaluation.materials import cases


@pytest.fixture
def table(tmp_path):
    """50 HU are 5% of water."""
    (tmp_path / "table.csv").write_text("-1000,0\n0,1\n1000,2")
    return str(tmp_path / "table.csv")


def test_fifty_hu_more_lower_photon_dose_as_measured_depth_doses_predict(real_data, table):
    depths_mm, measured = (150, 250), real_data("reference-tables") / "photon-10mv-pydosert"
    found = cases.photon_changes(depths_mm, DoseSettings(calibration=table))
    assert found == pytest.approx(cases.predicted_photon_changes(depths_mm, 1.05, measured), rel=0.1)


@pytest.mark.parametrize("engine", ["pencil-beam", "monte-carlo"])
def test_fifty_hu_more_shorten_the_range_by_the_extra_stopping_power(table, engine):
    ct, body = cases.layered_tank((), 180)
    settings = DoseSettings(calibration=table, proton_engine=engine, uncertainty_percent=5)
    before_mm, after_mm = (cases.range_mm(150, one, body, settings) for one in (ct, ct + cases.SHIFT_HU))
    assert after_mm - before_mm == pytest.approx(157.7 * (1 / 1.05 - 1), rel=0.1)  # NIST PSTAR


def test_both_proton_engines_stop_at_the_same_depth_behind_bone_and_lung_from_a_table_of_densities(tmp_path):
    (tmp_path / "table.csv").write_text("HU,Density\n-1000,0\n0,1\n2000,1.92")
    ct, body = cases.layered_tank(((20, 0), (20, 2000), (40, -740)), 200)
    for engine in ("pencil-beam", "monte-carlo"):
        settings = DoseSettings(calibration=str(tmp_path / "table.csv"), proton_engine=engine, uncertainty_percent=5)
        expected_mm = 157.7 - 20 * 0.69 + 40 * (1 - 0.258)  # Cortical bone and inflated lung of ICRU 46
        assert cases.range_mm(150, ct, body, settings) == pytest.approx(expected_mm, abs=0.6)
