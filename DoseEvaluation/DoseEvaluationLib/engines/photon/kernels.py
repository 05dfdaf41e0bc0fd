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
_AZIMUTHS = {"electrons": (4, 4, 8, 8, 8, 4), "scatter": (4, 8, 8, 8, 12, 12, 8, 8, 8, 8, 4)}


@dataclass(frozen=True, eq=False)
class Cones:
    """Along each axis, energy is left as the sum of two exponentials of the water-equivalent distance."""

    axes: FloatArray
    """[cone, (depth, y, x)] unit vectors."""
    shares: FloatArray
    """[cone, 2] of the energy released. The first may be negative, where the deposit first builds up."""
    lengths_mm: FloatArray
    """[cone, 2]"""


@dataclass(frozen=True, eq=False)
class Kernels:
    electrons: Cones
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
        across = np.hypot(self.electrons.axes[:, 1], self.electrons.axes[:, 2])
        return 8 + 12 * float(across @ (self.electrons.shares * self.electrons.lengths_mm).sum(axis=1))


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
    return Kernels(
        _cones("electrons", energies_mev, terma, typical @ absorption),
        _cones("scatter", energies_mev, terma, typical @ (attenuation - absorption)),
        (fluence @ absorption).astype(np.float32),
        (fluence @ (attenuation - absorption)).astype(np.float32),
        float(typical @ pair / terma.sum()),
        float(typical @ (pair * (1 - 2 * ELECTRON_MEV / energies_mev)) / (typical @ absorption)),
    )


@functools.cache
def _stored() -> dict[str, Any]:
    return json.loads(STORED.read_text(encoding="utf-8"))


def _cones(part: str, energies_mev: FloatArray, terma: FloatArray, released: float) -> Cones:
    known_mev, table = _stored()["energies_mev"], _stored()[part]
    mixture = [np.interp(np.log(energies_mev), np.log(known_mev), unit) @ terma for unit in np.eye(len(known_mev))]
    rings = np.tensordot(mixture, table["millionths"], 1) / (1e6 * released)
    axes, shares, lengths_mm = [], [], []
    for index, (ring, count) in enumerate(zip(rings, _AZIMUTHS[part], strict=True)):
        polar = math.atan2(ring[-2], ring[-1])
        # A wide ring's deposits lie nearer along its mean direction than along their own.
        radii_mm = np.array(table["shells_mm"]) * _coherence(*np.radians(table["rings_deg"][index : index + 2]))
        ring_shares, ring_lengths_mm = _two_exponentials(radii_mm, np.cumsum(ring[:-2]))
        for azimuth in 2 * math.pi * (np.arange(count) + index % 2 / 2) / count:
            axes.append((math.cos(polar), math.sin(polar) * math.sin(azimuth), math.sin(polar) * math.cos(azimuth)))
            shares.append(ring_shares / count)
            lengths_mm.append(ring_lengths_mm)
    # The stored scatter ends at the last shell; electrons leave all their energy.
    scale = 1 / np.sum(shares) if part == "electrons" else 1.0
    return Cones(np.array(axes), np.array(shares) * scale, np.array(lengths_mm))


def _coherence(first_rad: float, last_rad: float) -> float:
    return float(np.sinc((last_rad - first_rad) / (2 * math.pi)))


def _two_exponentials(radii_mm: FloatArray, within: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The shares and lengths that best give the energy left within each radius, and exactly that within the last."""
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
