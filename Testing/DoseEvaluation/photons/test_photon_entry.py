"""Photons that enter where the image, and not the patient, ends."""

import numpy as np
import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.recalculated_plan import dose_of
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, on_grid, water_hu
from Testing.DoseEvaluation.photons.beams import field

COARSE = DoseSettings(dose_spacing_mm=4)
WATER = on_grid(water_hu())


def beam(gantry_deg, couch_deg=0.0, **changes):
    return field((-20, 20), (-20, 20), BeamGeometry((0, 0, 0), gantry_deg, couch_deg), **changes)


def notes_on_cuts(ct, *beams):
    return [note for note in provenance_of(recalculate(PhotonPlan(beams), ct, COARSE)).notes if "cuts the body" in note]


def test_a_beam_through_the_last_slice_is_refused():
    with pytest.raises(InputError, match=r"cuts the body where 100\.0% .* Vertex"):
        dose_of(PhotonPlan((beam(90, 90, name="Vertex"),)), WATER, None, COARSE)


def test_a_beam_may_leave_through_a_cut_and_be_longer_than_the_scan():
    assert notes_on_cuts(WATER[:, :28, :], field((-20, 20), (-90, 90))) == []


def test_a_slight_share_through_a_cut_is_calculated_and_stated():
    (note,) = notes_on_cuts(WATER, beam(0), beam(90, 90, monitor_units=1.0))
    assert 0 < float(note.partition("where ")[2].partition("%")[0]) <= 1


@pytest.mark.parametrize("padding_hu", [-3024, -1024, -1000])
def test_a_scanners_circle_is_a_cut_whatever_it_is_padded_with(padding_hu):
    hu = np.where(np.abs(Y_MM) < 40, 0, np.random.default_rng(0).integers(-1005, -990, X_MM.shape))
    ct = on_grid(np.where(np.hypot(X_MM, Y_MM) < 80, hu, padding_hu))
    assert notes_on_cuts(ct, beam(0)) == []
    with pytest.raises(InputError, match="cuts the body"):
        notes_on_cuts(ct, beam(90))
