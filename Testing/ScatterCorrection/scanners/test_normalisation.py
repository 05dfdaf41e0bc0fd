from dataclasses import replace

import numpy as np
import pytest

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scanners.settings import ReadSettings
from Testing.ScatterCorrection.scanners import exports

ANGLES_DEG = np.arange(0, 360, 18)
VARIAN = exports.flexing(ANGLES_DEG, (48, 64), 6.2, 1500, shift_mm=-100)
ELEKTA = exports.flexing(ANGLES_DEG, (64, 64), 6.4)


def counts(geometry, air, width_mm=180.0):
    """With the rows as the vendors order them."""
    return air * np.exp(-exports.shadows(geometry, width_mm)[:, ::-1])


def error_of(scan, width_mm=180.0):
    return scan.line_integrals - exports.shadows(scan.geometry, width_mm)


def says(scan, words):
    return any(words in note for note in scan.provenance.notes)


def air_file(air, geometry=VARIAN, index=0, **properties):
    return exports.xim_bytes(air, exports.xim_properties(geometry, index, **properties))


def truebeam(tmp_path, frames, air, geometry=VARIAN, **per_frame):
    return exports.write_truebeam(tmp_path / "scan", geometry, frames, {"FilterBowtie.xim": air}, **per_frame)


def test_the_monitor_chamber_takes_out_the_tubes_drift(tmp_path):
    air, output = 50_000 * exports.bow_tie(VARIAN), np.linspace(2.6, 3.4, 20)
    frames = counts(VARIAN, air) * output[:, None, None]
    scan = read_scan(truebeam(tmp_path, frames, air_file(air), chamber=100_000 * output))
    assert np.abs(error_of(scan)).max() < 0.001
    assert scan.air == pytest.approx(air / air.max(), rel=1e-3)


def test_without_a_chamber_the_counts_follow_current_times_pulse_length(tmp_path):
    air, currents_ma = 50_000 * exports.bow_tie(VARIAN), np.linspace(10, 80, 20)
    frames = counts(VARIAN, air) * (currents_ma * 20 / (10 * 8))[:, None, None]
    folder = truebeam(
        tmp_path, frames, air_file(air, current_ma=10, pulse_ms=8.0), chamber=[0] * 20, current_ma=currents_ma
    )
    assert np.abs(error_of(read_scan(folder))).max() < 0.001


@pytest.mark.parametrize(("direction", "order"), [("CW", 1), ("CC", -1)])
def test_a_sagging_bow_tie_is_followed_round_the_circle_in_the_scans_direction(tmp_path, direction, order):
    def air_at(angle_deg, sag_mm=4):
        return 80_000 * exports.bow_tie(
            replace(VARIAN, centres_mm=VARIAN.centres_mm + sag_mm * np.sin(np.radians(angle_deg)))
        )

    knots_deg, geometry = np.arange(18, 360, 36), VARIAN.of_frames(slice(None, None, order))
    knots = exports.flexing(knots_deg, VARIAN.shape, 6.2, 1500, shift_mm=-100)
    files = {
        f"FilterBowtie_{name}_{index}.xim": air_file(air_at(angle, 4 if name == direction else -4), knots, index)
        for index, angle in enumerate(knots_deg)
        for name in ("CW", "CC")
    }
    frames = counts(geometry, np.array([air_at(angle) for angle in ANGLES_DEG[::order]]))
    # One air scan for all angles would be out by 0.05.
    assert np.abs(error_of(read_scan(exports.write_truebeam(tmp_path / "scan", geometry, frames, files)))).max() < 0.004


def test_of_several_calibrations_the_newest_at_the_scans_voltage_counts(tmp_path):
    air = 50_000 * exports.bow_tie(VARIAN)
    folder = truebeam(tmp_path, counts(VARIAN, air), air_file(air, index=16))
    others = {"AIR-Old": air_file(0.9 * air), "AIR-100KV": air_file(0.5 * air, index=19, kvp=100.0)}
    for name, data in others.items():
        (folder / "Calibrations" / name).mkdir()
        (folder / "Calibrations" / name / "FilterBowtie.xim").write_bytes(data)
    assert np.abs(error_of(read_scan(folder))).max() < 0.001


def test_an_elekta_air_scan_at_fewer_mas_gives_the_scale_though_no_ray_misses_the_patient(tmp_path):
    air = exports.bow_tie(ELEKTA)
    folder = exports.write_elekta(tmp_path / "scan", ELEKTA, counts(ELEKTA, 160_000 * air, 400))
    air_frames = [0.02 * air, *[40_000 * air] * 19]
    exports.write_elekta(tmp_path / "air", ELEKTA, air_frames, current_ma=20, pulse_ms=20)
    scan = read_scan(folder, ReadSettings(air_scan=str(tmp_path / "air")))
    assert np.abs(error_of(scan, 400)).max() < 0.01


