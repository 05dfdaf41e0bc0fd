import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from DoseReadyLib.beam_geometry import PATIENT_POSITIONS
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import SIMULATED, Provenance
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.reading import is_scan, read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.scanners.settings import ReadSettings
from Testing.ScatterCorrection.scanners import exports

GEOMETRY = replace(
    exports.flexing(np.arange(170, -190, -45), (20, 30), 12.0, shift_mm=40),
    pixel_mm=(12.0, 15.0),
    source_heights_mm=np.linspace(-3, 4, 8),
)
RTK_MATRIX = """
    -1218.99552770767   -53.2419587946087    872.671069286082    19071.8173305038
    -2.69137633409661   -1496.97945897986   -95.1118072890796               -5000
    0.572790369779432 -0.0523359562429438   0.818029424881574               -1000
"""
"""As RTK 2.7 wrote it for the values in `test_a_tilted_view_has_the_matrix_that_rtk_gives_it`."""


def example(state="raw"):
    provenance = Provenance("", "", "1.2.3", "FFP", {"PatientName": "NAME"}, notes=(SIMULATED,))
    air, times_s = exports.bow_tie(GEOMETRY).astype(np.float32), np.arange(8) * 0.2
    return Scan(
        exports.shadows(GEOMETRY), GEOMETRY, state, air, 0.019, 110.0, times_s, "varian", (1, -2, 3.5), provenance
    )


def geometry_text(*projections, **shared):
    def tags(values):
        return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())

    shared = {"SourceToIsocenterDistance": 1000, "SourceToDetectorDistance": 1500} | shared
    body = tags(shared) + "".join(f"<Projection>{tags(one)}</Projection>" for one in projections)
    return f'<!DOCTYPE RTKGEOMETRY><RTKThreeDCircularGeometry version="3">{body}</RTKThreeDCircularGeometry>'


def rtk_scan(folder, text, values, pixel_mm=(4.0, 5.0)):
    (folder / "geometry.xml").write_text(text)
    exports.write_stack(folder / "projections.mha", np.asarray(values, np.float32), pixel_mm)
    return folder


@pytest.mark.parametrize("state", ["raw", "given", "corrected"])
def test_a_written_scan_comes_back_whole_but_for_the_patients_name(tmp_path, state):
    scan = example(state)
    write_scan(scan, tmp_path / "scan")
    back = read_scan(tmp_path / "scan")
    assert np.abs(back.line_integrals - scan.line_integrals).max() <= (0.001 if state == "raw" else 0)
    assert back.air == pytest.approx(scan.air, rel=1e-6)
    for name, value in vars(scan.geometry).items():
        assert getattr(back.geometry, name) == pytest.approx(value)
    for name in ("state", "water_mu_per_mm", "kvp", "scanner", "isocentre_mm"):
        assert getattr(back, name) == getattr(scan, name)
    assert np.array_equal(back.times_s, scan.times_s)
    assert back.provenance == replace(scan.provenance, identity={}, source=str(tmp_path / "scan"))
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "scan/projections.mha")).dtype.kind == "fu"[state == "raw"]
    assert not any(b"NAME" in file.read_bytes() for file in (tmp_path / "scan").iterdir())


def test_half_a_metre_of_water_and_rays_brighter_than_air_survive_rounding_to_counts(tmp_path):
    scan = replace(example(), air=None, line_integrals=np.linspace(-0.3, 10, 4800, dtype=np.float32).reshape(8, 20, 30))
    write_scan(scan, tmp_path / "scan")
    back = read_scan(tmp_path / "scan")
    assert back.air is None and np.abs(back.line_integrals - scan.line_integrals).max() < 0.002


def test_a_scan_is_replaced_only_when_asked_and_keeps_nothing_of_the_old_one(tmp_path):
    write_scan(example(), tmp_path / "scan")
    with pytest.raises(InputError, match="already exists"):
        write_scan(example(), tmp_path / "scan")
    write_scan(replace(example("corrected"), air=None), tmp_path / "scan", overwrite=True)
    assert read_scan(tmp_path / "scan").air is None


