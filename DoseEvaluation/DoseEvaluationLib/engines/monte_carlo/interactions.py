"""What happens to a proton at the hinge of a step. All lengths are of water, and all numbers single precision.

A step's multiple scattering and its chance of meeting a nucleus are gathered at one random point along it (the random
hinge of Fernández-Varea et al. 1993). Of the protons that leave a nucleus, one is followed and stands for them all.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.monte_carlo import nuclear_data, tables
from DoseEvaluationLib.engines.monte_carlo.random_numbers import mixed, normal, uniform

real = np.float32
ZERO, HALF, ONE, TWO, TINY = real(0), real(0.5), real(1), real(2), real(1e-12)
LONGEST_STEP_MM, STEP_SHARE, LAST_STEP_MM = real(15), real(0.4), real(tables.LAST_STEP_MM)
_ROWS_PER_ROOT_MM, _ROWS_PER_MEV = real(tables.ROWS_PER_ROOT_MM), real(tables.ROWS_PER_MEV)
_SLOWEST_MEV, _BINDING_MEV = real(nuclear_data.SLOWEST_SECONDARY_MEV), real(nuclear_data.BINDING_MEV)
_SLOPE_MEV, _SLOPE_GROWTH = real(nuclear_data.SLOPE_MEV), real(nuclear_data.SLOPE_GROWTH)
_ELASTIC_COSINE = real(math.cos(math.radians(nuclear_data.SMALLEST_ELASTIC_DEG)))
_PAIR_MEV = real(2 * physics.PROTON_MEV)
SCATTERING, NUCLEI, HYDROGEN = range(3)
"""A material's columns, each relative to water that slows protons as much."""


@register_jitable
def next_step(top_mm: Any, bits: Any) -> tuple[Any, Any]:
    """The length of the step that starts at a residual range, and the residual range at its hinge."""
    if top_mm < LAST_STEP_MM:
        return top_mm, ZERO
    step_mm = STEP_SHARE * top_mm
    step_mm = step_mm if step_mm < LONGEST_STEP_MM else LONGEST_STEP_MM
    return step_mm, top_mm - step_mm * uniform(bits, 0, 10)


@register_jitable
def row_of(range_mm: Any) -> Any:
    return np.uint32(math.sqrt(range_mm) * _ROWS_PER_ROOT_MM)


@register_jitable
def at_hinge(proton: Any, step_mm: Any, bits: Any, materials: Any, material: Any, water: Any) -> Any:
    """A proton is its direction, residual range, that at the top of its step and at its birth, and its weight."""
    u, v, w, range_mm, top_mm, birth_mm, weight = proton
    _, nuclear, scattering, ranges_mm, quantiles = water
    # A Gaussian vector, less its part along the path, is a Gaussian in the plane across it.
    a, b, c = normal(quantiles, bits, 10), normal(quantiles, bits, 22), normal(quantiles, bits, 34)
    along = a * u + b * v + c * w
    a, b, c = a - along * u, b - along * v, c - along * w
    row, top_mm = row_of(range_mm), top_mm - step_mm
    inelastic = nuclear[row, tables.INELASTIC] * materials[material, NUCLEI]
    on_nuclei = inelastic + nuclear[row, tables.ELASTIC] * materials[material, NUCLEI]
    rate = on_nuclei + nuclear[row, tables.HYDROGEN] * materials[material, HYDROGEN]
    draw = uniform(bits, 46, 18)
    chance_mm = step_mm * (ONE - HALF * rate * step_mm)
    if draw >= rate * chance_mm:
        left = np.uint32(range_mm / birth_mm * real(tables.SHARE_COLUMNS))
        forward = ONE
        across = math.sqrt(scattering[row_of(birth_mm), left] * materials[material, SCATTERING] * step_mm)
    else:
        more, mev = mixed(bits), nuclear[row, tables.ENERGY]
        first, second = uniform(more, 0, 20), uniform(more, 20, 20)
        if inelastic * chance_mm <= draw < on_nuclei * chance_mm:
            forward = _ELASTIC_COSINE + nuclear[row, tables.ELASTIC_SPREAD] * math.log(first)
        else:
            if draw < inelastic * chance_mm:
                mev, forward = _from_nucleus(mev, first, second)
                weight *= nuclear[row, tables.SECONDARIES]
            else:
                mev, forward = _from_hydrogen(mev, first)
                weight *= TWO
            range_mm = top_mm = birth_mm = ranges_mm[np.uint32(mev * _ROWS_PER_MEV)]
        across = math.sqrt(abs(ONE - forward * forward) / (a * a + b * b + c * c + TINY))
    u, v, w = forward * u + across * a, forward * v + across * b, forward * w + across * c
    scale = ONE / math.sqrt(u * u + v * v + w * w + TINY)
    return u * scale, v * scale, w * scale, range_mm, top_mm, birth_mm, weight


@register_jitable
def _from_nucleus(primary_mev: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """A secondary proton's energy and the cosine of its angle."""
    fastest_mev = primary_mev - _BINDING_MEV
    mev = _SLOWEST_MEV * math.exp(first * math.log((fastest_mev if fastest_mev > ONE else ONE) / _SLOWEST_MEV))
    slope = mev / (_SLOPE_MEV + _SLOPE_GROWTH * primary_mev)
    return mev, ONE + math.log(ONE - second * (ONE - math.exp(-TWO * slope))) / slope


@register_jitable
def _from_hydrogen(primary_mev: Any, share: Any) -> tuple[Any, Any]:
    """The collision is isotropic about the centre of mass, so every share of the energy is as likely."""
    mev = share * primary_mev
    return mev, math.sqrt(share * (primary_mev + _PAIR_MEV) / (mev + _PAIR_MEV))