def test_saturated_air_reads_as_air_and_the_hidden_skin_is_stated(tmp_path):
    folder = exports.write_elekta(tmp_path / "scan", ELEKTA, counts(ELEKTA, 131_070), flood_counts=131_070 / 3.2)
    scan = read_scan(folder)
    truth = exports.shadows(scan.geometry)
    assert np.abs(error_of(scan)[(truth == 0) | (truth > np.log(2))]).max() < 0.001
    assert says(scan, f"{np.log(2) / 0.02:.0f} mm of water")


def test_without_any_calibration_the_rays_beside_the_patient_give_the_scale_despite_noise(tmp_path):
    frames = np.random.default_rng(0).poisson(counts(ELEKTA, 30_000))
    scan = read_scan(exports.write_elekta(tmp_path / "scan", ELEKTA, frames))
    assert abs(error_of(scan).mean()) < 0.002
    assert scan.air is None and says(scan, "rays beside the patient") and not says(scan, "Bad pixels")


def test_a_patient_who_fills_the_field_leaves_the_customary_scale_and_a_warning(tmp_path):
    scan = read_scan(exports.write_elekta(tmp_path / "scan", ELEKTA, counts(ELEKTA, 65_536 * 1.6 / 2.56, 400)))
    assert abs(np.median(error_of(scan, 400))) < 0.005
    assert says(scan, "guess")


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_an_air_frame_of_unknown_exposure_is_matched_to_the_open_beam(tmp_path, kind):
    air = 20_000 * exports.bow_tie(VARIAN)
    folder = exports.write_plain_rtk(tmp_path / "scan", VARIAN, np.rint(counts(VARIAN, 3 * air)[:, ::-1]).astype(kind))
    air_path = exports.write_stack(tmp_path / "air.mha", air[None].astype(np.float32), VARIAN.pixel_mm)
    scan = read_scan(folder, ReadSettings(air_scan=str(air_path)))
    assert scan.state == "raw" and says(scan, "scaled by 3")
    assert np.abs(error_of(scan)).max() < 0.002


def test_the_open_beam_is_found_behind_the_thick_side_of_the_bow_tie_too(tmp_path):
    air = 200_000 * exports.bow_tie(VARIAN)
    frames = np.rint(counts(VARIAN, air / 4, 360)[:, ::-1]).astype(np.uint16)
    air_path = exports.write_stack(tmp_path / "air.mha", air[None].astype(np.float32), VARIAN.pixel_mm)
    scan = read_scan(exports.write_plain_rtk(tmp_path / "scan", VARIAN, frames), ReadSettings(air_scan=str(air_path)))
    assert abs(np.median(error_of(scan, 360))) < 0.002


@pytest.mark.parametrize(
    ("air", "message"),
    [
        (lambda air: air_file(air, kvp=100.0), "100 kV"),
        (lambda air: air_file(air[:24]), "64 × 24 pixels"),
        (lambda air: air_file(air, exports.flexing([0], VARIAN.shape, 6.2)), "shifted by 0 mm"),
        (lambda air: air_file(counts(VARIAN, air)[0] / 2), "times as bright"),
        (lambda air: air_file(air * 0), "dark"),
    ],
)
def test_an_air_scan_that_cannot_be_this_scans_is_refused(tmp_path, air, message):
    true_air = 50_000 * exports.bow_tie(VARIAN)
    with pytest.raises(InputError, match=message):
        read_scan(truebeam(tmp_path, counts(VARIAN, true_air), air(true_air)))


def test_a_saturated_air_scan_is_refused(tmp_path):
    folder = exports.write_elekta(tmp_path / "scan", ELEKTA, counts(ELEKTA, 60_000))
    (tmp_path / "air.his").write_bytes(exports.his_bytes(np.full(ELEKTA.shape, 70_000)))
    with pytest.raises(InputError, match="saturated"):
        read_scan(folder, ReadSettings(air_scan=str(tmp_path / "air.his")))


def test_dead_hot_and_weak_pixels_a_patch_and_a_line_are_filled_in(tmp_path):
    frames = np.random.default_rng(0).poisson(counts(ELEKTA, 50_000)).astype(float)
    frames[:, 20, 30] = frames[:, 40:43, 24:27] = frames[:, :, 36] = 0
    frames[:, 50, 33] = 65_536
    frames[:, 12, 27] *= 0.4
    scan = read_scan(exports.write_elekta(tmp_path / "scan", ELEKTA, frames, flood_counts=50_000 / 3.2))
    assert says(scan, f"{3 + 9 + 56} of {56 * 56}")
    assert np.abs(np.median(error_of(scan), axis=0)).max() < WATER_MU_PER_MM * ELEKTA.pixel_mm[0]


