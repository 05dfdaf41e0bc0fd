import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from DoseEvaluationLib.commissioning.conditions import Conditions, conditions_in
from DoseEvaluationLib.commissioning.scan_files import read_measurements
from DoseEvaluationLib.commissioning.scans import SetUp, scan_through
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseReadyLib.errors import InputError

DEPTHS_MM, POSITIONS_MM = np.arange(0.0, 301, 10), np.arange(-80.0, 81, 2)
DEPTH_DOSE = (108 * np.exp(-DEPTHS_MM / 200) - 60 * np.exp(-DEPTHS_MM / 4)).round(2)


def profile(positions_mm, half_mm=50):
    return 50 * special.erfc((np.abs(positions_mm) - half_mm) / 4)


def read(tmp_path, text, name="scan.csv", **settings):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_measurements([tmp_path / name], MachineFitSettings(**{"energy_mv": 6, "ssd_mm": 900} | settings))


def rows(*columns, pattern=None, separator=","):
    pattern = pattern or separator.join(["{:g}"] * len(columns))
    return "".join(pattern.format(*row) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("06MV 10x10 Open", Conditions(6, None, (100, 100))),
        ("6X 10x10_SSD90_d5cm", Conditions(6, None, (100, 100), 900, 50)),
        ("05x05m10cm-xXlat", Conditions(None, None, (50, 50), None, 100)),
        ("10FFF 30 x 30 mm, SSD = 1000 mm", Conditions(10, True, (30, 30), 1000)),
        ("10x10FFF", Conditions(None, True, (100, 100))),
        ("6X-FFF 100*200", Conditions(6, True, (100, 200))),
        ("Field size (mm): 20x20 ; Depth (cm) 1,5 ; 90 cm SSD", Conditions(None, None, (20, 20), 900, 15)),
        ("Energy 15 ; field size 4 cm", Conditions(15, None, (40, 40))),
        ("depth_dose_ssd900_excerpt", Conditions(ssd_mm=900)),
    ],
)
def test_names_and_titles_say_how_a_curve_was_measured(words, expected):
    assert conditions_in(words) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("10x10.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE)),
        ("10x10.csv", "Z (cm),measured\r\n" + rows(DEPTHS_MM[::-1] / 10, DEPTH_DOSE[::-1])),
        ("10x10.csv", "\ufeffPDD [%];Depth [cm]\n" + rows(DEPTH_DOSE, DEPTHS_MM / 10, separator=";").replace(".", ",")),
        ("a.tsv", "Field size\t100x100 mm\n\nDepth (mm)\tDose (%)\n" + rows(DEPTHS_MM, DEPTH_DOSE, separator="\t")),
        ("a.csv", "field_mm,depth_mm,dose\n" + rows(DEPTHS_MM, DEPTH_DOSE, pattern="100,{},{}")),
        ("10x10.csv", "Depth,Dose,Remarks\n[mm],[%],\n" + rows(DEPTHS_MM, DEPTH_DOSE, pattern="{},{},day 2")),
        ("a.csv", "Depth (mm),10x10,20x20\n" + rows(DEPTHS_MM, DEPTH_DOSE, DEPTH_DOSE + 1)),
        ("a.csv", "Depth (mm),10,20\n" + rows(DEPTHS_MM, DEPTH_DOSE, DEPTH_DOSE + 1)),
    ],
)
def test_a_depth_dose_is_the_same_however_its_table_is_laid_out(tmp_path, name, text):
    scan = read(tmp_path, text, name).scans[0]
    assert (scan.set_up, scan.kind) == (SetUp(6, False, (100, 100), 900), "depth dose")
    np.testing.assert_allclose([scan.positions_mm, scan.values], [DEPTHS_MM, DEPTH_DOSE])


def test_a_table_of_profiles_gives_one_for_each_depth(tmp_path):
    shallow, deep = profile(POSITIONS_MM, 47.5), profile(POSITIONS_MM, 55)
    wide = "Inline position (mm),5 cm,20 cm\n" + rows(POSITIONS_MM, shallow, deep)
    long = "y (mm),depth (cm),dose\n" + rows(POSITIONS_MM, shallow, pattern="{},5,{}")
    long += rows(POSITIONS_MM, deep, pattern="{},20,{}")
    for text in (wide.replace("Inline position", "Off-axis"), long):
        scans = read(tmp_path, text, "inline 10x10.csv").scans
        assert [scan.label for scan in scans] == ["inline at 50 mm", "inline at 200 mm"]


def test_output_factors_come_as_a_list_or_a_matrix(tmp_path):
    def factors(text, **settings):
        return [(f.set_up.field_mm, f.depth_mm, f.value) for f in read(tmp_path, text, **settings).output_factors]

    listed = "Field (cm),Output factor\n4x4,0.87\n10x20,1.04\n"
    assert factors(listed, output_depth_mm=100) == [((40, 40), 100, 0.87), ((100, 200), 100, 1.04)]
    matrix = "Output factors at 5 cm depth\nField Y (cm),4,10\n4,0.9,0.93\n10,0.94,1\n"
    assert factors(matrix)[1:3] == [((100, 40), 50, 0.93), ((40, 100), 50, 0.94)]
    with pytest.raises(InputError, match="--output-depth"):
        factors(listed)


