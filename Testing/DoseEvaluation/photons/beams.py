"""Hand-made photon beams, and the dose that they give."""

import dataclasses

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.photon.engine import photon_dose_gy
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.photon.water import gy_per_unit, relative_dose
from DoseEvaluationLib.photon_plan import ControlPoints, LeafLayer, PhotonBeam, PhotonPlan
from DoseReadyLib.beam_geometry import BeamGeometry
from Testing.DoseEvaluation.protons.phantoms import grid, painted

SETTINGS = DoseSettings(dose_spacing_mm=2.5)
SIX_MV = GENERIC.model_for(6, False)
FROM_ABOVE = BeamGeometry((0.0, 0.0, 0.0), 0.0)


def field(x_mm=(-50, 50), y_mm=(-50, 50), geometry=FROM_ABOVE, weights=(0, 1), **changes):
    jaws = (np.tile(np.array(sides, float), (len(weights), 1)) for sides in (x_mm, y_mm))
    points = ControlPoints.static(geometry, weights)
    beam = PhotonBeam("Field", 6.0, 100.0, points, *jaws, patient_position=geometry.patient_position)
    return dataclasses.replace(beam, **changes)


def leaves(*openings_mm, axis="x", shift_mm=0.0):
    """Twenty 10 mm pairs. Each control point's opening is (low, high), each a number or one a pair."""
    positions_mm = np.array([[np.broadcast_to(side, 20) for side in opening] for opening in openings_mm], float)
    return LeafLayer(axis, np.arange(-100.0, 101, 10) + shift_mm, positions_mm)


def water(low_mm=(-120, 0, -120), high_mm=(120, 200, 120), hu_at=lambda x, y, z: 0):
    box = grid(low_mm, high_mm, 2.5)
    return medium_of(painted(box, hu_at), painted(box, lambda x, y, z: 1), SETTINGS)


def water_dose(model, field_mm, ssd_mm, points_mm, spacing_mm=2.0):
    """Gy per MU."""
    return relative_dose(model, field_mm, ssd_mm, points_mm, spacing_mm) * gy_per_unit(model, spacing_mm)


def dose_on(box, medium, *beams, machine=GENERIC, fractions=1, settings=SETTINGS):
    return photon_dose_gy(PhotonPlan(beams, fractions), medium, machine, box, settings)


def dose_at(point_mm, medium, *beams, **options):
    return dose_on(grid(np.subtract(point_mm, 0.5), np.add(point_mm, 0.5), 1), medium, *beams, **options).item()