def test_a_plain_rtk_scan_is_line_integrals_of_a_supine_patient_unless_told_otherwise(tmp_path):
    folder = exports.write_plain_rtk(tmp_path / "scan", GEOMETRY, exports.shadows(GEOMETRY))
    scan = read_scan(folder / "projections.mha")
    assert (scan.state, scan.placement.patient_position, scan.water_mu_per_mm) == ("given", "HFS", None)
    assert "head first supine" in scan.provenance.notes[-1]
    told = read_scan(folder, ReadSettings("FFS", (1, 2, 3), detector_binning=4))
    assert (told.placement.patient_position, told.isocentre_mm) == ("FFS", (1, 2, 3))
    assert ["mirrored" in note for note in told.provenance.notes] == [True]
    assert told.line_integrals == pytest.approx(scan.binned(4).line_integrals, abs=1e-6)
    assert told.geometry.centres_mm == pytest.approx(GEOMETRY.binned(4).centres_mm)
    assert not is_scan(exports.write_stack(folder / "ct.mha", scan.line_integrals, (1, 1)))


def test_settings_take_every_patient_position_and_only_a_whole_point():
    assert {ReadSettings(position).patient_position for position in PATIENT_POSITIONS} == set(PATIENT_POSITIONS)
    with pytest.raises(InputError, match="three"):
        ReadSettings(isocentre_mm=(1, 2))


@pytest.mark.parametrize("axes", ["RPS", "LAS", "PLS", "ARS"])
def test_a_stack_stored_mirrored_or_on_its_side_is_the_same_scan(tmp_path, axes):
    folder = exports.write_plain_rtk(tmp_path / "scan", GEOMETRY, exports.shadows(GEOMETRY))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(folder / "projections.mha"), axes), folder / "projections.nrrd")
    (folder / "projections.mha").unlink()
    scan = read_scan(folder)
    assert np.array_equal(scan.line_integrals, exports.shadows(GEOMETRY))
    assert scan.geometry.columns_mm() == pytest.approx(GEOMETRY.columns_mm())
    assert scan.geometry.rows_mm() == pytest.approx(GEOMETRY.rows_mm())


def test_a_value_holds_until_the_file_gives_another(tmp_path):
    text = geometry_text(
        {"GantryAngle": 0}, {"GantryAngle": 9, "ProjectionOffsetX": 5}, {"Angle": 20}, ProjectionOffsetX=2
    )
    geometry = read_scan(rtk_scan(tmp_path, text, np.zeros((3, 4, 4)))).geometry
    assert geometry.centres_mm[:, 0] == pytest.approx([2, 5, 5])
    assert np.degrees(geometry.angles_rad) == pytest.approx([0, 9, 20])


def test_a_tilted_view_has_the_matrix_that_rtk_gives_it(tmp_path):
    shared = {
        "OutOfPlaneAngle": 3,
        "InPlaneAngle": 2,
        "SourceOffsetX": 25,
        "SourceOffsetY": -4,
        "ProjectionOffsetY": -3,
    }
    view = {"GantryAngle": 35, "ProjectionOffsetX": 7 + np.sin(35), "Matrix": RTK_MATRIX}
    scan = read_scan(rtk_scan(tmp_path, geometry_text(view, **shared), np.zeros((1, 60, 60))))
    x, y, z = scan.geometry.sources_mm()[0]
    assert np.array(RTK_MATRIX.split(), float).reshape(3, 4) @ [x, z, -y, 1] == pytest.approx(0, abs=1e-5)
    with pytest.raises(InputError, match="contradicts"):
        read_scan(rtk_scan(tmp_path, geometry_text(view | {"GantryAngle": 36}, **shared), np.zeros((1, 60, 60))))


