"""The parts of a photon beam's model that a fit varies, as departures from the generic beam nearest in energy."""

import dataclasses

import numpy as np

from DoseEvaluationLib.engines.photon.generic import GENERIC, SPECTRA, bremsstrahlung
from DoseEvaluationLib.engines.photon.machine import HIGHEST_MEV, BeamModel
from DoseReadyLib.arrays import FloatArray

_SPREADS = {
    "cutoff": 0.5,
    "falloff": 0.5,
    "electron_share": 0.5,
    "electron_range": 0.3,
    "source_x": 0.5,
    "source_y": 0.5,
    "near_scatter": 0.4,
    "near_scatter_sigma": 0.3,
    "far_scatter": 0.4,
    "jaw_transmission": 0.5,
    "softening": 0.3,
}
"""How much each differs between machines, as the logarithm of a factor."""
_PROFILE_SPREAD_PER_MM = 0.0006
_CORNER_MM, _CORNER_SPREAD = 220.0, 0.4
"""Beyond this radius the primary collimator cuts the field, and makers differ widely."""
FURTHEST = 3.5
"""In spreads. Within it every value stays physical."""


class BeamParameters:
    """A parameter is in units of its spread between machines, and all zeros give the generic beam."""

    def __init__(self, energy_mv: float, is_unflattened: bool, reach_mm: float) -> None:
        """The off-axis ratio is free as far as the profiles reach."""
        alike = [model for model in GENERIC.beams if model.is_unflattened == is_unflattened]
        nearest = min(alike, key=lambda model: abs(np.log(model.energy_mv / energy_mv)))
        peak_mev, cutoff_mev, falloff = SPECTRA[nearest.energy_mv, is_unflattened]
        ratio = energy_mv / nearest.energy_mv
        self._spectrum = (min(ratio * peak_mev, HIGHEST_MEV), np.sqrt(ratio) * cutoff_mev, falloff)
        self._start = dataclasses.replace(nearest, energy_mv=energy_mv)
        radii_mm = np.array(nearest.radii_mm)
        spreads = np.where(radii_mm[1:] > _CORNER_MM, _CORNER_SPREAD, _PROFILE_SPREAD_PER_MM * np.diff(radii_mm))
        self._profile_spreads = spreads[(radii_mm[:-1] + radii_mm[1:]) / 2 < reach_mm]

    def __len__(self) -> int:
        return len(_SPREADS) + len(self._profile_spreads)

    def model(self, parameters: FloatArray) -> BeamModel:
        start, (peak_mev, cutoff_mev, falloff) = self._start, self._spectrum
        factor = {
            name: float(np.exp(s * value)) for (name, s), value in zip(_SPREADS.items(), parameters, strict=False)
        }
        # Each step of the profile carries those beyond it along, so that it stays smooth where nothing was measured.
        steps = np.zeros(len(start.radii_mm))
        steps[1 : 1 + len(self._profile_spreads)] = self._profile_spreads * parameters[len(_SPREADS) :]
        ratios = np.minimum(np.exp(steps.cumsum()) * start.off_axis_ratios, 1.5)
        (near, near_mm), (far, far_mm) = start.head_scatter
        spectrum = bremsstrahlung(peak_mev, cutoff_mev * factor["cutoff"], falloff * factor["falloff"])
        return dataclasses.replace(
            start,
            energies_mev=spectrum["energies_mev"],
            energy_fluence=spectrum["energy_fluence"],
            off_axis_ratios=tuple(ratios.tolist()),
            off_axis_softening=start.off_axis_softening * factor["softening"],
            source_sigma_mm=(
                min(start.source_sigma_mm[0] * factor["source_x"], 5.0),
                min(start.source_sigma_mm[1] * factor["source_y"], 5.0),
            ),
            head_scatter=(
                (near * factor["near_scatter"], near_mm * factor["near_scatter_sigma"]),
                (far * factor["far_scatter"], far_mm),
            ),
            electron_share=min(start.electron_share * factor["electron_share"], 1.5),
            electron_range_mm=start.electron_range_mm * factor["electron_range"],
            jaw_transmission=start.jaw_transmission * factor["jaw_transmission"],
        )
