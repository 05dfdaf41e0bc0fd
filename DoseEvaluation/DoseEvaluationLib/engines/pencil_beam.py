"""The proton pencil-beam engine.

Every spot is split between the rays of a fine fan. Each ray deposits its layers' Bragg curves at its own water depth,
and that dose is then spread over its plane by the scattering that it has gathered. So a bone that shadows half a
spot pulls back half its peak, and the cost hardly depends on the number of spots.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from DoseEvaluationLib.engines.bragg_curve import BraggCurve, bragg_curve
from DoseEvaluationLib.engines.deposition import HALO, SCATTER, TABLE_STEP_MM, Transport, collect, deposit
from DoseEvaluationLib.engines.fan import Fan
from DoseEvaluationLib.engines.nuclear_halo import HALO_SIGMAS_MM
from DoseEvaluationLib.engines.proton_source import SpotComponent
from DoseEvaluationLib.ion_plan import RBE, IonBeam
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import run_on_cpu

GY_PER_MEV_PER_MM3 = 1.602177e-7
SKIN_WATER_MM = 0.5
SLAB_VOXELS = 400_000
WIDEST_SIGMA_MM = 40.0
CLASS_RATIO = 1.33
NEGLIGIBLE = 1e-5
"""Of a Gaussian's height. Cutting tails there also keeps slow subnormal numbers out of the products."""


class SpotFluence:
    """Protons per mm² on each ray of a fan, where the beam meets the skin. Layers are in order of falling energy."""

    def __init__(self, beam: IonBeam, fan: Fan, skin_depth_mm: float) -> None:
        self.layers = sorted(beam.layers, key=lambda layer: -layer.energy_mev)
        self.sources = [beam.machine.source(layer.energy_mev) for layer in self.layers]
        shifter = beam.range_shifter
        self.shifter_mm = shifter.water_thickness_mm if shifter else 0.0
        self.shifter_depth_mm = -shifter.distance_mm if shifter else 0.0
        air_gap_mm = max(skin_depth_mm - self.shifter_depth_mm, 0.0) if shifter else 0.0
        self.curves = [bragg_curve(source, shifter, air_gap_mm) for source in self.sources]
        self._skin_depth_mm, self._source_distances_mm = skin_depth_mm, fan.source_distances_mm
        self._profiles = []
        for index, (layer, source) in enumerate(zip(self.layers, self.sources, strict=True)):
            parts = []
            for component in (one for one in source.components if one.weight):
                sigma_x_mm, sigma_y_mm = np.sqrt(self._in_air_mm2(index, component, skin_depth_mm))
                along_y = _gaussians(layer.spots_mm[:, 1], fan.y_mm, sigma_y_mm) * np.float32(component.weight)
                parts.append((_gaussians(layer.spots_mm[:, 0], fan.x_mm, sigma_x_mm), along_y))
            self._profiles.append(parts)
        self._ends = np.cumsum([len(layer.weights) for layer in self.layers])[:-1]

    @property
    def planned_weights(self) -> FloatArray:
        return np.concatenate([layer.weights for layer in self.layers])

    def by_layer(self, weights: FloatArray) -> list[FloatArray]:
        return np.split(weights, self._ends)

    def of(self, weights: FloatArray) -> FloatArray:
        """[y, x, layer]"""
        layers = zip(self._profiles, self.by_layer(weights.astype(np.float32)), strict=True)
        return np.stack([sum((y.T * part) @ x for x, y in profiles) for profiles, part in layers], axis=-1)

    def transposed(self, fluence: FloatArray) -> FloatArray:
        layers = zip(self._profiles, np.ascontiguousarray(np.moveaxis(fluence, -1, 0)), strict=True)
        return np.concatenate(
            [sum(np.einsum("sx,sx->s", y @ part, x) for x, y in profiles) for profiles, part in layers]
        )

    def drift_mm2(self, depths_mm: FloatArray) -> FloatArray:
        """[depth, layer]: the variance that a spot would gain in air beyond the skin, as the mean of both axes."""
        at_mm = np.append(np.maximum(depths_mm, self._skin_depth_mm), self._skin_depth_mm)
        variances = np.column_stack(
            [self._in_air_mm2(at, one.components[0], at_mm).mean(axis=0) for at, one in enumerate(self.sources)]
        )
        return variances[:-1] - variances[-1]

    def _in_air_mm2(self, layer: int, component: SpotComponent, depth_mm: Any) -> FloatArray:
        """Along x and along y, scaled to the isocentre's plane as the rays are."""
        from_shifter = self.curves[layer].shifter_variance_mm2(depth_mm - self.shifter_depth_mm)
        axes = zip((component.x, component.y), self._source_distances_mm, strict=True)
        return np.array([(one.moments(depth_mm)[0] + from_shifter) / (1 + depth_mm / mm) ** 2 for one, mm in axes])


