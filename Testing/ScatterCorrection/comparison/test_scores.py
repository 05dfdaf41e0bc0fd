"""CTs of a block of water 120 mm across, whose differences are known."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like
from DoseReadyLib.provenance import Provenance, with_provenance
from DoseReadyLib.structures import Override, StructureSet
from ScatterCorrectionLib.comparison.scores import score_series
from ScatterCorrectionLib.comparison.settings import StudyPlanSettings
from ScatterCorrectionLib.comparison.treatment import chosen_target, treatment_for
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, cube, cubes, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import IS_WATER, PROTONS, WATER

SEEN = image_like(np.abs(Z_MM) < 40, WATER)
QUICK = {"dose_spacing_mm": 4, "proton_engine": "pencil-beam", "gantry_angles_deg": 0}


def changed(by_hu):
    return on_grid(water_hu() + by_hu)


def test_errors_are_test_minus_reference_in_the_body_within_the_field_of_view():
    elsewhere = 300 * ~(IS_WATER & (np.abs(Z_MM) < 40))
    phases = [changed(30 + elsewhere), changed(np.where(X_MM > 0, 10, -50) * IS_WATER)]
    (pair,) = score_series({"true": [WATER], "made": phases}, [("made", "true")], SEEN).pairs
    assert (pair.me_hu, pair.mae_hu) == (approx([30, -20]), approx([30, 30]))
    assert pair.summary()["me_hu"]["mean"] == approx(5) and pair.summary()["d98_difference_gy"] is None


def test_series_that_cannot_be_paired_are_refused():
    with pytest.raises(InputError, match="2 phases"):
        score_series({"a": [WATER] * 3, "b": [WATER] * 2}, [("a", "b")], SEEN)
    far = on_grid(water_hu())
    far.SetOrigin((0, 0, 900))
    with pytest.raises(InputError, match="share no part"):
        score_series({"a": [WATER], "b": [far]}, [("a", "b")], SEEN)


def test_bone_in_the_beam_starves_the_target_in_that_phase_alone():
    """16 mm of bone at 1000 HU shorten the range by some 9 mm, which is more than the plan's margin."""
    settings = StudyPlanSettings.from_values(QUICK | {"robust": False, "itv_override": False})
    treatment = treatment_for(WATER, settings, cubes("ITV"))
    phases = [WATER, changed(1000 * (IS_WATER & (np.abs(Y_MM + 40) < 8)))]
    scores = score_series({"true": [WATER], "made": phases}, [("made", "true")], SEEN, treatment)
    (pair,) = scores.pairs
    assert scores.d98_gy["true"] == approx([60, 60], rel=0.05) and treatment.plan.fractions == 8
    assert pair.d98_difference_gy[0] == 0 and pair.d98_difference_gy[1] < -10
    loose, tight = pair.gamma_percent["3%/3 mm"], pair.gamma_percent["2%/2 mm"]
    assert loose[0] == tight[0] == 100 and tight[1] < loose[1] < 90


def test_an_itv_comes_before_a_ptv_and_loses_its_override():
    itv = replace(cube("ITV_lung"), override=Override(mass_density=1.05))
    structures = StructureSet((cube("PTV", 16, "PTV"), itv))
    treatment = treatment_for(WATER, StudyPlanSettings.from_values(QUICK), structures, PROTONS, prescription_gy=2)
    assert treatment.target.structure.name == "ITV_lung" and treatment.structures.named("ITV_lung").override is None
    assert chosen_target(structures, "PTV", None, WATER).structure.name == "PTV"


def test_a_plan_needs_a_prescription_and_the_priors_frame():
    with pytest.raises(InputError, match="--prescription-gy"):
        treatment_for(WATER, StudyPlanSettings(), None, replace(PROTONS, prescription_gy=None))
    other = replace(PROTONS, provenance=Provenance(frame_of_reference_uid="1.2"))
    with pytest.raises(InputError, match="different frames"):
        chosen_target(None, "", other, with_provenance(WATER, frame_of_reference_uid="1.3"))
