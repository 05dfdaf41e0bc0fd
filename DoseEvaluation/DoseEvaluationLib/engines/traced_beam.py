"""One beam of a plan, traced through one patient."""

import math
from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.engines.fan import Fan, fan_through
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.pencil_beam import SKIN_WATER_MM, PencilBeam, SpotFluence, skin_depth_mm
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError

HALO_MARGIN_MM = 45.0
COARSEST_RAYS_MM = 2.0
BEYOND_SKIN_MM = 5.0
MOST_CUT_PERCENT = 1.0
FEWEST_HIT_PERCENT = 50.0
FURTHEST_ISOCENTRE_MM = 500.0
MOST_FAN_POINTS = 150_000_000
_CHECK_THE_PAIR = "Check that the plan is for this patient in this position, and that the image covers the target."


@dataclass(frozen=True, eq=False)
class TracedBeam:
    beam: IonBeam
    fan: Fan
    water_mm: FloatArray
    spots: SpotFluence
    fluence: FloatArray
    device: str

    def percent_of_protons(self, rays: BoolArray) -> float:
        return 100 * float(self.fluence[rays].sum() / self.fluence.sum())

    def dose_gy(self) -> tuple[Fan, FloatArray]:
        """One fraction's dose, on the planes in which protons meet matter."""
        reach_mm = self.spots.curves[0].depths_mm[-1]
        crossing = (np.diff(self.water_mm, axis=0) > 0) & (self.water_mm[:-1] < reach_mm) & self.fluence.any(axis=-1)
        found = np.flatnonzero(crossing.any(axis=(1, 2)))
        margin = int(BEYOND_SKIN_MM / self.fan.step_mm) + 2
        if not found.size:
            return self.fan, np.zeros(self.fan.shape, np.float32)
        planes = slice(max(found[0] - margin, 0), min(found[-1] + margin, len(self.water_mm)))
        engine = PencilBeam(self.spots, self.fan, self.water_mm, planes, self.device)
        return engine.fan, engine.dose_gy(self.fluence)


def fan_for(beam: IonBeam, corners_mm: FloatArray, spacing_mm: float, margin_mm: float = HALO_MARGIN_MM) -> Fan:
    spacing_mm = min(spacing_mm, COARSEST_RAYS_MM)
    return fan_through(
        beam.geometry, beam.source_distances_mm, beam.spots_mm, margin_mm, corners_mm, spacing_mm, spacing_mm / 2
    )


def traced_through_water(beam: IonBeam, fan: Fan, water_mm: FloatArray, device: str) -> TracedBeam:
    spots = SpotFluence(beam, fan, skin_depth_mm(fan, water_mm, beam))
    return TracedBeam(beam, fan, water_mm, spots, spots.of(spots.planned_weights), device)


def trace(beam: IonBeam, fan: Fan, medium: Medium) -> TracedBeam:
    """Refuses a beam whose path through the patient the image does not show."""
    described = f"{beam.name} (gantry {beam.geometry.gantry_deg:g}°)"
    assert not beam.bolus_roi_numbers, "beam_delivery.with_bolus must put the bolus into the medium"
    nearest_mm, furthest_mm = fan.depths_mm[[0, -1]]
    if max(nearest_mm, -furthest_mm) > FURTHEST_ISOCENTRE_MM or nearest_mm <= -min(fan.source_distances_mm):
        raise InputError(f"The isocentre of {described} is far from the body in the {medium.name}. {_CHECK_THE_PAIR}")
    if math.prod(fan.shape) > MOST_FAN_POINTS:
        raise InputError(f"The field of {described} is too large for so fine a grid. Choose a larger dose spacing.")
    traced = traced_through_water(beam, fan, fan.integrals(medium.continued, medium.device), medium.device)
    cut = medium.enters_through_cut(fan)
    if (cut_percent := traced.percent_of_protons(cut)) > MOST_CUT_PERCENT:
        raise InputError(
            f"The edge of the {medium.name} cuts the body where {cut_percent:.0f}% of {described} enters, so the "
            "tissue in front of it is unknown. Use an image that shows the skin there, or a beam from another side."
        )
    if (hit_percent := traced.percent_of_protons(traced.water_mm[-1] > SKIN_WATER_MM)) < FEWEST_HIT_PERCENT:
        raise InputError(
            f"{100 - hit_percent:.0f}% of {described} misses the body in the {medium.name}. {_CHECK_THE_PAIR}"
        )
    return traced
