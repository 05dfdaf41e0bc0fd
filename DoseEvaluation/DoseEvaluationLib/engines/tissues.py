"""What tissues and the materials of overrides are made of.

Tissues: Schneider, Bortfeld and Schlegel, Phys Med Biol 45 (2000) 459. Other materials: ICRU Reports 37 and 44.
"""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.proton_physics import stopping_number
from DoseReadyLib.arrays import FloatArray

REFERENCE_MEV = 100.0
"""Stopping powers relative to water are stated at this energy, which lies in the middle of a proton's slowing down."""


@dataclass(frozen=True, eq=False)
class Tissue:
    name: str
    mass_fractions: dict[str, float]
    """By the symbols of `ELEMENTS`; they add up to 1."""
    mean_excitation_ev: float
    density_g_cm3: float | None = None
    """Of a material that has one density. A tissue's comes from the CT."""

    @property
    def z_over_a(self) -> float:
        return sum(_electrons(self.mass_fractions).values())

    @property
    def electrons_per_mass(self) -> float:
        """Relative to water: electron density over mass density."""
        return self.z_over_a / WATER.z_over_a

    def mass_stopping_ratio(self, energy_mev: ArrayLike = REFERENCE_MEV) -> FloatArray:
        """Proton stopping power for a unit of mass, relative to water's, by Bethe's formula (above 1 MeV)."""
        return self.electrons_per_mass * stopping_number_ratio(self.mean_excitation_ev, energy_mev)


def stopping_number_ratio(mean_excitation_ev: float, energy_mev: ArrayLike = REFERENCE_MEV) -> FloatArray:
    """Stopping power for an electron, relative to water's."""
    ours, waters = (stopping_number(energy_mev, ev * 1e-6) for ev in (mean_excitation_ev, WATER.mean_excitation_ev))
    return ours / waters


def compound(
    name: str, parts: dict[str, float], mean_excitation_ev: float | None = None, density_g_cm3: float | None = None
) -> Tissue:
    """From parts by mass. Without a measured mean excitation energy, Bragg's additivity rule gives it."""
    fractions = {symbol: part / sum(parts.values()) for symbol, part in parts.items() if part}
    electrons = _electrons(fractions)
    logarithm = sum(count * math.log(ELEMENTS[symbol].mean_excitation_ev) for symbol, count in electrons.items())
    return Tissue(name, fractions, mean_excitation_ev or math.exp(logarithm / sum(electrons.values())), density_g_cm3)


def _electrons(fractions: dict[str, float]) -> dict[str, float]:
    return {s: share * ELEMENTS[s].atomic_number / ELEMENTS[s].atomic_mass for s, share in fractions.items()}


def _tissue(name: str, *percents: float) -> Tissue:
    symbols = ("H", "C", "N", "O", "Na", "Mg", "P", "S", "Cl", "K", "Ca")
    return compound(name, dict(zip(symbols, percents, strict=True)))


AIR = compound("air", {"N": 75.5, "O": 23.2, "Ar": 1.3}, 85.7, 0.0012)
WATER = compound("water", {"H": 11.1894, "O": 88.8106}, 75.0, 1.0)
LUNG = _tissue("lung", 10.3, 10.5, 3.1, 74.9, 0.2, 0, 0.2, 0.3, 0.3, 0.2, 0)
ADIPOSE = _tissue("adipose tissue", 11.3, 56.7, 0.9, 30.8, 0.1, 0, 0, 0.1, 0.1, 0, 0)
SOFT_TISSUE = _tissue("soft tissue", 10.3, 13.4, 3.0, 72.3, 0.2, 0, 0.2, 0.2, 0.2, 0.2, 0)
CORTICAL_BONE = _tissue("cortical bone", 3.4, 15.5, 4.2, 43.5, 0.1, 0.2, 10.3, 0.3, 0, 0, 22.5)
TITANIUM = compound("titanium", {"Ti": 1}, 233.0, 4.54)
STEEL = compound("steel", {"Fe": 71, "Cr": 19, "Ni": 10}, 283.0, 8.0)
GOLD = compound("gold", {"Au": 1}, 790.0, 19.32)

