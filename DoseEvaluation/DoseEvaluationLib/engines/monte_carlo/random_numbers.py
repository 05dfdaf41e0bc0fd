"""Counter-based random numbers: a draw depends on the seed, the history and its place in that history alone."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy.special import ndtri

from DoseReadyLib.arrays import FloatArray

NORMAL_BITS = 12
STRIDE = np.uint64(0x9E3779B97F4A7C15)
"""Between the counters of one stream."""
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def normal_quantiles() -> FloatArray:
    """Equally likely values of a standard normal variable."""
    values = ndtri((np.arange(2**NORMAL_BITS) + 0.5) / 2**NORMAL_BITS)
    return (values / values.std()).astype(np.float32)


def batch_keys(*numbers: int) -> Any:
    """Five independent words: one for the histories' streams, and four that shift the source's lattice."""
    return np.random.SeedSequence(numbers).generate_state(5, np.uint64)


@register_jitable
def mixed(counter: Any) -> Any:
    """64 random bits, by SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (counter ^ (counter >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@register_jitable
def field(bits: Any, first: int, count: int) -> Any:
    return (bits >> np.uint64(first)) & np.uint64((1 << count) - 1)


@register_jitable
def uniform(bits: Any, first: int, count: int) -> Any:
    """Between 0 and 1, from `count` of the bits."""
    return (np.float32(np.int32(field(bits, first, count))) + np.float32(0.5)) * np.float32(1 / (1 << count))


@register_jitable
def normal(quantiles: Any, bits: Any, first: int) -> Any:
    return quantiles[field(bits, first, NORMAL_BITS)]
