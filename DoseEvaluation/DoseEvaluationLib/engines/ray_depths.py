"""From a depth along a fan's rays to what they have crossed there, and back."""

from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.engines.fan import Fan
from DoseEvaluationLib.engines.pencil_beam import SKIN_WATER_MM
from DoseReadyLib.arrays import FloatArray, IntArray

SURFACE_MM = 2.0
"""A surface is found from this far inside it, beyond the blur of interpolation."""


@dataclass(frozen=True, eq=False)
class RayDepths:
    """Depths are distances beyond the isocentre, as the fan's planes have them."""

    fan: Fan
    crossed_mm: FloatArray
    """[plane, ray...]: the integral of a stopping power or of a mask."""

    @property
    def total_mm(self) -> FloatArray:
        return self.crossed_mm[-1]

    @property
    def entry_mm(self) -> FloatArray:
        inside_mm = np.minimum(SURFACE_MM, self.total_mm / 2)
        return self._within(inside_mm) - inside_mm

    @property
    def exit_mm(self) -> FloatArray:
        inside_mm = np.minimum(SURFACE_MM, self.total_mm / 2)
        return self._within(self.total_mm - inside_mm) + inside_mm

    def at(self, depth_mm: FloatArray) -> FloatArray:
        """What each ray has crossed at its depth."""
        position = np.clip((depth_mm - self.fan.depths_mm[0]) / self.fan.step_mm, 0, len(self.crossed_mm) - 1)
        before = np.minimum(position.astype(int), len(self.crossed_mm) - 2)
        near_mm, far_mm = self._round(before)
        return near_mm + (position - before) * (far_mm - near_mm)

    def reaching(self, wanted_mm: FloatArray) -> FloatArray:
        """The depth at which each ray has crossed this much. One that leaves all matter first goes on in water."""
        beyond_mm = self._within(self.total_mm - SKIN_WATER_MM) + SKIN_WATER_MM + wanted_mm - self.total_mm
        return np.where(self.total_mm >= wanted_mm, self._within(wanted_mm), beyond_mm)

    def _within(self, wanted_mm: FloatArray) -> FloatArray:
        before = np.clip((self.crossed_mm < wanted_mm).sum(axis=0) - 1, 0, len(self.crossed_mm) - 2)
        near_mm, far_mm = self._round(before)
        share = np.clip((wanted_mm - near_mm) / np.maximum(far_mm - near_mm, 1e-6), 0, 1)
        return self.fan.depths_mm[before] + self.fan.step_mm * share

    def _round(self, before: IntArray) -> list[FloatArray]:
        return [np.take_along_axis(self.crossed_mm, plane[None], 0)[0] for plane in (before, before + 1)]
