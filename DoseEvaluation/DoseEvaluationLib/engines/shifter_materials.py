"""What range shifters are made of. Densities, compositions and excitation energies are those of ICRU 49."""

import functools
import math
from dataclasses import dataclass

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.tissues import TISSUES

REFERENCE_MEV = 150.0


@dataclass(frozen=True)
class Material:
    name: str
    density_g_per_cm3: float
    mean_excitation_ev: float
    mass_fractions: tuple[tuple[str, float], ...]

    @functools.cached_property
    def stopping_power(self) -> float:
        """Relative to water."""
        electrons = sum(share * z / a for share, z, a in self._elements)
        own, water = (
            float(physics.stopping_number(REFERENCE_MEV, mev))
            for mev in (self.mean_excitation_ev * 1e-6, physics.MEAN_EXCITATION_MEV)
        )
        return self.density_g_per_cm3 * electrons / physics.WATER_ELECTRONS_PER_NUCLEON * own / water

    @functools.cached_property
    def relative_scattering(self) -> float:
        """The scattering power, against water that slows protons as much."""
        return self._scattering / WATER._scattering / self.stopping_power

    @functools.cached_property
    def _scattering(self) -> float:
        """In proportion to the inverse of Gottschalk's scattering length (arXiv:0908.1413)."""
        return self.density_g_per_cm3 * sum(
            share * z**2 / a * (2 * math.log(33219 * (a * z) ** (-1 / 3)) - 1) for share, z, a in self._elements
        )

    @property
    def _elements(self) -> list[tuple[float, int, float]]:
        return [(share, ELEMENTS[of].atomic_number, ELEMENTS[of].atomic_mass) for of, share in self.mass_fractions]


def _from_tissues(name: str) -> Material:
    one = next(one for one in TISSUES if one.name == name)
    assert one.density_g_cm3 is not None
    return Material(name, one.density_g_cm3, one.mean_excitation_ev, tuple(one.mass_fractions.items()))


WATER, POLYCARBONATE, PMMA, POLYETHYLENE, POLYSTYRENE = map(
    _from_tissues, ("water", "polycarbonate", "PMMA", "polyethylene", "polystyrene")
)
AIR = Material("air", 0.001205, 85.7, (("N", 0.76), ("O", 0.24)))
_BY_NAME = {one.name.lower(): one for one in (WATER, POLYCARBONATE, PMMA, POLYETHYLENE, POLYSTYRENE)}
_TRADE_NAMES = {"lexan": POLYCARBONATE, "lucite": PMMA, "perspex": PMMA, "plexiglas": PMMA, "acrylic": PMMA}


def material_named(name: str) -> Material:
    if found := (_BY_NAME | _TRADE_NAMES).get(name.strip().lower()):
        return found
    raise ValueError(f'the material "{name:.40}" is none of {", ".join(one.name for one in _BY_NAME.values())}')
