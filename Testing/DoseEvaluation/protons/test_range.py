import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.headline_figures import headline_figures
from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.structures import Structure
from Testing.DoseEvaluation.protons.phantoms import BONE_HU, BONE_STOPPING_POWER, compare_ranges, field, painted, tank

PSTAR_100_MEV_MM = 77.18
HALF_WATER_HU = np.interp(0.5, GENERIC(np.arange(-1000.0, -200)), np.arange(-1000, -200))
BONE_EXCESS = float(GENERIC(np.array(BONE_HU))) - 1


def compared(reference, test):
    return compare_ranges(field(100), reference[0], test[0], DoseSettings(), reference[1], test[1])


def bone_strip(centre_mm=0):
    """10 mm thick, across a fifth of the field."""
    return tank(
        100, inside=lambda x, y, z: BONE_HU * ((abs(x - centre_mm) < 6) & (abs(y - 25) < 5)), spacing_mm=(1, 2, 4)
    )


def test_a_ct_has_the_nist_range_and_no_shift_against_itself():
    ranges = compared(tank(100), tank(100))
    assert ranges.beams[0].range_mm == pytest.approx(PSTAR_100_MEV_MM, abs=0.2)
    assert json.loads(json.dumps(ranges.summary(), allow_nan=False))["beams"][0]["deviation_mm"] == 0


def test_an_outline_error_shifts_the_stopping_position_though_the_depth_is_the_same():
    assert compared(tank(100), tank(100, surface_mm=6)).beams[0].median_shift_mm == pytest.approx(6, abs=0.1)


def test_range_is_in_geometric_millimetres_so_lung_doubles_an_error():
    reference, test = (tank(inside=lambda x, y, z, end=end: np.where(y > end, HALF_WATER_HU, 0)) for end in (60, 56))
    assert compared(reference, test).beams[0].median_shift_mm == pytest.approx(4, abs=0.15)


def test_a_missing_bone_counts_in_full_though_most_rays_miss_it():
    beam = compared(bone_strip(), tank(100)).beams[0]
    assert beam.bone_percent == pytest.approx(20, abs=4)
    assert beam.deviation_mm == pytest.approx(10 * BONE_EXCESS, abs=0.1)


def test_noise_and_a_bone_a_millimetre_out_of_place_stay_within_tolerance():
    ct, body = bone_strip(1)
    noise = np.random.default_rng(0).normal(0, 30, ct.GetSize()[::-1]).astype(np.float32)
    beam = compared(bone_strip(), (image_like(values_of(ct) + noise * values_of(body), ct), body)).beams[0]
    assert np.abs(beam.shifts_mm).max() > beam.tolerance_mm(2, 1) > 3 * beam.deviation_mm


def test_a_ray_that_stops_only_in_the_reference_counts_as_going_on_in_water():
    reference = tank(70, inside=lambda x, y, z: BONE_HU * (abs(y - 30) < 10))
    expected_mm = 20 * BONE_EXCESS
    assert compared(reference, tank(70)).beams[0].median_shift_mm == pytest.approx(expected_mm, abs=1)


def test_rays_that_leave_the_reference_are_counted_and_not_compared():
    half = tank(100, inside=lambda x, y, z: np.where((x > 0) & (y > 50), -1000, 0), spacing_mm=(1, 2, 4))
    ranges = compared(half, half)
    assert ranges.beams[0].unstopped_percent == pytest.approx(50, abs=4)
    assert "leave the body" in ranges.notes[0]
    through = compared(tank(60), tank(60))
    assert (through.beams, through.unmeasured) == ((), ("Beam 1",))


def test_a_slab_of_bone_moves_r80_r90_and_every_peak_back_by_the_water_that_it_adds():
    beam = compared(tank(100), tank(100, inside=lambda x, y, z: BONE_HU * (abs(y - 25) < 5))).beams[0]
    for shifts_mm in (beam.shift_mm, beam.r90_shift_mm, -beam.water_difference_mm, beam.spots.shift_mm):
        assert shifts_mm[np.isfinite(shifts_mm)] == pytest.approx(-10 * BONE_EXCESS, abs=0.05)
    figures = beam.summary()
    assert figures["water_thickness_mm"] == pytest.approx(PSTAR_100_MEV_MM, abs=0.2)
    assert (figures["margin_mm"], figures["within_margin_percent"]) == (pytest.approx(3.7, abs=0.02), 0)
    # Bortfeld's curve puts R90 and the peak about 0.3 and 0.9 of the spread of ranges, here 1.2 mm, before R80.
    assert figures["r80_mm"] - figures["r90_mm"] == pytest.approx(0.35, abs=0.1)
    assert beam.spots.points_mm[:, 1] == pytest.approx(PSTAR_100_MEV_MM - 1.05, abs=0.25)


def test_water_thickness_to_a_target_is_taken_at_its_far_side_on_the_rays_that_cross_it():
    ct, body = tank(100, inside=lambda x, y, z: BONE_HU * (abs(y - 25) < 5))
    target = Structure("Box", mask=painted(ct, lambda x, y, z: (abs(x) < 10) & (abs(z) < 10) & (abs(y - 50) < 10)) > 0)
    beam = compare_ranges(field(100), ct, None, DoseSettings(), body, target=target).beams[0]
    assert np.nanmedian(beam.reference_water_mm) == pytest.approx(60 + 10 * BONE_EXCESS, abs=0.1)
    assert np.isnan(beam.reference_water_mm[:, abs(beam.x_mm) > 13]).all()


def test_the_command_writes_maps_and_spots_and_gives_one_ct_no_shift(doseready, tmp_path):
    plan = write_plan(field(100, 12), tmp_path / "plan.dcm")
    for name, surface_mm in (("ct", 0), ("test", 4)):
        sitk.WriteImage(
            painted(tank(110)[0], lambda x, y, z, top=surface_mm: -1000 * ((y < top) | (y > 100) | (abs(x) > 50))),
            tmp_path / f"{name}.mha",
        )
    (one,) = doseready("range", plan, tmp_path / "ct.mha", "--json").json["beams"]
    assert one["r80_mm"] == pytest.approx(PSTAR_100_MEV_MM, abs=0.2)
    assert not any("shift" in key for key in one)
    doseready("range", plan, tmp_path / "ct.mha", tmp_path / "test.mha", "--out", tmp_path / "out")
    shift = sitk.ReadImage(tmp_path / "out" / "beam_1" / "r80_shift.mha")
    assert shift[shift.TransformPhysicalPointToIndex((0, 0))] == pytest.approx(4, abs=0.1)
    with (tmp_path / "out" / "spots.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["shift_mm"]) for row in csv.DictReader(file)] == pytest.approx([4] * 49, abs=0.1)


def test_a_cohorts_table_has_the_shifts_that_a_centimetre_of_bone_causes():
    water, body = tank(spacing_mm=(4, 1, 4))
    bone, _ = tank(inside=lambda x, y, z: BONE_HU * (abs(y - 25) < 5), spacing_mm=(4, 1, 4))
    ranges = compare_ranges(field(120, 12), water, bone, DoseSettings(), body, body).summary()
    figures = headline_figures({"images": {}, "gamma": [], "checks": [], "range": ranges})
    extra_mm = 10 * (BONE_STOPPING_POWER - 1)
    assert figures == pytest.approx(
        {
            "Median R90 shift (mm)": -extra_mm,
            "Median Bragg-peak shift (mm)": -extra_mm,
            "Median water-thickness change (mm)": extra_mm,
        },
        abs=0.2,
    )
