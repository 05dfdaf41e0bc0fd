"""Evaluations by each engine, on a block of water 120 mm across with a target in its middle."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from DoseEvaluationLib.cross_check import CrossCheck
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam, PhotonPlan
from DoseEvaluationLib.recalculation import recalculate
from DoseEvaluationLib.report import add_cross_check, write_evaluation
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.provenance import Provenance, with_provenance
from DoseReadyLib.structures import Override, Structure, StructureSet
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, cube, on_grid, plateau, water_hu
from Testing.DoseEvaluation.protons.phantoms import field
from Testing.DoseEvaluation.test_report import Page

WATER, IS_WATER = on_grid(water_hu()), water_hu() == 0
PROTONS = field(100.0, half_width_mm=20)
"""They stop 77 mm deep (NIST PSTAR), just behind the target."""


def photons(*gantries_deg, couch_deg=0.0):
    """A beam for each angle, and an arc for each pair of angles."""
    jaws_mm, beams = np.array([[-25.0, 25.0]] * 2), []
    for number, angles_deg in enumerate(gantries_deg, 1):
        points = ControlPoints.static(BeamGeometry((0, 0, 0), 0.0, couch_deg), [0, 1])
        points = replace(points, gantry_deg=np.broadcast_to(angles_deg, 2).astype(float))
        beams.append(PhotonBeam(f"Beam {number}", 6.0, 100.0, points, jaws_mm, jaws_mm))
    return PhotonPlan(tuple(beams))


def judged(plan, test, *others, reference=WATER, planned_dose=None, **values):
    settings = EvaluationSettings.from_values({"dose_spacing_mm": 4.0} | values)
    structures = StructureSet((cube("PTV"), *others))
    return evaluate(reference, test, settings, plan=plan, structures=structures, planned_dose=planned_dose)


def check_of(evaluation, key):
    return next(check for check in evaluation.checks if check.key == key)


def slab(name, low_mm, high_mm, **facts):
    return Structure(name, mask=image_like((low_mm < Y_MM) & (high_mm > Y_MM) & (abs(X_MM) < 60), WATER), **facts)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("Doe_Jane") / "curve.csv"
    path.write_text("HU,Electron density,Stopping power\n-1000,0.001,0.001\n0,1,1\n1000,2,2\n")
    return str(path)


@pytest.fixture(scope="module")
def unchanged():
    return judged(photons(0), WATER)


def test_a_photon_verdict_has_no_range_and_says_what_it_rests_on(unchanged):
    assert (unchanged.verdict, unchanged.ranges) == ("pass", None)
    assert [check.key for check in unchanged.checks] == ["target_d98", "target_mean", "target_d2", "gamma"]
    assert all(words in unchanged.basis[0] for words in ("dose to water", "generic machine", "generic 120 kV curve"))
    assert any("nothing about protons" in note for note in unchanged.notes)
    assert "range_tolerance_mm" not in unchanged.summary()["settings"]


def test_a_ct_a_fifth_too_dense_deepens_the_target_by_12_mm_and_fails(table):
    evaluation = judged(photons(0), on_grid(water_hu() + 200 * IS_WATER), calibration=table)
    paths = evaluation.photon_paths.whole
    assert paths.water_depth_change_mm / paths.water_depth_mm == approx(0.2, abs=0.01)
    # The tissue-maximum ratio of a small 6 MV field falls by about 3.5% a centimetre (BJR Supplement 25).
    assert (check_of(evaluation, "target_mean").value, evaluation.verdict) == (approx(-4.2, abs=1.2), "fail")
    assert "Doe_Jane" not in json.dumps(evaluation.summary())


def test_filled_path_is_the_whole_plans_however_it_is_cut_into_beams():
    lacking_the_front = WATER[:, 12:, :]
    front, back, both = (judged(photons(*angles), lacking_the_front) for angles in ([0], [180], [0, 180]))
    assert (front.verdict, back.verdict) == ("inconclusive", "pass")
    arc, halves = (judged(photons(*arcs), lacking_the_front) for arcs in ([(-90, 90)], [(-90, 0), (0, 90)]))
    assert check_of(arc, "filled_path").value == approx(check_of(halves, "filled_path").value, abs=1.5)
    assert 0 < check_of(both, "filled_path").value < check_of(front, "filled_path").value


def test_photons_that_enter_where_the_images_end_cannot_pass():
    evaluation = judged(photons(90, couch_deg=90), WATER)
    assert (evaluation.verdict, check_of(evaluation, "cut_entry").value) == ("inconclusive", 100)


def test_an_override_hides_the_error_under_it_and_so_gives_no_pass(table):
    wrong = on_grid(water_hu() + 900 * (IS_WATER & (Y_MM > -48) & (Y_MM < -28)))
    assert judged(PROTONS, wrong, calibration=table).verdict == "fail"
    hidden = judged(PROTONS, wrong, slab("Artefact", -52, -24, kind="ORGAN", override=Override(stopping_power=1.0)))
    assert check_of(hidden, "range").value == approx(0, abs=0.05)
    assert (hidden.verdict, check_of(hidden, "filled_path").value) == ("inconclusive", approx(100 * 28 / 77, abs=2))
    assert any("cannot show in the dose" in note for note in hidden.notes)


def test_a_couch_structure_shortens_the_range_alike_on_both_cts():
    couch = slab("Couch", -76, -68, kind="SUPPORT", override=Override(stopping_power=0.5))
    (bare,), (behind,) = (judged(PROTONS, WATER, *others).ranges.beams for others in ([], [couch]))
    assert (bare.range_mm - behind.range_mm, behind.deviation_mm) == approx((4, 0), abs=0.5)


def test_a_couch_without_a_density_is_air_in_both_cts_and_the_notes_say_so():
    on_couch = on_grid(np.where((Y_MM > -76) & (Y_MM < -72), 0, water_hu()))
    evaluation = judged(PROTONS, WATER, slab("Couch", -76, -72, kind="SUPPORT"), reference=on_couch)
    assert evaluation.ranges.beams[0].range_mm == approx(77.2, abs=1)
    (note,) = (note for note in evaluation.notes if '"Couch"' in note)
    assert "air in both CTs" in note


def test_densities_from_contours_support_no_verdict():
    with pytest.raises(InputError, match='"Body=CT"'):
        judged(PROTONS, WATER, slab("Body", -60, 60, kind="EXTERNAL", override=Override(mass_density=1.0)))
    doses = plateau(50), with_provenance(plateau(50), has_assumed_densities=True)
    with pytest.raises(InputError, match="test dose was made from contours"):
        evaluate(WATER, WATER, EvaluationSettings(), doses=doses)


@pytest.mark.parametrize("role", ["reference", "test"])
def test_a_stopping_power_image_never_passes_through_the_curve(role, tmp_path):
    (tmp_path / "curve.csv").write_text("HU,Stopping power\n-1000,0.001\n0,1\n400,1.1\n1000,1.25\n")
    cts = {"reference": on_grid(water_hu() + 400 * IS_WATER), "test": on_grid(water_hu() + 400 * IS_WATER)}
    cts[role] = on_grid(1.1 * IS_WATER)
    evaluation = judged(PROTONS, **cts, calibration=str(tmp_path / "curve.csv"), stopping_power_image=role)
    assert evaluation.ranges.beams[0].range_mm == approx(77.2 / 1.1, abs=1)
    assert (evaluation.verdict, evaluation.images.mae_hu) == ("pass", approx(0, abs=0.01))
    assert "the user's table" in evaluation.basis[0]


def test_the_report_gives_the_factor_to_the_planning_systems_dose(unchanged, tmp_path):
    theirs = image_like(1.08 * values_of(unchanged.reference_dose), unchanged.reference_dose)
    evaluation = judged(photons(0), WATER, planned_dose=theirs, robustness_bands=True)
    found = evaluation.reproduction
    assert (found.output_factor, found.gammas[1].pass_percent, evaluation.verdict) == (approx(1.08), 100, "pass")
    report = write_evaluation(evaluation, tmp_path / "out")
    top = Page(report).text.partition("Planes through")[0]
    assert all(words in top for words in ("output factor of 1.080", "over 5% from 1", "generic machine", "6 MV"))
    rows = list(csv.DictReader((tmp_path / "out/robustness.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[0]["lowest_gy"]) < float(rows[0]["nominal_gy"]) < float(rows[0]["highest_gy"])


def test_a_couch_that_keeps_its_ct_values_is_in_the_comparison_with_the_planning_system(unchanged):
    on_couch = on_grid(np.where((Y_MM > -76) & (Y_MM < -72), 1000, water_hu()))
    couch = slab("Couch", -76, -72, kind="SUPPORT")
    theirs = recalculate(photons(0), on_couch, DoseSettings(dose_spacing_mm=4), structures=StructureSet((couch,)))
    # Some 6 mm of water take 2% from a 6 MV beam.
    assert theirs[20, 20, 15] / unchanged.reference_dose[20, 20, 15] == approx(0.98, abs=0.007)
    found = judged(photons(0), WATER, couch, reference=on_couch, planned_dose=theirs).reproduction
    assert (found.output_factor, found.gammas[1].pass_percent) == (approx(1, abs=0.001), 100)


def test_a_stored_result_from_before_photon_plans_takes_a_cross_check(tmp_path):
    report = write_evaluation(judged(PROTONS, WATER), tmp_path / "out")
    stored = json.loads((file := report.with_name("results.json")).read_text("utf-8"))
    later = ("radiation", "calculation", "noise_floor", "planning_system", "robustness", "photon_paths")
    for part in (stored, stored["plan"], *stored["plan"]["beams"], *stored["range"]["beams"]):
        for key in (*later, "has_range_shifter", "bragg_peaks", "r90_mm", "margin_mm"):
            part.pop(key, None)
    file.write_text(json.dumps(stored), "utf-8")
    add_cross_check(report.parent, CrossCheck("Peer", gamma_pass_percent=90.0))
    assert all(words in Page(report).text for words in ("Peer disagrees", "scanned protons from gantry 0°"))


def test_the_scale_of_a_plan_in_mu_is_noted_though_the_planning_systems_dose_states_the_same():
    in_mu, scale = replace(PROTONS, meterset_unit="MU"), {"protons_per_mu": 2.0}
    theirs = recalculate(in_mu, WATER, DoseSettings(dose_spacing_mm=4, **scale))
    notes = judged(in_mu, WATER, planned_dose=theirs, **scale).notes
    assert any(note.startswith("The plan is in MU") and "2 protons per MU" in note for note in notes)


def test_a_planning_systems_dose_needs_its_own_plan():
    theirs = with_provenance(plateau(2), plan_uid="1.2.3")
    with pytest.raises(InputError, match="another plan"):
        judged(replace(photons(0), provenance=Provenance(plan_uid="1.2.4")), WATER, planned_dose=theirs)
    with pytest.raises(InputError, match="--plan"):
        judged(None, WATER, planned_dose=theirs)


def test_monte_carlo_noise_neither_passes_a_ct_nor_fails_it(tmp_path):
    noisy = {"proton_engine": "monte-carlo", "uncertainty_percent": 6.0}
    nearly = on_grid(water_hu() + IS_WATER)
    evaluation = judged(PROTONS, nearly, **noisy)
    assert (evaluation.verdict, check_of(evaluation, "gamma").outcome) == ("inconclusive", "inconclusive")
    assert check_of(evaluation, "range").outcome == "pass"
    assert "Noise floor" in Page(write_evaluation(evaluation, tmp_path / "out")).text

    on_the_limit = judged(PROTONS, nearly, **noisy, dose_tolerance_percent=abs(evaluation.checks[1].value))
    assert on_the_limit.checks[1].outcome == "inconclusive"
    for check in evaluation.checks[:3]:
        assert ("Below the noise floor" in check.detail) == check.is_below_noise
    assert judged(PROTONS, on_grid(water_hu() + 300 * IS_WATER), **noisy).verdict == "fail"
