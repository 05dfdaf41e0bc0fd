"""Spots in time, and a ball of water that breathes in a lung."""

import csv
import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from DoseEvaluationLib.delivery_timing import Timeline
from DoseEvaluationLib.engines.proton_machine import DeliveryTiming
from DoseEvaluationLib.ion_plan import IonBeam, Layer
from DoseEvaluationLib.phase_evaluation import evaluate_phases
from DoseEvaluationLib.phase_motion import Motion
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.report.phase_report import write_phase_evaluation
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.phases import Phase
from DoseReadyLib.structures import StructureSet
from Testing.DoseEvaluation.protons import monte_carlo_cases as cases
from Testing.DoseEvaluation.test_evaluation_engines import photons
from Testing.DoseEvaluation.test_phase_evaluation import thorax, tumour

TIMING = DeliveryTiming(1.0, 0.1, 100, 200, 1e8)
SHIFTS_MM = (0.0, 12.0)


def beam(paintings=1):
    """Spots of 1 s, none, and 0.5 s; and of 2 s in the next layer."""
    first = Layer(100, np.array([[0.0, 0], [500, 0], [40, 60]]), np.array([1e8, 0, 0.5e8]), paintings)
    return IonBeam("Beam", BeamGeometry((0, 0, 0), 0), (2000, 2000), (first, Layer(95, np.zeros((1, 2)), np.r_[2e8])))


def test_a_beam_lasts_as_long_as_its_spots_its_travel_and_its_switches():
    assert Timeline(beam(), TIMING).duration_s == approx(1 + (0.4 + 0.1) + 0.5 + 1 + 2)
    assert Timeline(beam(paintings=2), TIMING).duration_s == approx(1 + 3 * (0.4 + 0.1) + 0.5 + 1 + 2)


def test_a_spot_is_shared_between_the_phases_that_it_lasts_through():
    """Phase 0 lasts from -0.5 to 0.5 s of 4, and the spots from 0 to 1, 1.5 to 2 and 3 to 5 s."""
    seconds = Timeline(beam(), TIMING).protons_by_phase(4, 4.0, 0.0) / TIMING.protons_per_s
    assert approx(np.array([[0.5, 0.5, 0, 0], [0, 0, 0, 0], [0, 0, 0.5, 0], [1, 0.5, 0, 0.5]])) == seconds.T
    assert Timeline(beam(), TIMING).protons_by_phase(4, 4.0, 0.25) == approx(np.roll(seconds, 1, 0) * 1e8)


@settings(max_examples=30, deadline=None)
@given(st.integers(2, 12), st.floats(0.5, 30), st.floats(0, 1), st.integers(1, 5))
def test_every_proton_is_delivered_once_and_all_starting_phases_together_weight_the_phases_evenly(
    phases, period_s, start, paintings
):
    line, planned = Timeline(beam(paintings), TIMING), np.array([1e8, 0, 0.5e8, 2e8])
    starts = [line.protons_by_phase(phases, period_s, start + turn / phases) for turn in range(phases)]
    assert starts[0].sum(axis=0) == approx(planned)
    assert np.mean(starts, axis=0) == approx(np.tile(planned / phases, (phases, 1)))


def breathing(monkeypatch, fractions, plan=None, **values):
    """By default a proton plan of two layers, which takes a few seconds."""
    shifts_mm = iter(SHIFTS_MM[1:])

    def known_motion(planning_ct, phase):
        return Motion.of(sitk.TranslationTransform(3, (0, 0, next(shifts_mm))), planning_ct), None

    monkeypatch.setattr("DoseEvaluationLib.phase_evaluation.find_motion", known_motion)
    phases = [Phase(str(number), lambda z=z_mm: thorax(z)) for number, z_mm in enumerate(SHIFTS_MM)]
    plan = dataclasses.replace(plan or cases.spread_peak(55, 8, layers=2), fractions=fractions)
    values = {"planning_phase": 0, "dose_spacing_mm": 5, "uncertainty_percent": 2} | values
    structures = StructureSet((tumour(),))
    return evaluate_phases(phases, phases, PhaseSettings.from_values(values), plan=plan, structures=structures)


def mean_gy(figures):
    return figures.structures["GTV"]["mean_gy"]


@pytest.mark.parametrize("engine", ["pencil-beam", "monte-carlo"])
def test_a_beam_that_is_over_within_one_phase_gives_that_phases_dose(monkeypatch, engine):
    result = breathing(monkeypatch, 5, proton_engine=engine, breathing_period_s=30, starting_phase_percent=50)
    assert mean_gy(result.phases[1].test) < 0.8 * mean_gy(result.planned)
    assert mean_gy(result.interplay.course) == approx(mean_gy(result.phases[1].test), rel=0.02)
    assert result.interplay.fractions == ()


def test_many_fractions_average_the_interplay_out_and_the_report_shows_it(monkeypatch, tmp_path):
    result = breathing(monkeypatch, 100, proton_engine="pencil-beam", breathing_period_s=30)
    even_gy = mean_gy(result.test)
    assert mean_gy(result.interplay.course) == approx(even_gy, rel=0.04)
    assert max(abs(mean_gy(one) / even_gy - 1) for one in result.interplay.fractions) > 0.1

    page = write_phase_evaluation(result, tmp_path / "out").read_text("utf-8")
    rows = csv.DictReader((tmp_path / "out" / "doses.csv").read_text("utf-8-sig").splitlines())
    assert f"{mean_gy(result.interplay.course):.2f}" in page.split("Interplay of scanning and breathing")[1]
    assert {"interplay", "interplay, fraction 3"} <= {row["phase"] for row in rows}
    assert (tmp_path / "out" / "interplay_dose.nrrd").is_file()


def test_part_of_a_breath_has_no_interplay(monkeypatch):
    result = breathing(monkeypatch, 1, proton_engine="pencil-beam", phases=(0,))
    assert result.interplay is None
    assert any("interplay" in note for note in result.notes)


def test_a_photon_plan_is_accumulated_without_interplay(monkeypatch, tmp_path):
    result = breathing(monkeypatch, 2, photons(0))
    assert mean_gy(result.test) == approx(np.mean([mean_gy(phase.test) for phase in result.phases]), rel=0.02)
    assert result.interplay is None
    assert "Photon dose to water" in write_phase_evaluation(result, tmp_path / "out").read_text("utf-8")
