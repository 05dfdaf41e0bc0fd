"""A scanned beam for the optimiser. The pencil beam and its transpose stand in for a matrix of spot doses."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from DoseEvaluationLib.engines.fan import Fan, projected_mm
from DoseEvaluationLib.engines.pencil_beam import PencilBeam, SpotFluence, skin_depth_mm
from DoseEvaluationLib.ion_plan import IonBeam
from DoseEvaluationLib.optimisation.samples import Samples
from DoseEvaluationLib.scenarios import NOMINAL, Scenario
from DoseEvaluationLib.spot_placement import SpotLayout
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import transform_points

BEYOND_RANGE = 1.05


class ProtonField:
    """Weights are protons. A shift of the isocentre moves the spots over the same rays, so no ray is traced again."""

    def __init__(self, layout: SpotLayout, errors: Sequence[Scenario], samples: Samples, device: str) -> None:
        self._layout, beam, fan = layout, layout.beam, layout.fan
        self.size, self.scenarios = beam.spot_count, (NOMINAL, *errors)
        skin_mm = skin_depth_mm(fan, layout.water_mm, beam)

        @functools.cache
        def spots(shift_mm: tuple[float, ...]) -> SpotFluence:
            across_mm = fan.geometry.patient_to_beam()[:2, :3] @ shift_mm
            layers = tuple(dataclasses.replace(layer, spots_mm=layer.spots_mm + across_mm) for layer in beam.layers)
            return SpotFluence(dataclasses.replace(beam, layers=layers), fan, skin_mm)

        indices = _indices(fan, samples.points_mm)
        treated = indices[samples.treated]
        near = slice(int(treated[:, 0].min()), int(treated[:, 0].max()) + 2)

        @functools.cache
        def engine(scenario: Scenario) -> PencilBeam:
            return PencilBeam(spots(NOMINAL.shift_mm), fan, layout.water_mm_in(scenario), near, device)

        whole = self._crossed_planes(near)
        nominal = PencilBeam(spots(NOMINAL.shift_mm), fan, layout.water_mm, whole, device)
        at_treated = _interpolation(treated, near, fan)
        self._stages = [(spots(NOMINAL.shift_mm), nominal, _interpolation(indices, whole, fan))] + [
            (spots(error.shift_mm), engine(dataclasses.replace(error, shift_mm=NOMINAL.shift_mm)), at_treated)
            for error in errors
        ]

    def dose(self, weights: FloatArray, scenario: int) -> FloatArray:
        spots, engine, at_points = self._stages[scenario]
        return at_points @ engine.dose_gy(spots.of(weights)).ravel()

    def transposed(self, dose: FloatArray, scenario: int) -> FloatArray:
        spots, engine, at_points = self._stages[scenario]
        return spots.transposed(engine.transposed((at_points.T @ dose).reshape(engine.fan.shape))).astype(float)

    def roughness(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """Any pattern of spots can be scanned."""
        return 0.0, np.zeros_like(weights)

    def beam(self, weights: FloatArray) -> IonBeam:
        return self._layout.weighted(weights)

    def _crossed_planes(self, near: slice) -> slice:
        """From the skin to where the field's furthest protons stop."""
        beam, fan = self._layout.beam, self._layout.fan
        shifter_mm = beam.shifter_water_mm
        ranges_mm = [np.full(len(x.weights), beam.machine.source(x.energy_mev).range_mm) for x in beam.layers]
        water_mm = self._layout.water_mm[:, *fan.nearest_rays(beam.spots_mm)]
        is_under_way = water_mm[:-1] < BEYOND_RANGE * np.concatenate(ranges_mm) - shifter_mm
        crossed = np.flatnonzero(((np.diff(water_mm, axis=0) > 0) & is_under_way).any(axis=1))
        return slice(min(int(crossed[0]), near.start), max(int(crossed[-1]) + 2, near.stop))


def _indices(fan: Fan, points_mm: FloatArray) -> FloatArray:
    """[plane, y, x] of each point, with fractions."""
    x_mm, y_mm = projected_mm(fan.geometry, fan.source_distances_mm, points_mm).T
    depths_mm = transform_points(fan.geometry.patient_to_beam(), points_mm)[:, 2]
    from_first_mm = np.column_stack([depths_mm - fan.depths_mm[0], y_mm - fan.y_mm[0], x_mm - fan.x_mm[0]])
    return from_first_mm / (fan.step_mm, fan.spacing_mm, fan.spacing_mm)


def _interpolation(indices: FloatArray, planes: slice, fan: Fan) -> sparse.csr_array:
    """Trilinear, from some planes of the fan to points. Those outside get nothing."""
    shape, indices = (planes.stop - planes.start, *fan.shape[1:]), indices - (planes.start, 0, 0)
    rows = np.flatnonzero(((indices >= 0) & (indices < np.subtract(shape, 1))).all(axis=1))
    corners = indices[rows].astype(int) + np.array(list(itertools.product((0, 1), repeat=3)))[:, None]
    shares = np.prod(1 - np.abs(corners - indices[rows]), axis=-1).ravel()
    columns = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), shape)
    return sparse.csr_array((shares, (np.tile(rows, 8), columns)), (len(indices), np.prod(shape)))
