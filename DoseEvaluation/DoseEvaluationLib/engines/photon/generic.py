"""The built-in machine: typical beams of C-arm accelerators, and typical collimators."""

import math

import numpy as np

from DoseEvaluationLib.engines.photon.machine import BeamModel, LeafModel, PhotonMachine
from DoseEvaluationLib.photon_plan import LeafLayer

_SPECTRUM_BINS = 24
_RADII_MM = (0.0, 10.0, 20.0, 35.0, 50.0, 75.0, 100.0, 150.0, 200.0, 235.0, 255.0, 280.0)


def bremsstrahlung(peak_mev: float, cutoff_mev: float, falloff: float) -> dict[str, tuple[float, ...]]:
    """The `energies_mev` and `energy_fluence` of (1 − E / peak) ^ falloff × exp(−cutoff / E).

    The first factor is a thick target's yield, and the second the filtering by the target and all that follows it.
    """
    edges_mev = np.linspace(math.sqrt(0.1), math.sqrt(peak_mev), _SPECTRUM_BINS + 1) ** 2
    energies_mev = (edges_mev[1:] + edges_mev[:-1]) / 2
    shares = (1 - energies_mev / peak_mev) ** falloff * np.exp(-cutoff_mev / energies_mev) * np.diff(edges_mev)
    return {"energies_mev": tuple(energies_mev.tolist()), "energy_fluence": tuple((shares / shares.sum()).tolist())}


SPECTRA = {
    (6.0, False): (6.0, 1.38, 1.4),
    (10.0, False): (10.0, 2.07, 1.2),
    (15.0, False): (15.0, 2.45, 1.74),
    (6.0, True): (6.0, 0.55, 1.68),
    (10.0, True): (10.0, 0.95, 1.18),
}
"""The arguments of `bremsstrahlung`, by energy and whether the beam is unflattened. They give the usual depth doses
of a 100 mm field, which docs/dose-evaluation.md lists."""


def _beam(
    energy_mv: float, is_unflattened: bool, ratios: tuple[float, ...], electrons: tuple[float, float]
) -> BeamModel:
    spectrum = bremsstrahlung(*SPECTRA[energy_mv, is_unflattened])
    return BeamModel(
        energy_mv,
        is_unflattened,
        spectrum["energies_mev"],
        spectrum["energy_fluence"],
        _RADII_MM,
        ratios,
        off_axis_softening=0.25 if is_unflattened else 1.0,
        head_scatter=((0.018, 20.0), (0.012, 70.0)) if is_unflattened else ((0.05, 20.0), (0.045, 70.0)),
        electron_share=electrons[0],
        electron_range_mm=electrons[1],
    )


GENERIC = PhotonMachine(
    "Generic",
    (
        _beam(6.0, False, (1, 1.002, 1.008, 1.018, 1.028, 1.043, 1.057, 1.088, 1.12, 1.11, 0.5, 0.05), (0.3, 4.0)),
        _beam(10.0, False, (1, 1.002, 1.008, 1.018, 1.028, 1.042, 1.054, 1.08, 1.1, 1.09, 0.5, 0.05), (0.3, 7.0)),
        _beam(15.0, False, (1, 1.003, 1.01, 1.024, 1.036, 1.052, 1.066, 1.092, 1.115, 1.1, 0.5, 0.05), (0.35, 9.0)),
        _beam(6.0, True, (1, 0.995, 0.98, 0.948, 0.91, 0.842, 0.775, 0.655, 0.555, 0.49, 0.25, 0.03), (0.2, 4.0)),
        _beam(10.0, True, (1, 0.985, 0.95, 0.875, 0.8, 0.69, 0.6, 0.465, 0.37, 0.32, 0.15, 0.02), (0.15, 7.0)),
    ),
    is_generic=True,
)


def typical_leaves(layers: tuple[LeafLayer, ...], model: BeamModel) -> tuple[str, LeafModel]:
    """The collimator that the leaves' widths point to, and typical values for it."""
    widths_mm = np.diff(layers[0].boundaries_mm)
    pattern = (len(widths_mm), round(float(widths_mm.min()), 1), round(float(widths_mm.max()), 1))
    # A softer beam passes less easily.
    quality = (0.85 if model.is_unflattened else 1.0) * (1.0 if model.energy_mv < 8 else 1.15)
    name, transmission, offset_mm, tongue_mm = (
        ("dual-layer", 0.005, 0.05, 0.3) if len(layers) > 1 else _COLLIMATORS.get(pattern, _OTHER_COLLIMATOR)
    )
    return name, LeafModel(transmission * quality, offset_mm * quality, tongue_mm=tongue_mm)


_COLLIMATORS = {
    (60, 5.0, 10.0): ("Millennium 120", 0.015, 0.8, 0.3),
    (60, 2.5, 5.0): ("HD120", 0.012, 0.4, 0.3),
    (80, 5.0, 5.0): ("Agility", 0.005, 0.1, 0.4),
    (40, 10.0, 10.0): ("40-pair (MLCi or Millennium 80)", 0.012, 0.4, 0.3),
}
"""Typical values at 6 MV. The Agility's transmission is from Narayanasamy et al., J Appl Clin Med Phys 17(1), 2016."""
_OTHER_COLLIMATOR = ("unrecognised", 0.015, 0.5, 0.3)
