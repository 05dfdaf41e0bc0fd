"""Wedges as exponential ramps, whose slope tilts the isodose at 100 mm depth in a 100 mm field by the wedge angle."""

import functools
import math
from dataclasses import replace

import numpy as np

from DoseEvaluationLib.engines.photon.head import Ramp
from DoseEvaluationLib.engines.photon.interactions import absorption_per_mm, attenuation_per_mm, pair_per_mm
from DoseEvaluationLib.engines.photon.machine import BeamModel, WedgeModel
from DoseEvaluationLib.engines.photon.water import SOURCE_MM, relative_dose
from DoseEvaluationLib.photon_plan import PhotonBeam, Wedge
from DoseReadyLib.errors import InputError

_STEEPEST_DEG = 60.0
_SWEEP_ENDS_SHORT_MM = 5.0
_GOLDEN_SWEEPS = {6.0: (-0.0345, 0.009193), 10.0: (-0.0536, 0.007716)}
"""(a, b) of a + (1 − a) × exp(b × mm), fitted to Varian's golden segmented treatment tables within 1.2%."""
_MORE_PAIRS_IN_STEEL = 2.5
_PLAUSIBLE_FACTORS = {"STANDARD": (0.15, 0.9), "MOTORIZED": (0.2, 0.35)}
_POINTS_MM = np.array([(0, 0, 100), (0, -25, 100), (0, 25, 100), (0, 0, 80), (0, 0, 120)], float)


def ramp_of(beam: PhotonBeam, wedge: Wedge, model: BeamModel, user: str) -> tuple[Ramp, str]:
    """The ramp, and a note on where it comes from."""
    called = f'{wedge.kind.lower()} wedge "{wedge.name}"'
    if model.is_unflattened:
        raise InputError(f"{user} has the {called} in an unflattened beam, which is not modelled. Use another plan.")
    if wedge.kind == "DYNAMIC":
        basis = "Varian's table" if model.energy_mv in _GOLDEN_SWEEPS else "the wedge angle, not from Varian's table"
        note = f"The {called} of {model.label} is a jaw's sweep that follows from {basis}."
        return _swept(beam, wedge, model, f"{user} has the {called}"), note
    known = next((known for known in model.wedges if known.name == wedge.name), None)
    source = "the machine file" if known else "the plan"
    if known is None:
        lowest, highest = _PLAUSIBLE_FACTORS[wedge.kind]
        angle_deg = _STEEPEST_DEG if wedge.kind == "MOTORIZED" else wedge.angle_deg
        if wedge.factor is None or not lowest <= wedge.factor <= highest or not 1 <= angle_deg <= _STEEPEST_DEG:
            raise InputError(
                f"{user} has the {called}, and neither the plan nor the machine gives a usable wedge factor and angle. "
                f'Add the wedge to "wedges" of the {model.label} beam in a machine file.'
            )
        known = WedgeModel(wedge.name, angle_deg, wedge.factor)
    note = f"The {called} is an ideal {known.angle_deg:g}° filter with the factor {known.factor:g} from {source}."
    return replace(_filter(model, known), towards=wedge.towards_thin_edge), note


def _swept(beam: PhotonBeam, wedge: Wedge, model: BeamModel, subject: str) -> Ramp:
    """Varian's enhanced dynamic wedge: an open field and a 60° sweep, mixed by the ratio of the angles' tangents."""
    towards, jaws_mm = wedge.towards_thin_edge, beam.jaws_y_mm
    if "EDW" not in wedge.name.upper() or not 0 < wedge.angle_deg <= _STEEPEST_DEG:
        raise InputError(
            f"{subject}, and of dynamic wedges only Varian's EDW of up to 60° is modelled. Use another plan."
        )
    if abs(towards[0]) > 1e-3 or jaws_mm is None or np.ptp(jaws_mm, axis=0).any():
        raise InputError(f"{subject}, which needs Y jaws that stand still and a slope along them. Export it again.")
    steepest = math.tan(math.radians(_STEEPEST_DEG))
    floor, gradient_per_mm = _GOLDEN_SWEEPS.get(model.energy_mv) or (0.0, steepest * _in_water(model, None)[2])
    swept = (1 - floor) * math.tan(math.radians(wedge.angle_deg)) / steepest
    end_mm = float((jaws_mm[0] * towards[1]).max()) - _SWEEP_ENDS_SHORT_MM
    whole = 1 - swept + swept * math.exp(gradient_per_mm * end_mm)
    return Ramp(towards, swept / whole, gradient_per_mm, (1 - swept) / whole)


@functools.lru_cache(16)
def _filter(model: BeamModel, wedge: WedgeModel) -> Ramp:
    tangent, (open_dose, _, fall_per_mm) = math.tan(math.radians(wedge.angle_deg)), _in_water(model, None)
    ramp = Ramp((0.0, 1.0), wedge.factor, tangent * fall_per_mm, hardening=_hardening(model))
    for _ in range(2):
        dose, rise_per_mm, fall_per_mm = _in_water(model, ramp)
        ramp = replace(
            ramp,
            on_axis=ramp.on_axis * wedge.factor * open_dose / dose,
            gradient_per_mm=ramp.gradient_per_mm * tangent * fall_per_mm / rise_per_mm,
        )
    return ramp


@functools.lru_cache(16)
def _in_water(model: BeamModel, ramp: Ramp | None) -> tuple[float, float, float]:
    """The dose at 100 mm depth, and how its logarithm rises along y and falls with depth there."""
    centre, heel, toe, above, below = relative_dose(model, (100.0, 100.0), SOURCE_MM, _POINTS_MM, 2.5, ramp)
    return float(centre), math.log(toe / heel) / 50, math.log(above / below) / 40


def _hardening(model: BeamModel) -> float:
    """From how attenuation in steel and in water vary together over the spectrum."""
    energies_mev = np.array(model.energies_mev)
    water = attenuation_per_mm(energies_mev)
    steel = water + _MORE_PAIRS_IN_STEEL * pair_per_mm(energies_mev)
    kerma = np.array(model.energy_fluence) * absorption_per_mm(energies_mev) * np.exp(-150 * water)
    return float((kerma @ (water * steel)) * kerma.sum() / ((kerma @ water) * (kerma @ steel)) - 1)
