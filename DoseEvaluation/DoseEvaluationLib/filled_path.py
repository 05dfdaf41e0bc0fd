"""How much of a beam's way through the patient lies in tissue that is not the test CT's own."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.bragg_curve import distal_range_mm
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, fan_for, trace
from DoseEvaluationLib.ion_plan import IonBeam
from DoseEvaluationLib.proton_range import FIELD_MARGIN_MM
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.images import image_like
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure


def filled_percent(beam: IonBeam, reference: Medium, filled: BoolArray) -> float:
    """Of the distance that the beam's protons travel in the reference's body until they stop."""
    fan = fan_for(beam, reference.corners_mm, COARSEST_RAYS_MM, FIELD_MARGIN_MM)
    traced = trace(beam, fan, reference)
    ranges_mm = [distal_range_mm(curve.depths_mm, curve.total_mev_per_mm) for curve in traced.spots.curves]
    last_planes = np.array([(traced.water_mm[1:] < range_mm).sum(axis=0) for range_mm in ranges_mm])
    protons = np.moveaxis(traced.fluence, -1, 0)
    filled_mm, whole_mm = (
        float((np.take_along_axis(fan.integrals(image, reference.device), last_planes, 0) * protons).sum())
        for image in _filled_and_whole(reference, filled)
    )
    return 100 * filled_mm / whole_mm if whole_mm else 100.0


def target_percent(target: Structure, where: BoolArray | None, grid: sitk.Image) -> float:
    """The share of the target that lies in a mask on the grid."""
    if where is not None and where.any() and (inside := structure_mask(target, grid)).any():
        return 100 * float(where[inside].mean())
    return 0.0


def _filled_and_whole(reference: Medium, filled: BoolArray) -> list[sitk.Image]:
    masks = (reference.body & filled, reference.body)
    return [image_like(mask.astype(np.float32), reference.grid) for mask in masks]
