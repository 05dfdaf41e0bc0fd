"""Small photon plans, and their files with single attributes changed."""

import numpy as np
import pydicom

from DoseEvaluationLib.photon_plan import ControlPoints, LeafLayer, PhotonBeam, PhotonPlan
from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.beam_geometry import BeamGeometry


def beam(weights=(0, 1), **changes):
    count = len(weights)
    points = ControlPoints.static(BeamGeometry((1.0, 2.0, 3.0), 30.0), np.array(weights))
    tips_mm = np.tile([[-20.0, -30, -40], [10, 15, 20]], (count, 1, 1))
    fields = {
        "name": "Beam 1",
        "energy_mv": 6.0,
        "monitor_units": 200.0,
        "control_points": points,
        "jaws_x_mm": np.tile([-50.0, 40], (count, 1)),
        "jaws_y_mm": np.tile([-15.0, 12], (count, 1)),
        "leaf_layers": (LeafLayer("x", np.array([-15.0, -5, 5, 15]), tips_mm),),
    }
    return PhotonBeam(**fields | changes)


def dataset_of(tmp_path, *beams, fractions=5):
    plan = PhotonPlan(beams or (beam(),), fractions, 10.0)
    return pydicom.dcmread(write_plan(plan, tmp_path / "plan.dcm", overwrite=True))


def saved(dataset):
    dataset.save_as(dataset.filename)
    return dataset.filename
