"""Layered phantoms in an ideal beam, in the absolute units of a Monte Carlo code."""

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.photon.engine import photon_dose_gy
from DoseEvaluationLib.engines.photon.interactions import absorption_per_mm
from DoseEvaluationLib.engines.photon.machine import BeamModel, PhotonMachine
from DoseEvaluationLib.engines.photon.water import gy_per_unit
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam, PhotonPlan
from DoseReadyLib.beam_geometry import BeamGeometry
from Testing.DoseEvaluation.protons.phantoms import grid, painted

VOXEL_MM = 2.5
ELECTRON_DENSITIES = {"water": 1.0, "lung": 0.258, "bone": 1.737}


def slab_dose(energies_mev, energy_fluence, field_mm, material, slab_mm):
    """Dose to medium over the energy fluence at the surface, in cm²/g, as [depth, y, x] of one quadrant.

    A point source is 1000 mm above a phantom that is 200 mm wide and 250 mm deep.
    """
    kept = np.asarray(energies_mev) >= 0.05
    spectrum = (tuple(np.asarray(values)[kept].tolist()) for values in (energies_mev, energy_fluence))
    model = BeamModel(6.0, False, *spectrum, (0.0,), (1.0,), 0.0, (0.0, 0.0), jaw_transmission=0.0)
    numbers = np.arange(-1000.0, 2000.0)
    hu = np.interp(ELECTRON_DENSITIES[material], GENERIC(numbers, "electron_density"), numbers)
    box = grid((-100, 0, -105), (100, 250, 105), VOXEL_MM)
    ct = painted(
        box, lambda x, y, z: np.where(abs(z) > 100, -1000, np.where((y > slab_mm[0]) & (y < slab_mm[1]), hu, 0))
    )
    settings, jaws_mm = DoseSettings(dose_to="medium"), np.array([[-field_mm / 2, field_mm / 2]] * 2)
    medium = medium_of(ct, painted(box, lambda x, y, z: abs(z) < 100), settings)
    beam = PhotonBeam("Slab", 6.0, 1.0, ControlPoints.static(BeamGeometry((0, 0, 0), 0.0), [0, 1]), jaws_mm, jaws_mm)
    quadrant = grid((0, 0, 0), (100, 250, 100), VOXEL_MM)
    dose = photon_dose_gy(PhotonPlan((beam,)), medium, PhotonMachine("Ideal", (model,)), quadrant, settings)
    kerma_cm2_g = 10 * np.average(absorption_per_mm(model.energies_mev), weights=model.energy_fluence)
    return dose.transpose(1, 0, 2) * kerma_cm2_g / gy_per_unit(model, settings.dose_spacing_mm)