CT_TISSUES = (
    (-math.inf, AIR),
    (-950, LUNG),
    (-120, _tissue("lipid-rich adipose tissue", 11.6, 68.1, 0.2, 19.8, 0.1, 0, 0, 0.1, 0.1, 0, 0)),
    (-82, ADIPOSE),
    (-52, _tissue("soft tissue with much fat", 11.0, 45.8, 1.5, 41.1, 0.1, 0, 0.1, 0.2, 0.2, 0, 0)),
    (-22, _tissue("soft tissue with some fat", 10.8, 35.6, 2.2, 50.9, 0, 0, 0.1, 0.2, 0.2, 0, 0)),
    # Not in Schneider's table: urine, cerebrospinal fluid and water phantoms.
    (-8, WATER),
    (8, _tissue("soft tissue with little fat", 10.6, 28.4, 2.6, 57.8, 0, 0, 0.1, 0.2, 0.2, 0.1, 0)),
    (19, SOFT_TISSUE),
    (80, _tissue("connective tissue", 9.4, 20.7, 6.2, 62.2, 0.6, 0, 0, 0.6, 0.3, 0, 0)),
    (120, _tissue("bone from 120 HU", 9.5, 45.5, 2.5, 35.5, 0.1, 0, 2.1, 0.1, 0.1, 0.1, 4.5)),
    (200, _tissue("bone from 200 HU", 8.9, 42.3, 2.7, 36.3, 0.1, 0, 3.0, 0.1, 0.1, 0.1, 6.4)),
    (300, _tissue("bone from 300 HU", 8.2, 39.1, 2.9, 37.2, 0.1, 0, 3.9, 0.1, 0.1, 0.1, 8.3)),
    (400, _tissue("bone from 400 HU", 7.6, 36.1, 3.0, 38.0, 0.1, 0.1, 4.7, 0.2, 0.1, 0, 10.1)),
    (500, _tissue("bone from 500 HU", 7.1, 33.5, 3.2, 38.7, 0.1, 0.1, 5.4, 0.2, 0, 0, 11.7)),
    (600, _tissue("bone from 600 HU", 6.6, 31.0, 3.3, 39.4, 0.1, 0.1, 6.1, 0.2, 0, 0, 13.2)),
    (700, _tissue("bone from 700 HU", 6.1, 28.7, 3.5, 40.0, 0.1, 0.1, 6.7, 0.2, 0, 0, 14.6)),
    (800, _tissue("bone from 800 HU", 5.6, 26.5, 3.6, 40.5, 0.1, 0.2, 7.3, 0.3, 0, 0, 15.9)),
    (900, _tissue("bone from 900 HU", 5.2, 24.6, 3.7, 41.1, 0.1, 0.2, 7.8, 0.3, 0, 0, 17.0)),
    (1000, _tissue("bone from 1000 HU", 4.9, 22.7, 3.8, 41.6, 0.1, 0.2, 8.3, 0.3, 0, 0, 18.1)),
    (1100, _tissue("bone from 1100 HU", 4.5, 21.0, 3.9, 42.0, 0.1, 0.2, 8.8, 0.3, 0, 0, 19.2)),
    (1200, _tissue("bone from 1200 HU", 4.2, 19.4, 4.0, 42.5, 0.1, 0.2, 9.2, 0.3, 0, 0, 20.1)),
    (1300, _tissue("bone from 1300 HU", 3.9, 17.9, 4.1, 42.9, 0.1, 0.2, 9.6, 0.3, 0, 0, 21.0)),
    (1400, _tissue("bone from 1400 HU", 3.6, 16.5, 4.2, 43.2, 0.1, 0.2, 10.0, 0.3, 0, 0, 21.9)),
    (1500, CORTICAL_BONE),
)
"""Each with the CT number at 120 kV from which it begins."""

MATERIALS = (
    compound("PMMA", {"H": 8.0538, "C": 59.9848, "O": 31.9614}, 74.0, 1.19),
    compound("solid water", {"H": 8.1, "C": 67.2, "N": 2.4, "O": 19.9, "Cl": 0.1, "Ca": 2.3}, None, 1.02),
    compound("polyethylene", {"H": 14.3711, "C": 85.6289}, 57.4, 0.94),
    compound("polystyrene", {"H": 7.7418, "C": 92.2582}, 68.7, 1.06),
    compound("polycarbonate", {"H": 5.5491, "C": 75.5751, "O": 18.8758}, 73.1, 1.2),
    compound("PTFE", {"C": 24.0183, "F": 75.9817}, 99.1, 2.2),
    compound("carbon fibre", {"C": 1}, 78.0, 1.7),  # as graphite
    compound("aluminium", {"Al": 1}, 166.0, 2.699),
    TITANIUM,
    STEEL,
    GOLD,
)

TISSUES = (*(tissue for _, tissue in CT_TISSUES), *MATERIALS)
"""What `Medium.tissue` indexes. Air comes first."""
