"""What range shifters are made of. Densities, compositions and excitation energies are those of ICRU 49."""

import functools
from dataclasses import dataclass

from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.tissues import TISSUES, Tissue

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
        tissue = Tissue(self.name, dict(self.mass_fractions), self.mean_excitation_ev)
        return self.density_g_per_cm3 * float(tissue.mass_stopping_ratio(REFERENCE_MEV))

    @functools.cached_property
    def relative_scattering(self) -> float:
        """The scattering power, against water that slows protons as much."""
        return self._scattering / WATER._scattering / self.stopping_power

    @functools.cached_property
    def _scattering(self) -> float:
        per_mass = sum(share * ELEMENTS[symbol].scattering_per_mass for symbol, share in self.mass_fractions)
        return self.density_g_per_cm3 * per_mass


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
