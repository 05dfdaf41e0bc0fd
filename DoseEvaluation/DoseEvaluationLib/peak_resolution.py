"""How fine a dose grid must be for a proton plan's range to be read from it."""

import math

import numpy as np
from scipy import ndimage

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.bragg_curve import STEP_MM, bragg_curve, distal_range_mm
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.meterset import scaled_beams
from DoseReadyLib.arrays import FloatArray

COARSEST_REFINED_MM = 2.0
"""Whoever asks for a coarser grid wants speed."""
FINER_SPACINGS_MM = (1.5, 1.0)
MOST_READING_ERROR_MM = 0.35
"""With the engines' own error, R80 then stays within 0.5 mm."""
ALWAYS_RESOLVED_SPREAD_MM = 1.7
BEYOND_RANGE_MM = 5.0


def resolving_spacing_mm(plan: IonPlan, settings: DoseSettings, finest_mm: float) -> float:
    """The settings' spacing, or a finer one down to `finest_mm`. It depends on no CT, so that all get the same."""
    spacing_mm = settings.dose_spacing_mm
    if spacing_mm > COARSEST_REFINED_MM:
        return spacing_mm
    depth_doses = [dose for beam in scaled_beams(plan, settings) if (dose := _sharp_depth_dose(beam)) is not None]
    for finer_mm in FINER_SPACINGS_MM:
        is_misread = any(_reading_error_mm(dose, spacing_mm) > MOST_READING_ERROR_MM for dose in depth_doses)
        if is_misread and finest_mm <= finer_mm < spacing_mm:
            spacing_mm = finer_mm
    return spacing_mm


def _sharp_depth_dose(beam: IonBeam) -> FloatArray | None:
    """Over the whole field, in water; a range shifter would only move it. None unless one sharp peak sets its R80."""
    deepest = beam.machine.source(max(layer.energy_mev for layer in beam.layers))
    if deepest.range_spread_mm > ALWAYS_RESOLVED_SPREAD_MM:
        return None
    curves = [bragg_curve(beam.machine.source(x.energy_mev)).total_mev_per_mm * x.weights.sum() for x in beam.layers]
    count = max(map(len, curves)) + round(BEYOND_RANGE_MM / STEP_MM)
    dose = np.sum([np.pad(curve, (0, count - len(curve))) for curve in curves], axis=0)
    return dose if distal_range_mm(np.arange(count) * STEP_MM, dose) > bragg_curve(deepest).peak_mm else None


def _reading_error_mm(dose: FloatArray, spacing_mm: float) -> float:
    """Of R80 interpolated between the voxels' means, where the voxels lie worst."""
    depths_mm, stride = np.arange(len(dose)) * STEP_MM, round(spacing_mm / STEP_MM)
    means = ndimage.gaussian_filter1d(dose, stride / math.sqrt(12))
    read_mm = [distal_range_mm(depths_mm[first::stride], means[first::stride]) for first in range(stride)]
    return float(np.abs(read_mm - distal_range_mm(depths_mm, dose)).max())
