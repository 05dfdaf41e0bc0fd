"""Water's physics as tables over the residual range, which stands for a proton's energy throughout the engine."""

import functools
from typing import NamedTuple

import numpy as np

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.monte_carlo import nuclear_data as nuclear
from DoseEvaluationLib.engines.monte_carlo.random_numbers import normal_quantiles
from DoseReadyLib.arrays import FloatArray

LONGEST_RANGE_MM = 800.0
ROWS_PER_MM, ROWS_PER_ROOT_MM, ROWS_PER_MEV, SHARE_COLUMNS = 8, 24, 8, 128
LAST_STEP_MM = 2.5
"""Within this residual range a proton goes straight on, and meets no nucleus."""
INELASTIC, ELASTIC, HYDROGEN, ENERGY, SECONDARIES, ELASTIC_SPREAD = range(6)


class Tables(NamedTuple):
    to_deposit_mev: FloatArray
    """What a proton has left to give to water, with the short-ranged fragments that it is expected to release."""
    nuclear: FloatArray
    """[root of the residual range, one of the columns above]"""
    scattering_per_mm: FloatArray
    """[root of the initial range, share of it that is left]"""
    ranges_mm: FloatArray
    """By energy."""
    quantiles: FloatArray


@functools.cache
def water_tables() -> Tables:
    ranges_mm = np.arange(LONGEST_RANGE_MM * ROWS_PER_MM) / ROWS_PER_MM
    mev = physics.energy_mev(ranges_mm)
    mev[0] = 0
    fragments = physics.nonelastic_per_mm(mev) * nuclear.local_share(mev) * mev * (ranges_mm > LAST_STEP_MM)
    to_deposit_mev = mev + physics.running_integral(fragments, ranges_mm)

    ranges_mm = (np.arange(0.5, LONGEST_RANGE_MM**0.5 * ROWS_PER_ROOT_MM) / ROWS_PER_ROOT_MM) ** 2
    mev = np.maximum(physics.energy_mev(ranges_mm), 1)
    rates = [rate(mev) for rate in (physics.nonelastic_per_mm, nuclear.elastic_per_mm, physics.hydrogen_elastic_per_mm)]
    events = np.column_stack([*rates, mev, nuclear.secondary_count(mev), nuclear.elastic_spread(mev)])
    shares = np.minimum(np.arange(0.5, SHARE_COLUMNS + 1) / SHARE_COLUMNS, 1)
    scattering = [
        physics.scattering_power_per_mm(physics.energy_mev(range_mm * shares), initial_mev)
        for range_mm, initial_mev in zip(ranges_mm, mev, strict=True)
    ]
    by_energy_mm = physics.range_mm(np.arange(0.5, mev[-1] * ROWS_PER_MEV) / ROWS_PER_MEV)
    tables = to_deposit_mev, events, np.maximum(scattering, 0), by_energy_mm, normal_quantiles()
    return Tables(*(table.astype(np.float32) for table in tables))
