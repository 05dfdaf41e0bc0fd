import numpy as np
import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.calibration_tables import calibration_for, read_calibration
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.protons.phantoms import depth_dose, fall_off_mm, field, tank

CORTICAL_BONE = {"mass_density": 1.92, "electron_density": 1.78, "stopping_power": 1.69}  # ICRU 46


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "curve.csv").write_bytes(text.encode(encoding))
        return tmp_path / "curve.csv"

    return save


def test_the_generic_curve_follows_an_independent_one_and_never_clips_bone(real_data):
    hu, expected = np.loadtxt(real_data("reference-tables") / "hu" / "matRad_default.hlut").T
    assert GENERIC(hu) == pytest.approx(expected, rel=0.08, abs=0.002)


@pytest.mark.parametrize(
    "text",
    [
        "-1000,0.001\n0,1\n1500,1.75",
        "\ufeffHU,RSP\r\n-1000,0.001\r\n0,1.0\r\n1500,1.75\r\n,\r\n",
        "Scanner 2, 120 kV\n\nHU;Stopping power\n-1000;0,001\n0;1\n1500;1,75\n",
        '"HU","SPR"\n"−1000","0,001"\n"0","1"\n"1500","1,75"\n',
        "# HU\tRSP\n-1000\t\t0.001\n0\t1\n1500\t1.75 # cortical\n",
        "  1500   1.75\n     0   1.00\n -1000   1e-3\n",
        "Insert,Density,RSP,CT number\nAir,0.001,0.001,-1000\nWater,1,1,0\nBone,1.9,1.75,1500\nMeasured in May\n",
        "CT number,Mass density,Stopping power\n[HU],[g/cm3],[-]\n-1000,0.001,0.001\n0,1,1\n1500,1.9,1.75\n",
        "CT number  stopping power\n-1000 0.001\n0 1\n1500 1.75",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    curve = read_calibration(saved(text)).curve_for("stopping_power")
    assert (curve.hu, curve.values) == ((-1000, 0, 1500), (0.001, 1, 1.75))
    assert curve(np.array([750, 3000])) == pytest.approx([1.375, 2.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row with two numbers"),
        ("HU,Density (kg/m3)\n-1000,1\n0,1000\n1500,1900", "outside 0 to 25"),
        ("HU,Electrons (1e23/cm3)\n-1000,0\n0,3.34\n1500,5.9", "at 0 HU"),
        ("HU,RED,RSP\n-1000,0.001,n/a\n0,1,1\n1500,1.8,1.7", "line 2"),
        ("-1000,0.001,0\n0,1,1\n1500,1.9,1.7", "3 columns"),
        ("-1000,0.001\n0,1\n500,n/a\n1500,1.7", "line 3"),
        ("-1000,0.001\n0,1\n500 1.3\n1500,1.7", "line 3"),
        ("-1000,0.001\n0,1\n0,1.02\n1500,1.7", "second value in line 3"),
        ("-1000,0.001\n0,1\n500,1,3\n1500,1.7", "line 3"),
        ("0,0.001\n1000,1\n2500,1.7", "from air to bone"),
        ("-1000,0.1\n0,100\n1500,170", "outside 0 to 25"),
        ("-1000;0,001\n0;1\n500;1,3\n1.500;1,7", "1.500 in line 4, which could be thousands"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"curve.csv.*{cause}"):
        read_calibration(saved(text))


@pytest.mark.parametrize(
    ("heading", "quantity"),
    [
        ("HU,Density", "mass_density"),
        ("CT number,Physical density [g/cc]", "mass_density"),
        ("HU,RED", "electron_density"),
        ("HU,Relative electron density (g/cm3)", "electron_density"),
        ("HU,rel_elec_density", "electron_density"),
        ("Electron density of scanner 2\nHU,Value", "electron_density"),
        ("Elekta Monaco\nHU,SPR", "stopping_power"),
        ("HU,Mass stopping power", "stopping_power"),
    ],
)
@pytest.mark.parametrize("setting", ["calibration", "density_calibration"])
def test_the_headings_say_what_a_table_holds_whichever_setting_names_it(saved, heading, quantity, setting):
    path = saved(f"{heading}\n-1000,0.001\n0,1\n1500,1.8")
    assert [curve.quantity for curve in calibration_for(DoseSettings(**{setting: str(path)})).curves] == [quantity]


@pytest.mark.parametrize("heading", CORTICAL_BONE)
def test_any_one_table_gives_cortical_bone_all_its_published_values_at_the_scanners_own_hu(saved, heading):
    calibration = read_calibration(saved(f"HU,{heading}\n-1000,0\n0,1\n2200,{CORTICAL_BONE[heading]}"))
    found = [calibration(np.array([0, 2200]), heading) for heading in CORTICAL_BONE]
    assert np.array(found) == pytest.approx(np.array([(1, value) for value in CORTICAL_BONE.values()]), rel=0.005)


def test_inflated_lung_has_its_published_density_on_the_generic_curve():
    assert GENERIC(np.array(-741), "mass_density") == pytest.approx(0.26, rel=0.01)  # ICRU 44; Schneider 2000


def test_a_table_without_headings_serves_either_radiation_as_it_stands_and_says_so(real_data):
    calibration = read_calibration(real_data("reference-tables") / "hu" / "matRad_default.hlut")
    for quantity in ("electron_density", "stopping_power"):
        assert calibration(np.array(3000), quantity) == pytest.approx(2.505)
        assert f"taken as {quantity.replace('_', ' ')}" in calibration.source_of(quantity)


def test_a_real_table_of_densities_is_converted_and_one_of_materials_is_refused(real_data):
    calibration = read_calibration(real_data("reference-tables") / "hu" / "HU_Density_Conversion.txt")
    assert calibration(np.array(1565), "mass_density") == pytest.approx(1.825)
    assert calibration(np.array(1565)) == pytest.approx(1.825 * 0.89, rel=0.01)  # PSTAR: bone over water, by mass
    assert "converted" in calibration.source_of("stopping_power")
    with pytest.raises(InputError, match="outside 0 to 25"):
        read_calibration(real_data("reference-tables") / "hu" / "HU_Material_Conversion.txt")


def test_of_two_tables_each_gives_its_own_quantity_and_two_of_one_kind_are_refused(saved, tmp_path):
    (tmp_path / "densities.csv").write_text("-1000,0\n0,1\n1500,1.8")
    both = {"calibration": str(saved("-1000,0\n0,1\n1500,1.6")), "density_calibration": str(tmp_path / "densities.csv")}
    calibration = calibration_for(DoseSettings(**both))
    assert (calibration(np.array(1500)), calibration(np.array(1500), "electron_density")) == (1.6, 1.8)
    saved("HU,RED\n-1000,0\n0,1\n1500,1.6")
    with pytest.raises(InputError, match="both give electron density"):
        calibration_for(DoseSettings(**both))


def test_a_table_in_utf_16_is_refused_with_the_way_out(saved):
    with pytest.raises(InputError, match="Save it as CSV in UTF-8"):
        read_calibration(saved("-1000\t0\n0\t1\n1500\t1.7", "utf-16"))


def test_five_percent_more_stopping_power_shortens_the_range_in_proportion(saved):
    settings = DoseSettings(calibration=str(saved("-1000,0\n0,1.05\n1500,1.8")))
    assert fall_off_mm(*depth_dose(field(100), *tank(100), settings=settings)) == pytest.approx(77.18 / 1.05, abs=0.3)
