"""A ball of water that moves by a known distance inside a lung."""

import csv
import weakref

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from DoseEvaluationLib.dose_accumulation import Accumulator
from DoseEvaluationLib.phase_evaluation import evaluate_phases
from DoseEvaluationLib.phase_motion import Match, Motion
from DoseEvaluationLib.phase_pairs import fixed_names, pair_phases
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.solids import solid_of
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, write_image
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.phases import Phase
from DoseReadyLib.structures import Structure, StructureSet
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, cube, cubes, on_grid, water_hu

GRID = on_grid(X_MM)
QUICK = {"gantry_angles_deg": (0.0,), "dose_spacing_mm": 4.0, "proton_engine": "pencil-beam", "interplay": False}


def ball_mm(z_mm):
    return np.sqrt(X_MM**2 + Y_MM**2 + (Z_MM - z_mm) ** 2)


def thorax(z_mm):
    lung = np.maximum(np.abs(X_MM), np.abs(Y_MM)) < 36
    lung &= np.abs(Z_MM) < 48
    return on_grid(np.where(lung, -700 + 700 * np.clip((16 - ball_mm(z_mm)) / 4, 0, 1), water_hu()))


def tumour(name="GTV"):
    return Structure(name, mask=image_like(ball_mm(0) < 13, GRID))


def test_tissue_that_moves_through_a_parabolic_dose_gathers_the_closed_form():
    """The mean of (z + s)² over the shifts s is z² + mean(s²) + 2 z mean(s)."""
    shifts_mm, dose = np.array([0.0, 4, 12]), on_grid(60 - Z_MM**2 / 100)
    total = Accumulator(dose)
    for shift_mm in shifts_mm:
        total.add(dose, sitk.TranslationTransform(3, (0, 0, shift_mm)))
    expected_gy = 60 - (Z_MM**2 + np.mean(shifts_mm**2) + 2 * Z_MM * shifts_mm.mean()) / 100
    assert values_of(total.dose())[:-3] == approx(expected_gy[:-3], abs=1e-4)
    assert values_of(total.dose())[-1] == approx(values_of(dose)[-1])
    assert total.incomplete_share() == approx(3 / 30)


@pytest.mark.parametrize("as_contours", [False, True])
def test_a_carried_structure_moves_and_stretches_with_its_tissue(as_contours):
    square = np.array([[-12, -12, 0], [12, -12, 0], [12, 12, 0], [-12, 12, 0]], float)
    contours = tuple(square + np.array([0, 0, z]) for z in range(-10, 11, 4))
    structure = Structure("GTV", contours, 4.0) if as_contours else cube("GTV")
    motion = Motion.of(sitk.AffineTransform(np.diag([1, 1, 1.5]).ravel().tolist(), (3, 0, -7)), GRID)
    carried = solid_of(motion.carry(structure))
    assert carried.centre_mm() == approx((3, 0, -7), abs=0.3)
    assert carried.volume_cc == approx(1.5 * 2.4**3, rel=0.01)
    assert motion.shift_mm(structure) == approx((3, 0, -7), abs=1e-3)


def test_a_registration_is_doubted_if_it_did_harm_or_nothing_but_not_for_a_bias_that_no_motion_explains():
    matches = [Match(60, 70), Match(60, 60), Match(60, 40), Match(8, 8.2), Match(0, 0)]
    assert [match.is_doubtful for match in matches] == [True, True, False, False, False]


def test_an_itv_and_its_ptv_stay_in_the_room():
    assert fixed_names(cubes("GTV", "PTV", "Lung"), ["lung"]) == ("Lung",)
    assert fixed_names(cubes("GTV", "itv_60", "PTV", "Lung"), []) == ("itv_60", "PTV")


@pytest.mark.parametrize(
    ("reference", "test", "values", "cause"),
    [
        ([0, 50], [0], {}, "only one phase"),
        ([0, 50], [0, 30, 60], {}, "cannot be paired"),
        ([0, 50], [20, 70], {}, "the same phases"),
        ([0, 50], [0, 1], {}, "--planning-phase"),
        ([0, 50], [0, 50], {"planning_phase": 40}, "no phase 40"),
    ],
)
def test_phases_that_cannot_be_matched_are_refused_before_any_is_read(reference, test, values, cause):
    reference, test = ([Phase(str(number), None) for number in numbers] for numbers in (reference, test))
    with pytest.raises(InputError, match=cause):
        pair_phases(reference, test, PhaseSettings(**values), has_structures=True)


def test_phases_whose_own_motion_is_followed_may_not_be_deformed():
    phases = [Phase(name, None) for name in "01"]
    with pytest.raises(InputError, match="undo its own motion"):
        evaluate_phases(phases, phases, PhaseSettings.from_values({"own_motion": True, "align": "deformable"}))


