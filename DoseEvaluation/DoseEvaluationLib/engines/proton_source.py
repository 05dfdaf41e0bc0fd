"""The protons of one nominal energy, as they reach the patient."""

import math
from dataclasses import dataclass

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.machine_files import require_within

LOWEST_MEV, HIGHEST_MEV = 10.0, 350.0
"""Of any machine."""


@dataclass(frozen=True)
class PhaseSpace:
    """A Gaussian of position and direction along one axis, in the isocentre's plane and relative to the spot's axis.

    Scattering in the air before the patient is part of it, so protons fly straight to and from that plane.
    """

    sigma_mm: float
    divergence_rad: float = 0.0
    correlation: float = 0.0

    def __post_init__(self) -> None:
        require_within("a spot's sigma in mm", self.sigma_mm, 0.1, 200)
        require_within("a spot's divergence in rad", self.divergence_rad, 0, 0.2)
        require_within("a spot's correlation", self.correlation, -1, 1)

    @classmethod
    def from_moments(cls, position_mm2: float, covariance_mm: float, angle_rad2: float) -> "PhaseSpace":
        sigma_mm, divergence_rad = math.sqrt(max(position_mm2, 0)), math.sqrt(max(angle_rad2, 0))
        correlation = covariance_mm / (sigma_mm * divergence_rad) if sigma_mm and divergence_rad else 0.0
        return cls(sigma_mm, divergence_rad, min(max(correlation, -1.0), 1.0))

    def moments(self, beyond_mm: float = 0.0) -> tuple[float, float, float]:
        """The variance of position, the covariance and the variance of direction, at a distance downstream."""
        angle, cross = self.divergence_rad**2, self.correlation * self.sigma_mm * self.divergence_rad
        return self.sigma_mm**2 + 2 * cross * beyond_mm + angle * beyond_mm**2, cross + angle * beyond_mm, angle


@dataclass(frozen=True)
class SpotComponent:
    """One of the Gaussians that make up a spot. The axes are IEC GANTRY x and y."""

    weight: float
    x: PhaseSpace
    y: PhaseSpace

    def __post_init__(self) -> None:
        require_within("the weight of a spot's Gaussian", self.weight, 0, 1)


@dataclass(frozen=True)
class Source:
    nominal_mev: float
    mean_mev: float
    """At the patient or the range shifter: what the nozzle and the air take is already gone."""
    spread_mev: float
    """One standard deviation."""
    components: tuple[SpotComponent, ...]
    """The main one first. Their weights add up to 1."""
    protons_per_mu: float | None = None

    def __post_init__(self) -> None:
        require_within("a nominal energy in MeV", self.nominal_mev, LOWEST_MEV, HIGHEST_MEV)
        at = f"at {self.nominal_mev:g} MeV"
        require_within(f"the mean energy {at}", self.mean_mev, 0.7 * self.nominal_mev, 1.1 * self.nominal_mev)
        require_within(f"the energy spread in MeV {at}", self.spread_mev, 0, 10)
        require_within(f"the sum of the weights {at}", sum(one.weight for one in self.components), 0.999, 1.001)
        if self.protons_per_mu is not None:
            require_within(f"the number of protons per MU {at}", self.protons_per_mu, 1e4, 1e12)

    @property
    def range_mm(self) -> float:
        """R80 in water."""
        return float(physics.range_mm(self.mean_mev))

    @property
    def range_spread_mm(self) -> float:
        """One standard deviation, from straggling and the spread of energies."""
        from_source_mm = self.spread_mev / float(physics.stopping_power_mev_per_mm(self.mean_mev))
        return math.hypot(physics.straggling_mm(self.mean_mev), from_source_mm)

    @property
    def sigmas_mm(self) -> tuple[float, float]:
        """Of the main Gaussian along x and y, in air at the isocentre."""
        return self.components[0].x.sigma_mm, self.components[0].y.sigma_mm

    def towards(self, other: "Source", nominal_mev: float) -> "Source":
        """Linear in the nominal energy."""
        share = (nominal_mev - self.nominal_mev) / (other.nominal_mev - self.nominal_mev)

        def mixed(low: float, high: float) -> float:
            return low + share * (high - low)

        def axis(low: PhaseSpace, high: PhaseSpace) -> PhaseSpace:
            return PhaseSpace.from_moments(*map(mixed, low.moments(), high.moments()))

        return Source(
            nominal_mev,
            mixed(self.mean_mev, other.mean_mev),
            mixed(self.spread_mev, other.spread_mev),
            tuple(
                SpotComponent(min(mixed(low.weight, high.weight), 1.0), axis(low.x, high.x), axis(low.y, high.y))
                for low, high in zip(self.components, other.components, strict=True)
            ),
            self.protons_per_mu and other.protons_per_mu and mixed(self.protons_per_mu, other.protons_per_mu),
        )
