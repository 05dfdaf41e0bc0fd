import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners import varian_xim
from ScatterCorrectionLib.scanners.reading import is_scan, read_recording, read_scan
from ScatterCorrectionLib.scanners.settings import ReadSettings
from ScatterCorrectionLib.scanners.varian_compression import decompressed
from Testing.ScatterCorrection.scanners import exports

VENDORS = ["Elekta", "TrueBeam", "OBI"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return exports.examples(tmp_path_factory.mktemp("exports"))


@pytest.fixture
def copy_of(originals, tmp_path):
    return lambda vendor: shutil.copytree(originals[vendor][0], tmp_path / vendor)


def frame_files(folder):
    return sorted(file for pattern in ("*.his", "Proj_*") for file in folder.rglob(pattern))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_pixel_holds_the_attenuation_along_the_ray_that_the_geometry_gives_it(originals, vendor):
    folder, geometry = originals[vendor]
    scan = read_scan(folder)
    assert (scan.state, scan.scanner) == ("raw", "elekta" if vendor == "Elekta" else "varian")
    assert scan.geometry.sources_mm() == pytest.approx(geometry.sources_mm(), abs=1e-6)
    assert scan.line_integrals.dtype == np.float32
    assert np.abs(scan.line_integrals - exports.shadows(scan.geometry)).max() < 0.002
    assert not any("PATIENT-ID" in note or exports.UID in note for note in scan.provenance.notes)


def test_at_gantry_zero_elektas_tube_is_on_the_patients_left_and_the_first_row_is_nearest_the_head(tmp_path):
    frame = np.full((32, 32), 50_000)
    frame[6, 24] = 100
    tags = {0: {"GantryAngle": 0, "UCentre": 0, "VCentre": 0}}
    scan = read_scan(
        exports.write_elekta(tmp_path / "scan", Geometry.circular([7], (32, 32), 12.8), [frame], changes=tags)
    )
    row, column = np.unravel_index(scan.line_integrals.argmax(), scan.geometry.shape)
    assert scan.geometry.sources_mm()[0] == pytest.approx([1000, 0, 0])
    assert scan.geometry.rows_mm()[0, row] == pytest.approx(9.5 * 12.8)
    assert scan.geometry.columns_mm()[0, column] == pytest.approx(8.5 * 12.8)


def test_a_real_head_scan_starts_where_its_200_degrees_pass_behind_the_eyes(real_data, tmp_path):
    folder = exports.write_elekta(
        tmp_path / "scan", Geometry.circular(range(6), (16, 16), 1), np.full((6, 16, 16), 9000)
    )
    shutil.copyfile(real_data("cbct") / "elekta_Frames_first6.xml", folder / "_Frames.xml")
    scan = read_scan(folder)
    # The treatment head runs from −20.8° to its stop at 180°, so the tube passes below the couch half-way.
    assert np.degrees(scan.geometry.angles_rad[0]) + 100 == pytest.approx(180, abs=15)
    assert scan.geometry.centres_mm[0] == pytest.approx([1.082849741, 0.054292027])
    assert scan.times_s == pytest.approx([0, 0.182, 0.365, 0.547, 0.730, 0.912])
    assert scan.kvp == 100


def test_the_real_varian_frame_has_its_published_counts_and_its_bow_tie_is_thinnest_on_the_central_ray(
    real_data, tmp_path
):
    folder = exports.write_truebeam(tmp_path / "scan", Geometry.circular([0], (2, 2), 1, 1000, 1500), [])
    shutil.copyfile(real_data("cbct") / "FilterBowtie.xim", folder / "Acquisitions/1/Proj_00000.xim")
    recording = read_recording(folder)
    stored = recording.frames.read(0)[::-1]
    assert (stored.shape, stored.sum(dtype=np.int64), stored[384, 512]) == ((768, 1024), 6087751423, 5544)
    assert recording.geometry.pixel_mm == pytest.approx((0.388, 0.388))
    assert abs(recording.geometry.columns_mm()[0, stored.mean(axis=0).argmax()]) < 30
    scan = read_scan(folder, ReadSettings(air_scan=str(real_data("cbct") / "FilterBowtie.xim")))
    assert scan.geometry.shape == (384, 512)
    assert np.abs(scan.line_integrals).max() < 1e-5


@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(-(2**28), 2**28)))
def test_varians_coding_loses_nothing(counts):
    assert np.array_equal(decompressed(*exports.compressed(counts), counts.shape), counts)


