"""The radiation that leaves the machine's head, on a lattice's rays. Maps are [y, x], in monitor units."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from DoseEvaluationLib.engines.photon.apertures import Moments, transmitted
from DoseEvaluationLib.engines.photon.lattice import Lattice
from DoseEvaluationLib.engines.photon.machine import BeamModel, LeafModel
from DoseEvaluationLib.photon_plan import PhotonBeam
from DoseReadyLib.arrays import FloatArray

_ELECTRON_SIGMA_MM = 70.0
_WIDEST_SOFTENING_DEG = 14.0


@dataclass(frozen=True)
class Ramp:
    """A wedge: it passes floor + on_axis × exp(gradient × position), from 0 to 1, along a unit (x, y) vector."""

    towards: tuple[float, float]
    on_axis: float
    gradient_per_mm: float
    floor: float = 0.0
    hardening: float = 0.0
    """The fall of the logarithm of the attenuation coefficient for each factor of e that is absorbed."""

    def passed(self, y_mm: FloatArray, x_mm: FloatArray) -> FloatArray:
        along_mm = self.towards[0] * x_mm + self.towards[1] * y_mm
        return np.clip(self.floor + self.on_axis * np.exp(self.gradient_per_mm * along_mm), 0, 1)


@dataclass(frozen=True, eq=False)
class Head:
    beam: PhotonBeam
    model: BeamModel
    leaves: LeafModel | None = None
    ramp: Ramp | None = None

    def fluence(self, moments: Moments, lattice: Lattice) -> tuple[FloatArray, FloatArray]:
        """The photons' kerma in air at the isocentre's plane, and the part that comes straight through the opening."""
        y_mm, x_mm, spacing_mm = lattice.y_mm, lattice.x_mm, lattice.spacing_mm
        edges_mm: list[FloatArray] = [
            np.append(centres, centres[-1] + spacing_mm) - spacing_mm / 2 for centres in (y_mm, x_mm)
        ]
        direct, opened = transmitted(self.beam, moments, self.leaves, self.model.jaw_transmission, edges_mm)
        direct *= off_axis_ratios(self.model, y_mm[:, None], x_mm)
        if self.ramp:
            direct *= self.ramp.passed(y_mm[:, None], x_mm)
        # Interpolating from the rays blurs as well.
        sigma_x, sigma_y = np.sqrt(np.maximum(np.square(self.model.source_sigma_mm) - spacing_mm**2 / 6, 0))
        total = blurred(direct, sigma_y / spacing_mm, sigma_x / spacing_mm)
        for share, sigma_mm in self.model.head_scatter:
            total += share * blurred(direct, sigma_mm / spacing_mm, sigma_mm / spacing_mm)
        return total, opened

    def electrons(self, fluence: FloatArray, spacing_mm: float) -> FloatArray:
        """Surface dose from the electrons that the photons free in the head and the air."""
        sigma = _ELECTRON_SIGMA_MM / spacing_mm
        return self.model.electron_share * blurred(fluence, sigma, sigma)

    def softness(self, lattice: Lattice) -> FloatArray:
        """Each ray's attenuation coefficient over that of the open beam's axis."""
        y_mm, x_mm = lattice.y_mm[:, None], lattice.x_mm
        softness = off_axis_softness(self.model, np.hypot(y_mm, x_mm) / lattice.source_mm)
        return (
            softness * np.maximum(self.ramp.passed(y_mm, x_mm), 0.02) ** self.ramp.hardening if self.ramp else softness
        )


def off_axis_ratios(model: BeamModel, y_mm: FloatArray, x_mm: FloatArray) -> FloatArray:
    return np.interp(np.hypot(y_mm, x_mm), model.radii_mm, model.off_axis_ratios)


def off_axis_softness(model: BeamModel, tangents: FloatArray) -> FloatArray:
    """The half-value layer falls alike on all flattened beams: Tailor et al., Med Phys 25 (1998) 662."""
    degrees = np.minimum(np.degrees(np.arctan(tangents)), _WIDEST_SOFTENING_DEG)
    return 1 + model.off_axis_softening * degrees * (0.00181 + degrees * (0.00202 - 0.0000942 * degrees))


def blurred(values: FloatArray, sigma_y: float, sigma_x: float) -> FloatArray:
    """By the discrete Gaussian, whose variance is right even where sigma, in pixels, is below one."""
    return _gaussian(len(values), sigma_y) @ values @ _gaussian(values.shape[1], sigma_x)


def _gaussian(size: int, sigma: float) -> FloatArray:
    pixels = np.arange(size)
    weights = special.ive(pixels, sigma**2)
    return np.where(weights > 1e-12, weights, 0)[np.abs(pixels[:, None] - pixels)]
