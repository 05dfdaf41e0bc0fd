"""A plan in figures and in words, fit for JSON."""

from typing import Any

import numpy as np

from DoseEvaluationLib.ion_plan import IonBeam
from DoseEvaluationLib.photon_plan import PhotonBeam, PhotonPlan
from DoseEvaluationLib.plans import Plan


def radiation_of(plan: Plan) -> str:
    return "photon" if isinstance(plan, PhotonPlan) else "proton"


def plan_summary(plan: Plan) -> dict[str, Any]:
    beams = [
        {"name": beam.name, "gantry_deg": beam.geometry.gantry_deg, "couch_deg": beam.geometry.couch_deg}
        | (_photon_figures(beam) if isinstance(beam, PhotonBeam) else _proton_figures(beam))
        for beam in plan.beams
    ]
    return {
        "radiation": radiation_of(plan),
        "prescription_gy": plan.prescription_gy,
        "fractions": plan.fractions,
        "beams": beams,
    }


def _proton_figures(beam: IonBeam) -> dict[str, Any]:
    return {
        "layers": len(beam.layers),
        "spots": beam.spot_count,
        "lowest_energy_mev": min(layer.energy_mev for layer in beam.layers),
        "highest_energy_mev": max(layer.energy_mev for layer in beam.layers),
        "has_range_shifter": beam.range_shifter is not None,
    }


def _photon_figures(beam: PhotonBeam) -> dict[str, Any]:
    gantry_deg = beam.control_points.gantry_deg
    return {
        "technique": _technique(beam),
        "energy": f"{beam.energy_mv:g} MV{' FFF' if beam.is_unflattened else ''}",
        "monitor_units": float(beam.monitor_units),
        "last_gantry_deg": float(gantry_deg[-1] % 360),
        "arc_deg": float(np.abs(np.diff(gantry_deg)).sum()),
        "collimator_deg": beam.geometry.collimator_deg,
        "control_points": len(gantry_deg),
        "wedge_deg": beam.wedge and float(beam.wedge.angle_deg),
        "has_bolus": bool(beam.bolus_roi_numbers),
    }


def _technique(beam: PhotonBeam) -> str:
    is_on = np.diff(beam.control_points.cumulative_weights) > 0
    leaves_move = np.zeros_like(is_on)
    for layer in beam.leaf_layers:
        leaves_move |= np.diff(layer.positions_mm, axis=0).any(axis=(1, 2))
    if np.diff(beam.control_points.gantry_deg)[is_on].any():
        return "modulated arc" if leaves_move.any() else "arc"
    if leaves_move[is_on].any():
        return "sliding window"
    return "step and shoot" if leaves_move.any() else "static"