def mcc(**changes):
    header = {"MODALITY": "X", "ENERGY": 10, "SSD": 900, "FIELD_INPLANE": 200, "FIELD_CROSSPLANE": 100, "FILTER": "FFF"}
    header |= {"SCAN_CURVETYPE": "CROSSPLANE_PROFILE", "SCAN_DEPTH": 100, "DETECTOR_RADIUS": 2.75} | changes
    data = rows(POSITIONS_MM, profile(POSITIONS_MM), pattern="\t\t{:.2f}\t\t{:.4E}\t\t3.7E+00")
    lines = "".join(f"\t{key}={value}\n" for key, value in header.items())
    return f"\tBEGIN_SCAN  1\n{lines}\tBEGIN_DATA\n{data}\tEND_DATA\n\tEND_SCAN  1\n"


RFA = (
    ":MSR \t1\t # No. of measurement in file\n:SYS BDS 0\n%VNR 1.0\n%SCN \tPRO\n%FSZ \t200\t100\n%BMT \tPHO\t 10.0\n"
    f"%SSD \t900\n%WEG \t0\n%PTS \t81\n! FFF\n{rows(POSITIONS_MM, profile(POSITIONS_MM), pattern='= 0 {} 100 {:.3f}')}"
    ":EOM  # End of Measurement\n:EOF\n"
)
W2CAD = (
    "$NUMS 001\n$STOM\n# Comment: 10 MV (FFF)\n%BMTY PHO\n%FLSZ 100*200\n%TYPE OPP\n%AXIS X\n%PNTS 081\n%SSD  0900\n"
    f"{rows(POSITIONS_MM, profile(POSITIONS_MM), pattern='<{:+06.1f} +000.0 +100.0 {:+08.3f}>')}$ENOM\n$ENOF\n"
)


@pytest.mark.parametrize("text", [mcc(), RFA, W2CAD], ids=["mcc", "rfa", "w2cad"])
def test_every_tanks_file_gives_the_same_scan_whatever_the_settings_say(tmp_path, text):
    (scan,) = read(tmp_path, text, "scan.txt", ssd_mm=1000).scans
    assert (scan.set_up, scan.label) == (SetUp(10, True, (100, 200), 900), "crossline at 100 mm")
    np.testing.assert_allclose([scan.positions_mm, scan.values], [POSITIONS_MM, profile(POSITIONS_MM)], atol=0.01)
    with pytest.raises(InputError, match=r"scan\.txt.*middle of a scan"):
        read(tmp_path, text[:-300], "scan.txt")


def test_a_turned_collimator_turns_the_scan(tmp_path):
    (scan,) = read(tmp_path, mcc(COLL_ANGLE=90)).scans
    assert (scan.kind, scan.set_up.field_mm) == ("inline", (200, 100))


def test_wedged_and_electron_scans_are_passed_over_with_a_note(tmp_path):
    found = read(tmp_path, mcc(WEDGE_ANGLE=60) + mcc() + mcc(MODALITY="EL"))
    assert len(found.scans) == 1
    assert ["wedged" in found.notes[0], "electrons" in found.notes[1]] == [True, True]


@given(st.floats(-3, 3), st.sampled_from([20, 100, 400]), st.integers(0, 99))
def test_a_profile_is_centred_on_its_edges_in_whatever_order_it_was_scanned(shift_mm, side_mm, seed):
    x_mm = np.random.default_rng(seed).permutation(np.arange(-260.0, 260))
    points_mm = np.column_stack([x_mm + shift_mm, 0 * x_mm, 100 + 0 * x_mm])
    scan = scan_through(points_mm, profile(x_mm, side_mm / 2), Conditions(6, False, (side_mm, side_mm), 900))
    np.testing.assert_allclose(scan.positions_mm, np.sort(x_mm), atol=0.01)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("10x10.csv", "Depth,Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE), "unit of"),
        ("10x10.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM / 10, DEPTH_DOSE), "covers 50 to 150"),
        ("10x10.csv", rows(DEPTHS_MM, DEPTH_DOSE), "headings"),
        ("pdd.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE), "field size"),
        ("10x10.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE) + "310,n/a\n", "line 33"),
        ("10x10.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE) + "100,10\n", "different doses"),
        ("10x10.csv", "Depth (mm),Dose,Gantry\n" + rows(DEPTHS_MM, DEPTH_DOSE, DEPTHS_MM), "gantry"),
        ("10x10.csv", "x (mm),Dose\n" + rows(POSITIONS_MM, profile(POSITIONS_MM)), "depth of its profile"),
        ("5x5 10cm.csv", "x (mm),Dose\n" + rows(POSITIONS_MM, profile(POSITIONS_MM)), "edges are not at ±25"),
        ("a.mcc", W2CAD.replace("%PNTS 081", "%PNTS 090"), "81 of its 90"),
        ("a.csv", "", "no table"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path, text, name)


def test_a_real_depth_dose_has_its_published_values(real_data):
    file = real_data("reference-tables") / "photon-varian-pymcc" / "10x10PDD.mcc"
    (scan,) = read_measurements([file], MachineFitSettings()).scans
    assert scan.set_up == SetUp(6, False, (100, 100), 1000)
    percent = np.interp([100, 200], scan.positions_mm, 100 * scan.values / scan.values.max())
    assert percent == pytest.approx([67.1, 38.5], abs=0.05)


def test_phantom_scatter_factors_are_not_taken_for_output_factors(real_data):
    found = read_measurements(
        [real_data("reference-tables") / "photon-10mv-pydosert"], MachineFitSettings(energy_mv=10)
    )
    assert ([scan.set_up.ssd_mm for scan in found.scans], found.output_factors) == ([900, 900], ())
    assert "scatter factors" in found.notes[0]