def test_with_its_own_motion_a_test_tumour_is_followed_where_the_references_stays_still():
    still, moving = ([Phase(str(n), lambda z=z: thorax(z)) for n, z in enumerate((0, end))] for end in (0, 12))
    settings = PhaseSettings.from_values(QUICK | {"own_motion": True, "planning_phase": 0})
    result = evaluate_phases(still, moving, settings, structures=StructureSet((tumour(),)))
    mean = result.summary()["structures"]["GTV"]["mean_gy"]
    assert result.phases[1].target_shift_mm == approx((0, 0, 12), abs=1.5)
    assert mean["accumulated_reference"] == approx(mean["planned"], rel=0.005)
    assert mean["accumulated_test"] == approx((mean["planned"] + mean["test"]["min"]) / 2, rel=0.01)
    assert mean["test"]["min"] < 0.95 * mean["planned"]


def test_a_goal_that_is_missed_at_rest_is_not_blamed_on_breathing():
    """No dose but an even one has its mean, the prescription, in 99% of the target."""
    phases = [Phase(str(number), lambda: thorax(0)) for number in range(2)]
    settings = PhaseSettings.from_values(QUICK | {"planning_phase": 0, "goals": "D99% >= 100%"})
    result = evaluate_phases(phases, phases, settings, structures=StructureSet((tumour(),)))
    assert "already misses that at rest" in result.flags[0]
    assert not any("Plan: " in note for note in result.notes)


def test_no_phase_passes_on_a_target_that_we_chose_and_a_couch_is_no_motion():
    ct = on_grid(np.where(Y_MM > 68, 0, water_hu()))
    phases = [Phase(name, lambda: ct) for name in "01"]
    result = evaluate_phases(phases[:1], phases, PhaseSettings.from_values(QUICK))
    assert [phase.evaluation["verdict"] for phase in result.phases] == ["inconclusive"] * 2
    assert result.phases[0].match.before_hu == 0


def test_a_tumour_that_breathes_out_of_the_field_loses_its_goal_although_the_test_ct_is_true(doseready, tmp_path):
    for number, z_mm in enumerate((12, 0)):
        write_image(thorax(z_mm), tmp_path / f"ct_phase{number:02d}.mha")
    write_image(tumour().mask, tmp_path / "GTV.mha")
    out, cts = tmp_path / "out", ["--reference", tmp_path / "ct.mha", "--test", tmp_path / "ct.mha"]
    options = ["--planning-phase", 1, "--gantry-angles", 0, "--dose-spacing-mm", 4, "--goals", "D95% >= 54 Gy"]
    options += ["--proton-engine", "pencil-beam", "--breathing-period-s", 3]
    found = doseready("evaluate-4d", *cts, "--structures", tmp_path / "GTV.mha", *options, "--out", out, "--json").json

    assert (found["verdict"], found["goals_met"]) == ("pass", False)
    assert 'no longer meets "GTV: D95% >= 54 Gy" in phase 0' in found["flags"][0]
    assert found["goals"][0]["test"]["met_in"] == ["1"]
    assert found["phases"][0]["target_shift_mm"] == approx([0, 0, 12], abs=1.5)
    mean = found["structures"]["GTV"]["mean_gy"]
    assert mean["test"]["max"] == approx(60, rel=0.02)
    assert mean["accumulated_test"] == approx((mean["test"]["min"] + mean["test"]["max"]) / 2, rel=0.01)
    assert values_of(read_dose(out / "accumulated_test_dose.nrrd")).max() == approx(60, rel=0.1)
    assert found["interplay"]["breathing_period_s"] == 3
    assert values_of(read_dose(out / "interplay_dose.nrrd")).max() == approx(60, rel=0.1)
    rows = list(csv.DictReader((out / "phases.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["phase"], row["goals failed"]) for row in rows] == [("0", "1"), ("1", "0")]
    assert tmp_path.name not in (out / "report.html").read_text("utf-8") + (out / "results.json").read_text("utf-8")


def test_against_a_3d_reference_only_the_test_structures_move_and_no_phase_stays_in_memory(monkeypatch):
    shifts_mm, read = iter((0.0, 12.0, 0.0)), []

    def next_phase():
        assert all(earlier() is None for earlier in read)
        read.append(weakref.ref(ct := thorax((0, 12, 0)[len(read)])))
        return ct

    def known_motion(planning_ct, phase):
        return Motion.of(sitk.TranslationTransform(3, (0, 0, next(shifts_mm))), planning_ct), None

    monkeypatch.setattr("DoseEvaluationLib.phase_evaluation.find_motion", known_motion)
    result = evaluate_phases(
        [Phase("0", lambda: thorax(0))],
        [Phase(name, next_phase) for name in "012"],
        PhaseSettings.from_values(QUICK | {"target": "GTV"}),
        structures=StructureSet((tumour(), tumour("ITV"))),
    )
    found = result.summary()["structures"]
    gtv, itv = found["GTV"]["mean_gy"], found["ITV"]["mean_gy"]
    assert [phase.evaluation["verdict"] for phase in result.phases] == ["pass", "fail", "pass"]
    assert "out of tolerance in phase " in result.reasons[0] and "R80" in result.reasons[0]
    assert gtv["reference"]["min"] == gtv["reference"]["max"] == approx(gtv["accumulated_reference"])
    assert gtv["test"]["min"] < 0.95 * gtv["planned"]
    for row in (gtv, itv):
        moved_gy = row["planned"] + row["difference"]["min"] + row["difference"]["max"]
        assert row["accumulated_test"] == approx((2 * row["planned"] + moved_gy) / 3, rel=1e-3)
