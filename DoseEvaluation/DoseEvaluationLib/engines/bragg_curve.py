"""One energy's depth dose and lateral spread in water, behind a range shifter if there is one."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.engines import nuclear_halo
from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.proton_source import Source
from DoseEvaluationLib.ion_plan import RangeShifter
from DoseReadyLib.arrays import FloatArray

STEP_MM = 0.1
TAIL_SIGMAS = 4.5


@dataclass(frozen=True, eq=False)
class BraggCurve:
    """Arrays run from the skin in steps of `STEP_MM` of water. Doses are per proton and integrated over the plane."""

    core_mev_per_mm: FloatArray
    halo_mev_per_mm: FloatArray
    """[depth, Gaussian], for the widths `nuclear_halo.HALO_SIGMAS_MM`."""
    scatter_mm2: FloatArray
    """The lateral variance that the water beyond the skin causes."""
    shifter_moments: tuple[float, float, float]
    """(a, b, c): at a distance s from the range shifter, it adds a lateral variance of a + b s + c s²."""

    @property
    def depths_mm(self) -> FloatArray:
        return np.arange(len(self.core_mev_per_mm)) * STEP_MM

    @functools.cached_property
    def total_mev_per_mm(self) -> FloatArray:
        return self.core_mev_per_mm + self.halo_mev_per_mm.sum(axis=1)

    @property
    def peak_mm(self) -> float:
        return float(np.argmax(self.total_mev_per_mm)) * STEP_MM

    def shifter_variance_mm2(self, distance_mm: FloatArray | float) -> FloatArray:
        return np.polyval(self.shifter_moments[::-1], np.maximum(distance_mm, 0))


@functools.lru_cache(maxsize=512)
def bragg_curve(source: Source, shifter: RangeShifter | None = None, air_gap_mm: float = 0.0) -> BraggCurve:
    range_mm, spread_mm = source.range_mm, source.range_spread_mm
    shifter_mm = shifter.water_thickness_mm if shifter else 0.0
    tail = math.ceil(TAIL_SIGMAS * spread_mm / STEP_MM)
    count = max(math.ceil((range_mm - shifter_mm) / STEP_MM) + tail, 2)
    # Depths from the shifter's entrance, with room on both sides for the spread of ranges.
    depths_mm = shifter_mm + np.arange(-tail, count + tail) * STEP_MM
    spread = np.exp(-0.5 * (np.arange(-tail, tail + 1) * STEP_MM / spread_mm) ** 2)
    core, *halo = (
        np.convolve(dose, spread / spread.sum(), "valid")
        for dose in _unstraggled(range_mm, depths_mm, shifter_mm, air_gap_mm)
    )
    scatter_mm2 = _fermi_eyges(source.mean_mev, depths_mm[tail:-tail])[2]
    scatter_mm2 = np.minimum(scatter_mm2, np.interp(range_mm, depths_mm[tail:-tail], scatter_mm2))
    moments = _shifter_moments(source.mean_mev, shifter) if shifter else (0.0, 0.0, 0.0)
    return BraggCurve(core, np.column_stack(halo), scatter_mm2, moments)


def _unstraggled(range_mm: float, depths_mm: FloatArray, shifter_mm: float, air_gap_mm: float) -> list[FloatArray]:
    """The core's dose and each halo Gaussian's, of protons that all have the same range."""
    along_mm = np.linspace(0, range_mm, 1000)
    removed = physics.running_integral(nuclear_halo.removal_per_mm(physics.energy_mev(range_mm - along_mm)), along_mm)
    # A difference of energies stays finite at the end of the range, where the stopping power does not.
    residual_mm = range_mm - depths_mm
    slowing = (physics.energy_mev(residual_mm + STEP_MM / 2) - physics.energy_mev(residual_mm - STEP_MM / 2)) / STEP_MM
    primaries = np.exp(-np.interp(depths_mm, along_mm, removed)) * slowing

    step_mm = nuclear_halo.STEP_MM
    left_mm = (np.arange(math.ceil(range_mm / step_mm)) + 0.5) * step_mm
    passing = np.exp(-np.interp(range_mm - left_mm, along_mm, removed))
    in_matter, in_patient = (np.clip((mm - left_mm) / step_mm + 0.5, 0, 1) for mm in (range_mm, range_mm - shifter_mm))
    secondaries = nuclear_halo.secondary_dose(passing * in_patient)
    if shifter_mm:
        secondaries += nuclear_halo.secondary_dose(passing * (in_matter - in_patient), air_gap_mm)
    core, *halo = (np.interp(residual_mm, left_mm, dose) * (residual_mm > 0) for dose in secondaries.T)
    return [primaries + core, *halo]


def _shifter_moments(energy_mev: float, shifter: RangeShifter) -> tuple[float, float, float]:
    angle, cross, lateral = _fermi_eyges(energy_mev, np.linspace(0, shifter.water_thickness_mm, 100))
    strength, lever = shifter.material.relative_scattering, 1 / shifter.material.stopping_power
    return strength * lateral[-1] * lever**2, strength * 2 * cross[-1] * lever, strength * angle[-1]


def _fermi_eyges(energy_mev: float, depths_mm: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The variance of angle, the covariance, and the variance of position, gathered from the first depth on."""
    energies_mev = physics.energy_mev(physics.range_mm(energy_mev) - depths_mm)
    angle = physics.running_integral(physics.scattering_power_per_mm(energies_mev, energy_mev), depths_mm)
    cross = physics.running_integral(angle, depths_mm)
    return angle, cross, 2 * physics.running_integral(cross, depths_mm)


def distal_range_mm(depths_mm: FloatArray, dose: FloatArray, level: float = 0.8) -> FloatArray:
    """The last depth at which a dose, or each column of doses, falls to `level` of its peak. NaN if it never does."""
    threshold = level * dose.max(axis=0)
    last = len(dose) - 1 - np.argmax((dose >= threshold)[::-1], axis=0)
    following = np.minimum(last + 1, len(dose) - 1)
    above, below = (np.take_along_axis(dose, np.expand_dims(index, 0), 0)[0] for index in (last, following))
    fraction = (above - threshold) / np.where(following > last, above - below, np.nan)
    return depths_mm[last] + fraction * (depths_mm[following] - depths_mm[last])
