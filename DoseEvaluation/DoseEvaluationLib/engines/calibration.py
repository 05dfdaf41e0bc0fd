"""From CT number to mass density, electron density and proton stopping power."""

from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.engines.densities import (
    GENERIC_DENSITIES,
    GENERIC_HU,
    WORDS,
    Quantity,
    continued_line,
    converted,
)
from DoseReadyLib.arrays import FloatArray

_NEAREST_FIRST: dict[Quantity, tuple[Quantity, ...]] = {
    "mass_density": ("mass_density", "electron_density", "stopping_power"),
    "electron_density": ("electron_density", "mass_density", "stopping_power"),
    "stopping_power": ("stopping_power", "electron_density", "mass_density"),
}


@dataclass(frozen=True)
class Curve:
    quantity: Quantity
    hu: tuple[float, ...]
    values: tuple[float, ...]
    description: str

    def __call__(self, hu: FloatArray) -> FloatArray:
        return continued_line(hu, self.hu, self.values)


@dataclass(frozen=True)
class Calibration:
    """At most one curve of each quantity. A quantity without its own is converted from the nearest one."""

    curves: tuple[Curve, ...]

    def __call__(self, hu: FloatArray, quantity: Quantity = "stopping_power") -> FloatArray:
        curve = self.curve_for(quantity)
        return converted(curve(hu), curve.quantity, quantity)

    def curve_for(self, quantity: Quantity) -> Curve:
        return min(self.curves, key=lambda curve: _NEAREST_FIRST[quantity].index(curve.quantity))

    def source_of(self, quantity: Quantity) -> str:
        """Completes "Stopping power comes from"."""
        curve = self.curve_for(quantity)
        if curve.quantity == quantity:
            return curve.description
        return f"the {WORDS[curve.quantity]} in {curve.description}, converted for standard tissues"


GENERIC = Calibration(
    tuple(
        Curve(
            quantity,
            GENERIC_HU,
            tuple(converted(np.array(GENERIC_DENSITIES), "mass_density", quantity).tolist()),
            "a generic 120 kV curve from ICRU tissue data, not this scanner's own",
        )
        for quantity in WORDS
    )
)

STOPPING_POWER_SCALE = Calibration(
    (Curve("stopping_power", (-1000.0, 0.0), (0.0, 1.0), "the image itself, which is a stopping-power map"),)
)
"""How a stopping-power image is read: 1000 × (ratio to water − 1)."""