@given(
    gantry=st.floats(0, 360),
    out_of_plane=st.floats(-8, 8),
    in_plane=st.floats(-4, 4),
    quarter_turns=st.integers(0, 3),
    offsets_mm=st.tuples(*[st.floats(-40, 40)] * 4),
)
def test_resampling_keeps_each_ray_where_it_was_in_the_room(gantry, out_of_plane, in_plane, quarter_turns, offsets_mm):
    def shadow(source, pixels):
        """Of a smooth blob: it depends only on how far the ray passes from a point."""
        rays = (pixels - source) / np.linalg.norm(pixels - source, axis=-1, keepdims=True)
        return np.exp(-np.square(np.cross(rays, [25, -10, 18] - source)).sum(axis=-1) / 40**2)

    def turn(degrees, first, second):
        matrix, (cos, sin) = np.eye(3), (f(np.radians(degrees)) for f in (np.cos, np.sin))
        matrix[[first, first, second, second], [first, second, first, second]] = cos, -sin, sin, cos
        return matrix

    in_plane += 90 * quarter_turns
    to_scanner = (
        np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
        @ turn(gantry, 2, 0)
        @ turn(out_of_plane, 1, 2)
        @ turn(in_plane, 0, 1)
    )
    u, v = np.meshgrid((np.arange(70) - 34.5) * 4 + offsets_mm[2], (np.arange(60) - 29.5) * 5 + offsets_mm[3])
    values = shadow(to_scanner @ [*offsets_mm[:2], 1000], np.stack([u, v, u * 0 - 500], axis=-1) @ to_scanner.T)
    names = ("GantryAngle", "OutOfPlaneAngle", "InPlaneAngle", "SourceOffsetX", "SourceOffsetY")
    view = zip(
        (*names, "ProjectionOffsetX", "ProjectionOffsetY"), (gantry, out_of_plane, in_plane, *offsets_mm), strict=True
    )
    with tempfile.TemporaryDirectory() as folder:
        scan = read_scan(rtk_scan(Path(folder), geometry_text(dict(view)), values[None]))
    found, (source,) = scan.geometry, scan.geometry.sources_mm()
    u, v = np.meshgrid(found.columns_mm()[0], found.rows_mm()[0])
    pixels = np.stack([u, u * 0 + found.source_detector_mm, v], axis=-1) @ turn(np.degrees(found.angles_rad[0]), 0, 1).T
    assert np.abs(scan.line_integrals[0] - shadow(source, source + pixels)).max() < 0.004
    assert scan.line_integrals.size > 0.75 * values.size


@pytest.mark.parametrize(
    ("shared", "values", "message"),
    [
        ({}, np.zeros((2, 8, 8)), "has 2 frames.*lists 1"),
        ({}, np.full((1, 8, 8), 30_000), "far too large"),
        ({}, np.full((1, 8, 8), np.nan), "not numbers"),
        ({"SourceToDetectorDistance": 0}, np.zeros((1, 8, 8)), "parallel"),
        ({"RadiusCylindricalDetector": 1500}, np.zeros((1, 8, 8)), "curved"),
        ({"CollimationUSup": 3}, np.zeros((1, 8, 8)), "collimator"),
        ({"InPlaneAngle": 45}, np.zeros((1, 8, 8)), "far from upright"),
        ({"OutOfPlaneAngle": 90}, np.zeros((1, 8, 8)), "far from upright"),
        ({"SourceToIsocenterDistance": -1000}, np.zeros((1, 8, 8)), "impossible"),
    ],
)
def test_what_is_no_flat_cone_beam_scan_is_refused(tmp_path, shared, values, message):
    with pytest.raises(InputError, match=message):
        read_scan(rtk_scan(tmp_path, geometry_text({"GantryAngle": 0}, **shared), values))


@pytest.mark.parametrize(
    "change",
    [
        {"state": "corrected"},
        {"times_s": [1, 2]},
        {"air_counts": -1},
        {"isocentre_mm": "x"},
        {"patient_position": "up"},
    ],
)
def test_details_that_do_not_fit_the_projections_are_refused(tmp_path, change):
    write_scan(example(), tmp_path / "scan")
    details = tmp_path / "scan/scan.json"
    details.write_text(json.dumps(json.loads(details.read_text()) | change))
    with pytest.raises(InputError, match=r"scan\.json"):
        read_scan(tmp_path / "scan")


@pytest.mark.parametrize("name", ["air.mha", "geometry.xml", "projections.mha"])
def test_a_missing_file_is_named(tmp_path, name):
    write_scan(example(), tmp_path / "scan")
    (tmp_path / "scan" / name).unlink()
    with pytest.raises(InputError, match=name):
        read_scan(tmp_path / "scan")
