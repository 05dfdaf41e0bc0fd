"""Where the protons that leave nuclear collisions in water put their energy.

Each collision's protons are followed along straight lines until they stop. What they deposit depends only on the range
that the primary had left, so one table serves every beam energy.
"""

import functools

import numpy as np

from DoseEvaluationLib.engines import proton_physics as physics
from DoseReadyLib.arrays import FloatArray

STEP_MM = 1.0
HALO_SIGMAS_MM = (6.5, 16.0, 40.0)
CORE_SIGMA_MM = 3.0
"""Stands for a spot's own width, within which a sideways step is not seen."""
LOCAL_SHARE = 0.1
"""Of the energy that a nonelastic reaction frees, what alpha particles and recoils leave on the spot."""
PROTON_SHARE = 0.55
"""What protons and deuterons carry on. Neutrons and photons take the rest out of the patient."""
SEPARATION_MEV = 15.0
"""Spent on taking a nucleon out of oxygen."""
DIFFRACTION_MEV = 120.0
"""The root-mean-square momentum that elastic scattering on oxygen transfers: 2ħc over the nucleus's radius."""
_DIRECTIONS, _PATH_STEPS = 12, 16


def removal_per_mm(energy_mev: FloatArray) -> FloatArray:
    """The rate at which collisions take protons out of a spot's core."""
    elastic = physics.hydrogen_elastic_per_mm(energy_mev) + physics.oxygen_elastic_per_mm(energy_mev)
    return physics.nonelastic_per_mm(energy_mev) + elastic


def secondary_dose(protons: FloatArray, air_gap_mm: float = 0.0) -> FloatArray:
    """MeV per mm as [step, core or one of the halo's Gaussians], from the primaries that pass through each step.

    Step i is where the primaries have i to i + 1 steps of range left. An air gap after the collision widens the halo.
    """
    count = len(protons)
    table = _table(128 * -(-count // 128), 20.0 * round(air_gap_mm / 20))
    dose = np.tensordot(protons.astype(np.float32), table[:count, :count], 1)
    # A negative Gaussian would sharpen the halo's edge, and make dose negative beyond it.
    for wide in range(len(HALO_SIGMAS_MM), 0, -1):
        dose[:, wide - 1] += np.minimum(dose[:, wide], 0)
        dose[:, wide] = np.maximum(dose[:, wide], 0)
    return dose


@functools.lru_cache(maxsize=12)
def _table(count: int, air_gap_mm: float) -> FloatArray:
    """[step of the collision, step of the deposit, Gaussian]"""
    births = np.arange(count)
    left_mm = (births + 0.5) * STEP_MM
    primary_mev = physics.energy_mev(left_mm)
    number, start_mev, cosine = (part[..., None] for part in _protons_from(primary_mev[:, None]))
    # Equal steps of energy crowd at the end of the path, as the dose does.
    mev = start_mev * (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS
    path_mm = physics.range_mm(start_mev) - physics.range_mm(mev)
    # These protons react in turn, and the charged share of that energy is left where they do.
    reactions = physics.nonelastic_per_mm(mev) / physics.stopping_power_mev_per_mm(np.maximum(mev, 1))
    reactions *= start_mev / _PATH_STEPS
    surviving = np.exp(reactions / 2 - np.cumsum(reactions[..., ::-1], axis=-1)[..., ::-1])
    deposits = (
        number * surviving * (start_mev / _PATH_STEPS + reactions * _freed_mev(mev) * (LOCAL_SHARE + PROTON_SHARE))
    )

    steps = np.maximum((left_mm[:, None, None] - path_mm * cosine) / STEP_MM, 0).astype(int)
    radii_mm = (path_mm + air_gap_mm / cosine) * np.sqrt(1 - cosine**2)
    cells = (births[:, None, None] * count + steps).ravel()
    ring_mm, shares = _ring_shares()
    table = np.stack(
        [np.bincount(cells, (deposits * np.interp(radii_mm, ring_mm, one)).ravel(), count**2) for one in shares], -1
    ).reshape(count, count, -1)
    table[births, births, 0] += LOCAL_SHARE * physics.nonelastic_per_mm(primary_mev) * _freed_mev(primary_mev)
    return table.astype(np.float32)


def _freed_mev(energy_mev: FloatArray) -> FloatArray:
    return np.maximum(energy_mev - SEPARATION_MEV, 0)


def _protons_from(primary_mev: FloatArray) -> list[FloatArray]:
    """Their number per mm of the primary's path, their energy and their direction's cosine, each as [step, proton]."""
    # Staggered from step to step, so that the sum over a track samples every direction.
    quantiles = (np.arange(_DIRECTIONS) + (np.arange(len(primary_mev))[:, None] * 0.618034 + 0.5) % 1) / _DIRECTIONS
    # Two free nucleons share the energy evenly at random, and a share f leaves at cos² = f. Most of a nonelastic
    # reaction's fast protons come from such a collision inside the nucleus.
    shares = np.sqrt(quantiles)
    per_share = 1 / (shares * _DIRECTIONS)
    knocked = (PROTON_SHARE * physics.nonelastic_per_mm(primary_mev) * per_share, shares * _freed_mev(primary_mev))
    hydrogen = (physics.hydrogen_elastic_per_mm(primary_mev) * per_share, shares * primary_mev)
    transfer_mev2 = -np.log(1 - quantiles) * DIFFRACTION_MEV**2
    momentum_mev2 = primary_mev * (primary_mev + 2 * physics.PROTON_MEV)
    oxygen = (
        physics.oxygen_elastic_per_mm(primary_mev) / _DIRECTIONS + 0 * quantiles,
        np.maximum(primary_mev - transfer_mev2 / (2 * 16 * physics.PROTON_MEV), 0),
        np.maximum(1 - transfer_mev2 / (2 * momentum_mev2), 0.1),
    )
    kinds = [(*knocked, np.sqrt(shares)), (*hydrogen, np.sqrt(shares)), oxygen]
    return [np.concatenate(part, axis=1) for part in zip(*kinds, strict=True)]


@functools.cache
def _ring_shares() -> tuple[FloatArray, FloatArray]:
    """Radii, and the mixture of core and Gaussians that best gives, in fields of every size, the dose of that ring."""
    ring_mm, fields_mm = np.linspace(0, 300, 601), np.geomspace(3, 150, 60)[:, None]
    sigmas_mm = np.hypot([0, *HALO_SIGMAS_MM], CORE_SIGMA_MM)
    within = 1 - np.exp(-0.5 * (fields_mm / sigmas_mm) ** 2)
    ring_within = 0.5 + 0.5 * np.tanh((fields_mm - np.hypot(ring_mm, CORE_SIGMA_MM)) / CORE_SIGMA_MM)
    # The core takes what is left, so that energy is conserved.
    halo = np.linalg.lstsq(within[:, 1:] - within[:, :1], ring_within - within[:, :1], rcond=None)[0]
    halo -= halo[:, :1] * np.exp(-0.5 * (ring_mm / CORE_SIGMA_MM) ** 2)
    return ring_mm, np.vstack([1 - halo.sum(axis=0), halo])
