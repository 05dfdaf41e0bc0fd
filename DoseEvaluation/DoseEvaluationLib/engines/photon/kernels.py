"""A spectrum's point kernels, collapsed onto cones, and the energy that it releases with depth."""

import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from DoseEvaluationLib.engines.photon.interactions import (
    ELECTRON_MEV,
    absorption_per_mm,
    attenuation_per_mm,
    pair_per_mm,
)
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseReadyLib.arrays import FloatArray

STORED = Path(__file__).with_name("point_kernels.json")
"""Made by Testing/Accuracy/_photon_kernels.py."""
DEPTHS_MM = np.arange(1500.0)
_KERNEL_DEPTH_MM = 50.0
_AZIMUTHS = {
    "straight": (4, 4),
    "turning": (4, 4),
    "turned": (4, 8, 8, 4),
    "scatter": (4, 8, 8, 8, 12, 12, 8, 8, 8, 8, 4),
}


@dataclass(frozen=True, eq=False)
class Cones:
    """Along each axis, energy is left as the sum of two exponentials of the water-equivalent distance."""

    axes: FloatArray
    """[cone, (depth, y, x)] unit vectors."""
    shares: FloatArray
    """[cone, 2] of the energy released. The first may be negative, where the deposit first builds up."""
    lengths_mm: FloatArray
    """[cone, 2]"""

    @property
    def across_mm(self) -> float:
        """The mean distance from the ray at which energy is left."""
        return float(np.hypot(self.axes[:, 1], self.axes[:, 2]) @ (self.shares * self.lengths_mm).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Kernels:
    """Electrons travel in two legs. In one straight line from where they start, they would all enter lung running
    forwards, and the dose of a small field would fall too slowly there."""

    straight: Cones
    """The dose that electrons leave while they still run forwards."""
    turning: Cones
    """Where they first turn aside, with the energy that they have left."""
    turned: Cones
    """The dose that they leave from there on."""
    scatter: Cones
    kerma: FloatArray
    """Energy given to electrons at each of `DEPTHS_MM`, over that at the surface."""
    scerma: FloatArray
    """Energy given to scattered photons, on the same scale."""
    pair_attenuation: float
    pair_kerma: float
    """The shares of attenuation and of kerma in water that pair production makes."""

    @property
    def electron_reach_mm(self) -> float:
        """How far from a field's edge its electrons still matter, even in lung."""
        return 8 + 12 * (self.straight.across_mm + self.turning.across_mm + self.turned.across_mm / 2)


def kernels_of(model: BeamModel) -> Kernels:
    return _kernels(model.energies_mev, model.energy_fluence)


@functools.lru_cache(32)
def _kernels(energies: tuple[float, ...], energy_fluence: tuple[float, ...]) -> Kernels:
    energies_mev = np.array(energies)
    attenuation, absorption = attenuation_per_mm(energies_mev), absorption_per_mm(energies_mev)
    fluence = np.exp(-np.outer(DEPTHS_MM, attenuation)) * energy_fluence
    fluence /= fluence[0] @ absorption
    typical, pair = fluence[int(_KERNEL_DEPTH_MM)], pair_per_mm(energies_mev)
    terma = typical * attenuation
    stored = _stored()
    known = np.log(stored["energies_mev"])
    mixture = np.array([np.interp(np.log(energies_mev), known, unit) @ terma for unit in np.eye(len(known))])
    rings = {part: np.tensordot(mixture, stored[part]["millionths"], 1) for part in _AZIMUTHS}
    straight, turned = (rings[part][:, :-2].sum() for part in ("straight", "turned"))
    legs = {"turning": rings["turning"] / (straight + turned), "turned": rings["turned"] / turned}
    # An electron's two legs lean the same way. Taken apart, they need widening to carry it as far from the ray.
    apart_mm = _mean_reach_mm(*(_cones(part, leg, 1.0) for part, leg in legs.items()))
    widening = mixture @ stored["spread"] / (straight + turned) / apart_mm
    return Kernels(
        _cones("straight", rings["straight"] / (straight + turned), 1.0),
        _cones("turning", legs["turning"], widening),
        _cones("turned", legs["turned"], widening),
        _cones("scatter", rings["scatter"] / (1e6 * typical @ (attenuation - absorption)), 1.0),
        (fluence @ absorption).astype(np.float32),
        (fluence @ (attenuation - absorption)).astype(np.float32),
        float(typical @ pair / terma.sum()),
        float(typical @ (pair * (1 - 2 * ELECTRON_MEV / energies_mev)) / (typical @ absorption)),
    )


@functools.cache
def _stored() -> dict[str, Any]:
    return json.loads(STORED.read_text(encoding="utf-8"))


def _cones(part: str, rings: FloatArray, widening: float) -> Cones:
    """A ring's row holds its energy by shell, then its energy × distance across the ray, and along it."""
    shells_mm, axes, shares, lengths_mm = np.array(_stored()[part]["shells_mm"]), [], [], []
    for index, (ring, count) in enumerate(zip(rings, _AZIMUTHS[part], strict=True)):
        across, along = widening * ring[-2], ring[-1]
        polar, (ring_shares, ring_lengths_mm) = math.atan2(across, along), _two_exponentials(shells_mm, ring[:-2])
        if part != "scatter":  # Whose shells do not hold all of it.
            ring_lengths_mm *= math.hypot(across, along) / (ring_shares @ ring_lengths_mm)
        for azimuth in 2 * math.pi * (np.arange(count) + index % 2 / 2) / count:
            axes.append((math.cos(polar), math.sin(polar) * math.sin(azimuth), math.sin(polar) * math.cos(azimuth)))
            shares.append(ring_shares / count)
            lengths_mm.append(ring_lengths_mm)
    return Cones(np.array(axes), np.array(shares), np.array(lengths_mm))


def _mean_reach_mm(first: Cones, second: Cones) -> float:
    """Energy × distance from the ray, after a leg along each set of cones."""
    distances, weights = np.polynomial.laguerre.laggauss(5)
    places_mm, shares = [], []
    for cones in (first, second):
        across = cones.axes[:, 1] + 1j * cones.axes[:, 2]
        places_mm.append(np.outer(across[:, None] * cones.lengths_mm, distances).ravel())
        shares.append(np.outer(cones.shares, weights).ravel())
    return float(shares[0] @ np.abs(places_mm[0][:, None] + places_mm[1]) @ shares[1])


def _two_exponentials(radii_mm: FloatArray, by_shell: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The shares and lengths that best give the energy left within each radius, and exactly that within the last."""
    within = np.cumsum(by_shell)
    middle_mm = np.interp(within[-1] / 2, [0, *within], [0, *radii_mm])
    short_mm = middle_mm * np.geomspace(0.1, 3, 60)[:, None]
    lengths_mm = np.stack(np.broadcast_arrays(short_mm, short_mm * np.geomspace(1.5, 15, 30))).reshape(2, -1)
    curves = 1 - np.exp(-radii_mm / lengths_mm[..., None])
    ends = curves[..., -1]
    # Near the origin little has been left, but small fields depend on it.
    weights = (within / within[-1] + 0.02) ** -0.5
    short, long = curves / ends[..., None] * weights
    wanted, difference = within / within[-1] * weights - long, short - long
    mixes = np.minimum((wanted * difference).sum(axis=1) / (difference**2).sum(axis=1), 1)
    best = np.argmin(((wanted - mixes[:, None] * difference) ** 2).sum(axis=1))
    return within[-1] * np.array([mixes[best], 1 - mixes[best]]) / ends[:, best], lengths_mm[:, best]