def test_an_uncompressed_frame_reads_like_a_compressed_one(tmp_path):
    counts = np.arange(24).reshape(4, 6) ** 4
    properties = exports.xim_properties(Geometry.circular([0], (4, 6), 1), 0)
    (tmp_path / "plain.xim").write_bytes(exports.xim_bytes(counts, properties, is_compressed=False))
    assert np.array_equal(varian_xim.read_frames([tmp_path / "plain.xim"]).read(0)[::-1], counts)


def test_truebeam_frames_are_a_fifteenth_of_a_second_apart_and_an_empty_last_one_is_passed_over(copy_of):
    folder = copy_of("TrueBeam")
    (folder / "Acquisitions/1/Proj_00024.xim").write_bytes(exports.xim_bytes(np.zeros((0, 0)), {}, False))
    assert read_scan(folder).times_s == pytest.approx(np.arange(24) / 15, abs=1e-6)


def test_a_centred_obi_detector_ignores_the_half_fan_position(tmp_path):
    geometry = Geometry.circular([0, 90], (8, 8), 40, centres_mm=(0.7, -1.1))
    scan = read_scan(exports.write_obi(tmp_path / "scan", geometry, np.full((2, 8, 8), 1000)))
    assert scan.geometry.centres_mm == pytest.approx(geometry.centres_mm)


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_missing_file_shifts_no_other_frames_angle(originals, copy_of, vendor):
    folder = copy_of(vendor)
    frame_files(folder)[5].unlink()
    scan = read_scan(folder)
    assert scan.geometry.sources_mm() == pytest.approx(np.delete(originals[vendor][1].sources_mm(), 5, 0), abs=1e-6)
    assert np.abs(scan.line_integrals - exports.shadows(scan.geometry)).max() < 0.002
    assert any("missing" in note and "1 of 24" in note for note in scan.provenance.notes)


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_half_copied_scan_is_refused(copy_of, vendor):
    folder = copy_of(vendor)
    for file in frame_files(folder)[5:17]:
        file.unlink()
    with pytest.raises(InputError, match=r"24 frames.*12 are missing"):
        read_scan(folder)


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_xml_a_frame_or_the_frames_folder_stand_for_the_scan(originals, vendor):
    folder = originals[vendor][0]
    for path in (next(folder.glob("*.xml")), frame_files(folder)[3], frame_files(folder)[3].parent):
        assert is_scan(path)
        assert len(read_recording(path).geometry) == 24


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_scan_without_its_xml_or_with_a_cut_or_doubled_frame_is_refused_by_name(copy_of, vendor):
    folder = copy_of(vendor)
    frame, listing = frame_files(folder)[7], next(folder.glob("*.xml"))
    copy = shutil.copyfile(frame, frame.with_stem(f"{frame.stem} - Copy"))
    with pytest.raises(InputError, match="two files for one frame"):
        read_scan(folder)
    copy.unlink()
    frame.write_bytes(frame.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{frame.name}.*truncated"):
        read_scan(folder)
    listing.unlink()
    with pytest.raises(InputError, match=listing.name):
        read_scan(folder)


def test_a_folder_of_scans_or_of_none_says_what_to_give(originals, tmp_path):
    with pytest.raises(InputError, match="elekta, obi, truebeam"):
        read_scan(originals["OBI"][0].parent)
    with pytest.raises(InputError, match="not a cone-beam scan"):
        read_scan(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read_scan(tmp_path / "gone")
    (tmp_path / "lone.xim").touch()
    with pytest.raises(InputError, match="not a cone-beam scan"):
        read_scan(tmp_path / "lone.xim")
    assert not is_scan(tmp_path) and not is_scan(tmp_path / "gone")


def test_one_of_two_acquisitions_must_be_chosen(copy_of):
    folder = copy_of("TrueBeam")
    shutil.copytree(folder / "Acquisitions/1", folder / "Acquisitions/2")
    with pytest.raises(InputError, match="several acquisitions: 1, 2"):
        read_scan(folder)
    assert read_scan(folder / "Acquisitions/2").air is not None


def test_windows_a_decimal_comma_an_anonymiser_and_macos_change_nothing(originals, copy_of):
    folder = copy_of("Elekta")
    head, _, body = (folder / "_Frames.xml").read_text().partition("\n")
    text = f"{head}\r\n" + body.replace(".", ",").replace("GantryAngle", "Gantryngle").replace("UCentre", "Uentre")
    (folder / "_Frames.xml").unlink()
    (folder / "_FRAMES.XML").write_text(text, encoding="utf-8-sig")
    (folder / "._00001.his").write_bytes(b"resource fork")
    scan, original = read_scan(folder), read_scan(originals["Elekta"][0])
    assert np.array_equal(scan.geometry.centres_mm, original.geometry.centres_mm)
    assert np.array_equal(scan.geometry.angles_rad, original.geometry.angles_rad)


def test_elektas_unexposed_frames_are_left_out_and_the_treatment_beam_is_noted(tmp_path):
    geometry = Geometry.circular(range(0, 60, 10), (16, 16), 25.6)
    changes = {0: {"Exposed": False}, 2: {"Inactive": True}, 4: {"MVOn": True}, 5: {"HasPixelFactor": True}}
    scan = read_scan(exports.write_elekta(tmp_path / "scan", geometry, np.full((6, 16, 16), 9000), changes=changes))
    assert np.degrees(scan.geometry.angles_rad) == pytest.approx([10, 30, 40, 50])
    assert all(words in " ".join(scan.provenance.notes) for words in ("treatment beam", "PixelFactor"))


@pytest.mark.parametrize(
    ("shift_mm", "stated", "given", "has_bow_tie"),
    [
        (0, "F1", None, True),
        (115, "F0", None, False),
        (115, "", None, True),
        (0, "", None, False),
        (0, "F0", "F1", True),
    ],
)
def test_the_bow_tie_that_xvi_divided_out_returns_to_the_air_scan_alone(tmp_path, shift_mm, stated, given, has_bow_tie):
    geometry = Geometry.circular([0, 90], (48, 48), 409.6 / 48, centres_mm=(shift_mm, 0))
    folder = exports.write_elekta(tmp_path / "scan", geometry, np.full((2, 48, 48), 9000), flood_counts=18_750)
    edit(next(folder.rglob("*.INI")), "KVFilter=F1", f"KVFilter={stated}")
    scan = read_scan(folder, ReadSettings(elekta_filter=given))
    assert np.ptp(scan.line_integrals) < 1e-5
    assert (scan.air is not None) == has_bow_tie
    assert any("--elekta-filter" in note for note in scan.provenance.notes) == (not stated)
    if has_bow_tie:
        assert abs(scan.geometry.columns_mm()[0, scan.air[0].argmax()]) < 5
        assert scan.air.min() < 0.5


def test_a_varian_scan_has_no_elekta_filter(originals):
    with pytest.raises(InputError, match="Leave out --elekta-filter"):
        read_scan(originals["TrueBeam"][0], ReadSettings(elekta_filter="F1"))


def test_elekta_frames_that_are_numbered_anew_keep_their_order(originals, copy_of):
    folder = copy_of("Elekta")
    for index, file in enumerate(frame_files(folder)):
        file.rename(folder / f"frame{index}.his")
    assert np.array_equal(read_scan(folder).line_integrals, read_scan(originals["Elekta"][0]).line_integrals)


@pytest.mark.parametrize(
    ("vendor", "old", "new", "message"),
    [
        ("Elekta", "<Seq>2<", "<Seq>3<", "does not list each"),
        ("Elekta", "UCentre", "Other", "lacks a value for UCentre"),
        ("TrueBeam", "1500.0", "150.0", "impossible geometry"),
        ("OBI", "1500.0", "far", "no number"),
        ("OBI", "</ProjectionInfo>", "", "truncated"),
    ],
)
def test_xml_that_cannot_be_true_is_refused(copy_of, vendor, old, new, message):
    folder = copy_of(vendor)
    edit(next(folder.glob("*.xml")), old, new)
    with pytest.raises(InputError, match=message):
        read_scan(folder)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_damaged_file_gives_finite_numbers_or_a_refusal(tmp_path, vendor):
    folder, random = exports.examples(tmp_path, count=4, side=16)[vendor][0], np.random.default_rng(1)
    files, refusals = sorted(file for file in folder.rglob("*") if file.is_file()), 0
    for _ in range(150):
        file = files[random.integers(len(files))]
        whole = file.read_bytes()
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(random.choice([40, len(data)]), size=3)] = random.integers(256, size=3)
        file.write_bytes(data[: random.integers(len(data)) if random.random() < 0.2 else None].tobytes())
        try:
            scan = read_scan(folder)
            assert np.isfinite(scan.line_integrals).all() and np.isfinite(scan.geometry.sources_mm()).all()
        except InputError:
            refusals += 1
        file.write_bytes(whole)
    assert refusals > 30