class PencilBeam:
    """One beam in one patient: the linear map from fluence to RBE-weighted dose to water, on some planes of a fan."""

    def __init__(self, spots: SpotFluence, fan: Fan, water_mm: FloatArray, planes: slice, device: str) -> None:
        self.fan = dataclasses.replace(fan, depths_mm=fan.depths_mm[planes])
        self._device = device
        # Variances are scaled to the isocentre's plane, where the rays' spacing is the same for every plane.
        shrink = (1 / self.fan.area_magnification).astype(np.float32)[:, None]
        water_mm = water_mm[: planes.stop].reshape(planes.stop, -1)
        # Six times the double integral of water depth is its cube in water, and more where low density adds leverage.
        lever = 6 * _integral(_integral(water_mm, fan.step_mm), fan.step_mm)[planes]
        lever *= shrink
        drift, tables = spots.drift_mm2(self.fan.depths_mm).astype(np.float32), _tables(spots.curves)
        widest_mm2 = drift.max() + _most_scatter_mm2(tables, water_mm[planes], lever)
        sigmas_mm = _class_sigmas_mm(fan.spacing_mm, min(math.sqrt(max(widest_mm2, 0)), WIDEST_SIGMA_MM))
        self._transport = Transport(water_mm[planes], lever, drift, tables, (sigmas_mm**2).astype(np.float32))
        self._blurs = [
            [_blur(along, sigma_mm, fan.spacing_mm) for along in (fan.x_mm, fan.y_mm)]
            for sigma_mm in (*sigmas_mm[1:], *HALO_SIGMAS_MM)
        ]
        self._scale = (RBE * GY_PER_MEV_PER_MM3 * shrink[:, :, None] * fan.obliquity).astype(np.float32)

    def dose_gy(self, fluence: FloatArray) -> FloatArray:
        dose = np.empty(self.fan.shape, np.float32)
        by_ray = fluence.reshape(-1, fluence.shape[-1])
        for slab, transport in self._slabs():
            classes = np.zeros((len(self._blurs) + 1, *dose[slab].shape), np.float32)
            deposit(transport, by_ray, classes.reshape(*classes.shape[:2], -1), self._device)
            run_on_cpu(self._blur_classes, len(self._blurs), classes[1:])
            classes.sum(axis=0, out=dose[slab])
        return dose * self._scale

    def transposed(self, dose: FloatArray) -> FloatArray:
        scaled = np.multiply(dose, self._scale, dtype=np.float32)
        fluence = np.zeros((scaled[0].size, self._transport.tables.shape[1]), np.float32)
        for slab, transport in self._slabs():
            classes = np.repeat(scaled[None, slab], len(self._blurs) + 1, axis=0)
            run_on_cpu(self._blur_classes, len(self._blurs), classes[1:])
            collect(transport, fluence, classes.reshape(*classes.shape[:2], -1), self._device)
        return fluence.reshape(*self.fan.shape[1:], -1)

    def _blur_classes(self, first: int, last: int, classes: FloatArray) -> None:
        for (along_x, along_y), planes in zip(self._blurs[first:last], classes[first:last], strict=True):
            if planes.any():
                np.matmul(along_y, (planes.reshape(-1, len(along_x)) @ along_x).reshape(planes.shape), out=planes)

    def _slabs(self) -> Iterator[tuple[slice, Transport]]:
        planes, height, width = self.fan.shape
        thickness = max(SLAB_VOXELS // (height * width), 1)
        for first in range(0, planes, thickness):
            slab = slice(first, first + thickness)
            water_mm, lever, drift_variance, *shared = self._transport
            yield slab, Transport(water_mm[slab], lever[slab], drift_variance[slab], *shared)


def skin_depth_mm(fan: Fan, water_mm: FloatArray, beam: IonBeam) -> float:
    """The median depth at which the spots' axes meet matter; the isocentre's, if none does."""
    planes = (water_mm < SKIN_WATER_MM).sum(axis=0)[fan.nearest_rays(beam.spots_mm)]
    planes = planes[planes < len(water_mm)]
    return float(np.median(fan.depths_mm[planes])) if planes.size else 0.0


def _gaussians(centres_mm: FloatArray, at_mm: FloatArray, sigma_mm: float) -> FloatArray:
    heights = np.exp(-0.5 * np.minimum(((at_mm - centres_mm[:, None]) / sigma_mm) ** 2, 50), dtype=np.float32)
    return np.where(heights < NEGLIGIBLE, 0, heights / np.float32(sigma_mm * math.sqrt(2 * math.pi)))


def _most_scatter_mm2(tables: FloatArray, water_mm: FloatArray, lever: FloatArray) -> float:
    rows = np.minimum(water_mm * np.float32(1 / TABLE_STEP_MM), len(tables) - 1).astype(np.int32)
    return float((tables[:, :, SCATTER].max(axis=1)[rows] * lever).max())


def _class_sigmas_mm(spacing_mm: float, widest_mm: float) -> FloatArray:
    """Zero, then from the narrowest Gaussian that the rays can sample without losing its variance."""
    narrowest_mm = 0.7 * spacing_mm
    count = math.ceil(math.log(max(widest_mm / narrowest_mm, 1), CLASS_RATIO)) + 1
    return np.array([0, *(narrowest_mm * CLASS_RATIO ** np.arange(count))])


def _blur(at_mm: FloatArray, sigma_mm: float, spacing_mm: float) -> FloatArray:
    return _gaussians(at_mm, at_mm, sigma_mm) * np.float32(spacing_mm)


def _integral(values: FloatArray, step_mm: float) -> FloatArray:
    return (np.cumsum(values, axis=0) - values / 2) * step_mm


def _tables(curves: list[BraggCurve]) -> FloatArray:
    depths_mm = np.arange(0, curves[0].depths_mm[-1] + 2 * TABLE_STEP_MM, TABLE_STEP_MM)
    tables = np.empty((len(depths_mm), len(curves), HALO + len(HALO_SIGMAS_MM)), np.float32)
    for layer, curve in enumerate(curves):
        per_lever = curve.scatter_mm2 / np.maximum(curve.depths_mm, 1) ** 3
        for column, values in enumerate((curve.core_mev_per_mm, per_lever, *curve.halo_mev_per_mm.T)):
            tables[:, layer, column] = np.interp(depths_mm, curve.depths_mm, values, right=0)
    return tables
