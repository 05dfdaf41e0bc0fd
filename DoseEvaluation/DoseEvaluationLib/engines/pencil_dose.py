"""The pencil beam's dose of whole beams, on a dose grid."""

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.fan import Fan
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.traced_beam import fan_for, trace, traced_through_water
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import index_to_patient, resample, values_of

THINNEST_G_PER_CM3 = 1e-4


def pencil_dose_gy(
    beams: Sequence[IonBeam], medium: Medium, grid: sitk.Image, settings: DoseSettings, checked: bool = True
) -> FloatArray:
    """RBE-weighted, for one fraction of beams whose weights are protons.

    A few spots of a beam that was already checked need not pass `trace` on their own.
    """
    total = np.zeros(grid.GetSize()[::-1], np.float32)
    for beam in progress.each(beams):
        fan = fan_for(beam, medium.corners_mm, settings.dose_spacing_mm)
        if checked:
            traced = trace(beam, fan, medium)
        else:
            traced = traced_through_water(beam, fan, fan.integrals(medium.continued, medium.device), medium.device)
        fan, dose = traced.dose_gy()
        fan.add_to(total, grid, _voxel_means(dose, fan, grid), medium.device)
    return total * _mass_stopping_ratio(medium, grid) if settings.dose_to == "medium" else total


def _voxel_means(dose: FloatArray, fan: Fan, grid: sitk.Image) -> FloatArray:
    """Averages over a voxel's length along the beam. A Bragg peak can be narrower, and its centre would hit or miss."""
    length_mm = np.linalg.norm((fan.geometry.patient_to_beam() @ index_to_patient(grid))[2, :3])
    return ndimage.gaussian_filter1d(dose, length_mm / math.sqrt(12) / fan.step_mm, axis=0, mode="nearest")


def _mass_stopping_ratio(medium: Medium, grid: sitk.Image) -> FloatArray:
    """The same protons give the medium this many times the dose that they give water."""
    power, density = (values_of(resample(one, grid, 0.0)) for one in (medium.continued, medium.continued_mass_density))
    return np.divide(power, density, out=np.ones_like(power), where=density > THINNEST_G_PER_CM3)