def test_a_dead_line_in_the_air_scan_is_filled_in_there_too(tmp_path):
    air = 50_000 * exports.bow_tie(VARIAN) * (np.arange(48) != 5)[:, None]
    scan = read_scan(truebeam(tmp_path, counts(VARIAN, air) + 3, air_file(air + 3)))
    assert says(scan, "64 of")
    assert np.abs(np.median(error_of(scan), axis=0)).max() < WATER_MU_PER_MM * VARIAN.pixel_mm[1]


def test_a_marker_at_the_isocentre_is_no_bad_pixel(tmp_path):
    frames = np.random.default_rng(0).poisson(counts(ELEKTA, 50_000)).astype(float)
    frames[:, 31, 32] *= np.exp(-1.5)
    scan = read_scan(exports.write_elekta(tmp_path / "scan", ELEKTA, frames, flood_counts=50_000 / 3.2))
    assert error_of(scan).mean(axis=0).max() == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("has_air", [True, False])
def test_rows_behind_the_collimator_are_cut_off_and_the_others_keep_their_place(tmp_path, has_air):
    blades = np.r_[[0.02] * 9, 0.5, np.ones(32), 0.4, [0.02] * 5][:, None]
    air = 80_000 * blades * np.ones(VARIAN.shape)
    files = {"FilterBowtie.xim": air_file(air)} if has_air else {}
    scan = read_scan(exports.write_truebeam(tmp_path / "scan", VARIAN, counts(VARIAN, air), files))
    assert scan.geometry.shape == (32, 64) and says(scan, "16 rows and 0 columns")
    assert np.abs(error_of(scan)).max() < 0.001


def test_frames_of_a_tube_that_starts_up_or_misses_a_pulse_are_left_out(tmp_path):
    geometry = exports.flexing(np.arange(40) * 2.0, (32, 32), 12.8)
    output = np.ones(40)
    output[[0, 1, 2, 17, 39]] = 0, 0.1, 0.4, 0.3, 0.2
    frames = counts(geometry, 50_000) * output[:, None, None]
    scan = read_scan(exports.write_elekta(tmp_path / "scan", geometry, frames, flood_counts=50_000 / 3.2))
    assert scan.times_s == pytest.approx(np.flatnonzero(output == 1) * 0.182)
    assert np.abs(error_of(scan)).max() < 0.001 and says(scan, "5 of 40")


def test_a_scan_with_the_tube_off_is_refused(tmp_path):
    with pytest.raises(InputError, match="dark"):
        read_scan(exports.write_elekta(tmp_path / "scan", ELEKTA, np.zeros((20, 64, 64))))


def test_counts_are_binned_before_the_logarithm_so_that_noise_leaves_no_bias(tmp_path):
    geometry = Geometry.circular([0, 90], (99, 130), 0.2, centres_mm=(3, -1))
    frames = np.random.default_rng(0).poisson(10, (2, 99, 130))
    scan = read_scan(truebeam(tmp_path, frames, air_file(np.full((99, 130), 1000), geometry), geometry))
    # The logarithm of single pixels would be too high by 1 / (2 × 10).
    assert scan.line_integrals.mean() == pytest.approx(np.log(100), abs=0.01)
    assert scan.geometry.columns_mm()[0] == pytest.approx(geometry.columns_mm()[0, :128].reshape(-1, 4).mean(axis=1))
    assert scan.geometry.rows_mm()[0] == pytest.approx(geometry.rows_mm()[0, :96].reshape(-1, 4).mean(axis=1))


def test_oblong_pixels_are_binned_to_nearly_square_ones_unless_told_otherwise(tmp_path):
    geometry = replace(Geometry.circular([0], (8, 48), 1), pixel_mm=(0.28, 1.12))
    folder = exports.write_truebeam(tmp_path / "scan", geometry, np.full((1, 8, 48), 1000))
    assert read_scan(folder).geometry.pixel_mm == pytest.approx((0.84, 1.12))
    assert read_scan(folder, ReadSettings(detector_binning=1)).geometry.shape == (8, 48)
    with pytest.raises(InputError, match="smaller than one bin"):
        read_scan(folder, ReadSettings(detector_binning=9))


def test_progress_never_runs_backwards(tmp_path):
    air, fractions = 50_000 * exports.bow_tie(VARIAN), []
    with progress.listening(lambda fraction, _: fractions.append(round(fraction, 9))):
        read_scan(truebeam(tmp_path, counts(VARIAN, air), air_file(air)))
    assert fractions == sorted(fractions) and fractions[-1] == 1 and len(fractions) > 20
