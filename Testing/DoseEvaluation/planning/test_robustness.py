import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.ion_plan import StatedDose
from DoseEvaluationLib.plan_settings import PlanSettings, RobustnessSettings
from DoseEvaluationLib.robustness import dvh_bands
from DoseEvaluationLib.scenarios import Scenario, planned_scenarios
from DoseReadyLib import files
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.structures import Structure, StructureSet
from Testing.DoseEvaluation.planning.cases import LIMB, NERVE, STRUCTURES, TARGET, make_plan
from Testing.DoseEvaluation.protons.phantoms import field, painted, tank

CHECK = RobustnessSettings(goals="D95% >= 95%", dose=DoseSettings(dose_spacing_mm=3))


def slab(ct, name, inside):
    return Structure(name, mask=sitk.Cast(painted(ct, inside), sitk.sitkUInt8))


def test_only_the_robust_plan_keeps_its_cover_under_errors_that_it_never_saw():
    random = np.random.default_rng(1)
    ways = random.normal(size=(4, 3))
    errors = [Scenario(tuple(6 * way / np.linalg.norm(way)), 3 * (-1) ** n) for n, way in enumerate(ways)]
    for robust, outcome in ((False, "fail"), (True, "pass")):
        plan = make_plan(LIMB, TARGET, PlanSettings(robust=robust, target_margin_mm=0, gantry_angles_deg=(90,)))
        (goal,) = dvh_bands(plan, LIMB, StructureSet((TARGET,)), CHECK, errors=errors).summary()["goals"]
        assert goal["nominal"] > 95
        assert goal["outcome"] == outcome


@pytest.mark.parametrize("optimise_beams", ["alone", "together"])
def test_the_planned_errors_surround_the_beam_and_are_shared_by_beams_optimised_together(optimise_beams):
    settings = PlanSettings(robust=True, optimise_beams=optimise_beams)
    beam, other = BeamGeometry((0, 0, 0), 40.0, 20.0), BeamGeometry((0, 0, 0), 90.0)
    errors = planned_scenarios(beam, settings)
    assert (errors == planned_scenarios(other, settings)) == (optimise_beams == "together")
    assert {error.density_percent for error in errors} == {3, -3}
    shifts_mm = np.array([error.shift_mm for error in errors])
    assert np.linalg.norm(shifts_mm, axis=1) == pytest.approx(6)
    across = beam.beam_to_patient()[:3, :2] @ [np.cos(np.arange(60)), np.sin(np.arange(60))]
    assert (shifts_mm @ across).max(axis=0).min() > 0.79 * 6


def test_three_percent_more_density_pulls_the_peak_back_by_three_percent_of_its_range():
    ct, body = tank(100, 30, spacing_mm=(4, 1, 4))
    axis = slab(ct, "Axis", lambda x, y, z: (abs(x) < 4) & (abs(z) < 4) & (y > 60) & (y < 90))
    settings = RobustnessSettings(dose=DoseSettings(dose_spacing_mm=1))
    errors = [Scenario(density_percent=3), Scenario((0, 5, 0))]
    bands = dvh_bands(field(100, 16), ct, StructureSet((axis,)), settings, body, errors)
    band = bands.structures["Axis"]
    at_low_dose = np.searchsorted(bands.doses_gy, 0.15 * band.figures_gy["max_gy"][0])
    nominal_mm, denser_mm, along_beam_mm = 30 * band.curves_percent[:, at_low_dose] / 100
    assert nominal_mm - denser_mm == pytest.approx(77.18 * (1 - 1 / 1.03), abs=0.2)  # NIST PSTAR's range
    assert along_beam_mm == pytest.approx(nominal_mm, abs=0.2)


def test_a_shift_moves_the_field_the_way_it_says_and_leaves_a_plan_in_mu_its_scale():
    ct, body = tank(100, 50)
    sides = (
        slab(ct, name, lambda x, y, z, way=way: (abs(x - way * 18) < 3) & (abs(z) < 6) & (abs(y - 30) < 10))
        for name, way in (("Left", 1), ("Middle", 0))
    )
    (beam,) = field(100, 16).beams
    plan = replace(field(100), beams=(replace(beam, stated_dose=StatedDose(2.0, (0, 30, 0), 30)),), meterset_unit="MU")
    errors = [Scenario((18, 0, 0))]
    bands = dvh_bands(plan, ct, StructureSet(tuple(sides)), RobustnessSettings(), body, errors)
    assert bands.summary()["scenarios"] == ["nominal", "isocentre 18 mm left"]
    assert bands.structures["Middle"].figures_gy["mean_gy"] == pytest.approx([2, 1], rel=0.04)
    assert bands.structures["Left"].figures_gy["mean_gy"] == pytest.approx([1, 2], rel=0.04)


def test_a_photon_plan_and_its_bands_come_from_the_command_line(doseready, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(LIMB, "ct.mha")
    files.write_structures(replace(STRUCTURES, structures=(TARGET, replace(NERVE, name="@$N_$"))), "rs.dcm")
    given = ("ct.mha", "--structures", "rs.dcm", "--dose-spacing-mm", 3)
    words = ("--modality", "photon", "--beams", 3, "--objectives", "@$N_$: Dmean < 20 Gy", "--out", "rp.dcm")
    assert "meeting 1 of 1 goals" in doseready("plan", *given, *words).out
    shown = doseready("robustness", "rp.dcm", *given, "--goals", "D98% > 95%", "--out", "bands").out
    values = json.loads((tmp_path / "bands" / "robustness.json").read_text())
    assert (values["target"], len(values["scenarios"]), values["range_error_percent"]) == ("PTV", 7, 0)
    assert values["structures"]["PTV"]["mean_gy"]["nominal"] == pytest.approx(60, abs=0.01)
    # A margin of 3 mm cannot absorb 6 mm.
    assert values["goals"][0]["worst"] < 95 < values["goals"][0]["nominal"]
    assert "fail" in shown
    with (tmp_path / "bands" / "bands.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["structure"] for row in rows} == {"PTV", "'@$N_$"}
    assert all(float(r["lowest_percent"]) <= float(r["nominal_percent"]) <= float(r["highest_percent"]) for r in rows)
    assert (tmp_path / "bands" / "bands.png").stat().st_size
    assert "no error to check" in doseready("robustness", "rp.dcm", *given, "--setup-error-mm", 0).refusal
