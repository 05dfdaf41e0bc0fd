"""From a plan's monitor units to protons. The scale never comes from the CT, so it is the same on every CT."""

import dataclasses

import numpy as np

from DoseEvaluationLib.beam_delivery import on_machine, shifter_notes
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.fan import Fan, fan_through
from DoseEvaluationLib.engines.proton_machine import MONITOR_REFERENCE_MEV, machine_for
from DoseEvaluationLib.engines.traced_beam import HALO_MARGIN_MM, traced_through_water
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import empty_grid, transform_points

LOWEST_POINT_LEVEL = 0.2
"""Of a beam's maximum. A point with less lies in the penumbra or beyond the range, where machines differ most."""
SAME_UNIT_FACTOR = 1.25
"""A stated dose further than this from the machine's means that the plan counts in another monitor unit."""
STATED_OVER_HIGHEST = (0.05, 2.0)
"""Where a beam's stated dose can lie, against its highest dose in water, when the place is not known."""
TYPICAL_SKIN_MM = -80.0
_GIVE_THE_SCALE = "the protons per MU at 100 MeV (--protons-per-mu). A verdict does not depend on that figure."


def in_protons(plan: IonPlan, settings: DoseSettings) -> tuple[tuple[IonBeam, ...], tuple[str, ...]]:
    """The beams on the settings' machine with their weights in protons, and notes on what was assumed."""
    beams = scaled_beams(plan, settings)
    notes = shifter_notes(beams)
    if plan.meterset_unit == "NP":
        if settings.protons_per_mu is not None:
            raise InputError(f"The {plan.named} counts protons, not MU. Leave out the protons per MU.")
        return beams, notes
    if settings.protons_per_mu is not None:
        protons_per_mu, origin = settings.protons_per_mu, "The scale is the user's"
    else:
        protons_per_mu, origin = _scale(plan, beams)
    note = (
        f"The plan is in MU. {origin}: {protons_per_mu:.4g} protons per MU at 100 MeV, the same on every CT. "
        "Use this dose to compare CTs, not to check the plan's absolute dose."
    )
    return tuple(_weighted(beam, [protons_per_mu] * len(beam.layers)) for beam in beams), (*notes, note)


def scaled_beams(plan: IonPlan, settings: DoseSettings) -> tuple[IonBeam, ...]:
    """The beams on the settings' machine, with weights in proportion to their protons."""
    machine = machine_for(settings)
    beams = tuple(on_machine(beam, machine, plan.named) for beam in plan.beams)
    if plan.meterset_unit == "NP":
        return beams
    return tuple(_weighted(b, [machine.relative_protons_per_mu(x.energy_mev) for x in b.layers]) for b in beams)


def _weighted(beam: IonBeam, factors: list[float]) -> IonBeam:
    layers = zip(beam.layers, factors, strict=True)
    return dataclasses.replace(beam, layers=tuple(dataclasses.replace(x, weights=x.weights * f) for x, f in layers))


def _scale(plan: IonPlan, beams: tuple[IonBeam, ...]) -> tuple[float, str]:
    """Without the depths, a beam's stated dose could belong anywhere in it, and a guess can be off severalfold."""
    own = beams[0].machine.source(MONITOR_REFERENCE_MEV).protons_per_mu
    stating = [beam for beam in beams if beam.stated_dose]
    stated_gy = sum(beam.stated_dose.dose_gy for beam in beams if beam.stated_dose)
    at_points_gy = [_point_dose_gy(beam) for beam in stating]
    if stating and all(at_points_gy):
        stated = stated_gy / sum(at_points_gy)
        if own and 1 / SAME_UNIT_FACTOR < own / stated < SAME_UNIT_FACTOR:
            return own, f"The scale is the machine file's, and gives {100 * own / stated:.1f}% of the stated beam doses"
        other = f"Its MU holds {stated / own:.3g} times as many protons as the machine file's. " if own else ""
        return stated, f"{other}It was scaled to give the stated beam doses at their stated water depths"
    if not own:
        raise InputError(
            f"The {plan.named} is in MU and states no beam dose at a known water depth, so its dose in Gy is unknown. "
            f"Give the clinic's beam model (--machine), or {_GIVE_THE_SCALE}"
        )
    highest_gy = own * sum(float(_in_tank(beam, TYPICAL_SKIN_MM)[1].max()) for beam in stating)
    if stating and not STATED_OVER_HIGHEST[0] * highest_gy < stated_gy < STATED_OVER_HIGHEST[1] * highest_gy:
        raise InputError(
            f"The {plan.named} states {stated_gy:.3g} Gy a fraction, but with the machine file's monitor unit its "
            f"beams reach {highest_gy:.3g} Gy in water. Give the beam model of the plan's time, or {_GIVE_THE_SCALE}"
        )
    return own, "The scale is the machine file's"


def _point_dose_gy(beam: IonBeam) -> float:
    """In a tank that has the dose point at its stated depth. Zero where the plan gives no point that can be used."""
    stated = beam.stated_dose
    if stated is None or stated.point_mm is None or stated.water_depth_mm is None:
        return 0.0
    depth_mm = transform_points(beam.geometry.patient_to_beam(), stated.point_mm)[2]
    fan, dose = _in_tank(beam, depth_mm - stated.water_depth_mm)
    voxel, value = empty_grid((1, 1, 1), stated.point_mm, 1.0), np.zeros((1, 1, 1), np.float32)
    fan.add_to(value, voxel, dose, "cpu")
    return value.item() if value.item() >= LOWEST_POINT_LEVEL * dose.max() else 0.0


def _in_tank(beam: IonBeam, surface_mm: float) -> tuple[Fan, FloatArray]:
    shifter_mm = beam.shifter_water_mm
    deepest_mm = beam.machine.source(max(layer.energy_mev for layer in beam.layers)).range_mm - shifter_mm
    ends_mm = [(0, 0, surface_mm), (0, 0, surface_mm + 1.1 * deepest_mm)]
    corners_mm = transform_points(beam.geometry.beam_to_patient(), ends_mm)
    fan = fan_through(beam.geometry, beam.source_distances_mm, beam.spots_mm, HALO_MARGIN_MM / 2, corners_mm, 3.0, 1.0)
    water_mm = np.maximum(fan.depths_mm - surface_mm, 0)[:, None, None] * fan.obliquity
    return traced_through_water(beam, fan, water_mm.astype(np.float32), "cpu").dose_gy()
