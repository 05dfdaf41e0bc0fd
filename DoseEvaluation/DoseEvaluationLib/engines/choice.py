"""Which proton engine a plan needs in a patient.

A pencil beam scatters every ray as if its neighbours had crossed the same matter. That holds in soft tissue and bone,
and fails beside gas and metal, and for the nuclear halo of a range shifter that stands far from the skin.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.pencil_beam import skin_depth_mm
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, TracedBeam, fan_for, trace
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.meterset import scaled_beams
from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.images import image_like

LUNG_POWER, METAL_POWER = 0.6, 2.2
LUNG_PATH_MM, METAL_PATH_MM = 5.0, 1.0
MOST_LUNG_PERCENT, MOST_METAL_PERCENT = 5.0, 0.5
WIDEST_GAP_MM = 120.0
FIELD_MARGIN_MM = 20.0


def proton_engine_for(plan: IonPlan, medium: Medium, settings: DoseSettings) -> str:
    """Either "pencil-beam" or "monte-carlo". The medium holds the plan's bolus, if it has one."""
    if settings.proton_engine != "auto":
        return settings.proton_engine
    beams = [dataclasses.replace(beam, bolus_roi_numbers=()) for beam in scaled_beams(plan, settings)]
    return "monte-carlo" if _misleads_a_pencil_beam(beams, medium) else "pencil-beam"


def _misleads_a_pencil_beam(beams: Sequence[IonBeam], medium: Medium) -> bool:
    powers = sitk.GetArrayViewFromImage(medium.stopping_power)
    # The skin's own voxels are partly air.
    lung = (powers < LUNG_POWER) & ~morphology.grown(~medium.body, (1, 1, 1))
    kinds = [(lung, LUNG_PATH_MM, MOST_LUNG_PERCENT), (powers > METAL_POWER, METAL_PATH_MM, MOST_METAL_PERCENT)]
    kinds = [kind for kind in kinds if kind[0].any()]
    for beam in (beam for beam in beams if kinds or beam.range_shifter):
        traced = trace(beam, fan_for(beam, medium.corners_mm, COARSEST_RAYS_MM, FIELD_MARGIN_MM), medium)
        if any(_crossing_percent(traced, medium, voxels, path_mm) > most for voxels, path_mm, most in kinds):
            return True
        shifter = beam.range_shifter
        if shifter and shifter.distance_mm + skin_depth_mm(traced.fan, traced.water_mm, beam) > WIDEST_GAP_MM:
            return True
    return False


def _crossing_percent(traced: TracedBeam, medium: Medium, voxels: BoolArray, path_mm: float) -> float:
    """Of the protons, those that get `path_mm` into the voxels before they stop."""
    crossed = traced.fan.integrals(image_like(voxels, medium.grid), medium.device) >= path_mm
    water_before_mm = np.where(crossed, traced.water_mm, np.inf).min(axis=0)
    ranges_mm = np.array([traced.beam.machine.source(layer.energy_mev).range_mm for layer in traced.spots.layers])
    return traced.percent_of_protons(water_before_mm[..., None] < ranges_mm - traced.beam.shifter_water_mm)
