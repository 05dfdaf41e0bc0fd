"""Dose on lattices, in units of the primary kerma that one monitor unit gives in air at the isocentre.

The electrons that the field's photons free are carried on a fine lattice round the field. Scattered photons are carried
on a coarse one through the whole patient, where the faint leakage beyond the fine lattice leaves its dose on the spot.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

from DoseEvaluationLib.engines.photon.apertures import Moments
from DoseEvaluationLib.engines.photon.cones import add_transported
from DoseEvaluationLib.engines.photon.delivery import mean_geometry
from DoseEvaluationLib.engines.photon.head import Head
from DoseEvaluationLib.engines.photon.kernels import DEPTHS_MM, kernels_of
from DoseEvaluationLib.engines.photon.lattice import Lattice, lattice_through
from DoseEvaluationLib.engines.photon.scratch import scratch
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS, arrays_on, on_host, run_on_cuda

COARSENESS = 3
_FARTHEST_MM = 420.0
_FAINT = 0.01
_TAPER_MM = 12.0


class Body(Protocol):
    @property
    def corners_mm(self) -> FloatArray: ...

    def density(self, lattice: Lattice) -> FloatArray:
        """Each cell's attenuation coefficient relative to water's."""


@dataclass(frozen=True, eq=False)
class Exposure:
    """One lattice and what falls on it, as [y, x] maps."""

    head: Head
    lattice: Lattice
    is_fine: bool
    carried: FloatArray
    """The photon fluence whose energy the cones carry."""
    local: FloatArray
    """What leaves its dose along its own ray: the head's electrons if fine, else the leakage."""

    def dose(self, body: Body, device: str) -> FloatArray:
        """It stays on the device."""
        model, lattice, xp = self.head.model, self.lattice, arrays_on(device)
        kernels, scales = kernels_of(model), xp.asarray(lattice.magnifications, np.float32)[:, None, None]
        cells_mm = body.density(lattice)
        cells_mm *= scales * np.float32(lattice.spacing_mm)
        obliquity = np.sqrt(1 + (lattice.y_mm[:, None] ** 2 + lattice.x_mm**2) / lattice.source_mm**2)
        rays = np.array([self.carried, self.local, self.head.softness(lattice) * obliquity], np.float32)
        electrons = np.exp(-np.minimum(DEPTHS_MM / model.electron_range_mm, 30))
        curves = (kernels.kerma, electrons) if self.is_fine else (kernels.scerma, kernels.kerma)
        (released, turning), dose = scratch("released", (2, *cells_mm.shape), device), xp.empty_like(cells_mm)
        flat = [values.reshape(len(values), -1) for values in (released, dose, cells_mm, rays)]
        arguments = (*flat, np.array(curves, np.float32), xp.zeros(obliquity.size, np.float32))
        if device == "cuda":
            run_on_cuda(_release_on_cuda, obliquity.size, *arguments, outputs=flat[:2])
        else:
            _release_on_cpu(*arguments)
        if self.is_fine:
            turning[:] = 0
            add_transported(dose, released, cells_mm, kernels.straight, device)
            add_transported(turning, released, cells_mm, kernels.turning, device)
            add_transported(dose, turning, cells_mm, kernels.turned, device)
        else:
            add_transported(dose, released, cells_mm, kernels.scatter, device, lattice.first)
        dose /= scales**2
        return dose


def exposures_of(
    head: Head, sector: Moments, steps: list[Moments], body: Body, spacing_mm: float
) -> Iterator[Exposure]:
    """A fine exposure for each step that reaches the body, and then the sector's coarse one."""
    source_mm, everywhere = head.beam.source_axis_distance_mm, np.array([[-_FARTHEST_MM, _FARTHEST_MM]] * 2)
    geometry = mean_geometry(head.beam, sector)
    coarse = lattice_through(geometry, source_mm, COARSENESS * spacing_mm, everywhere, body.corners_mm)
    if coarse is None:
        return
    whole, leakage = np.zeros((2, *coarse.shape[1:]))
    for step in steps:
        fluence, opened = head.fluence(step, coarse)
        whole += fluence
        leakage += fluence
        if not opened.max() > 1e-9 * step.monitor_units.sum():
            continue
        rows, columns = np.nonzero(opened > _FAINT * opened.max())
        field_mm = np.array([coarse.y_mm[[rows.min(), rows.max()]], coarse.x_mm[[columns.min(), columns.max()]]])
        field_mm += np.array([-1, 1]) * kernels_of(head.model).electron_reach_mm
        leakage -= fluence * _window(coarse, field_mm)
        fine = lattice_through(mean_geometry(head.beam, step), source_mm, spacing_mm, field_mm, body.corners_mm)
        if fine and (fine := _trimmed(fine, field_mm, body)):
            fluence, window = head.fluence(step, fine)[0], _window(fine, field_mm)
            yield Exposure(head, fine, True, fluence * window, head.electrons(fluence, spacing_mm) * window)
    yield Exposure(head, coarse, False, whole, leakage)


def _window(lattice: Lattice, field_mm: FloatArray) -> FloatArray:
    """1 well inside the field, falling to 0 just within its edge."""
    y, x = (
        np.clip((np.minimum(places_mm - low, high - places_mm) - 2) / _TAPER_MM, 0, 1)
        for places_mm, (low, high) in zip((lattice.y_mm, lattice.x_mm), field_mm, strict=True)
    )
    return np.outer(y, x)


def _trimmed(lattice: Lattice, field_mm: FloatArray, body: Body) -> Lattice | None:
    """Without the planes of air before and behind the body."""
    probe = lattice_through(
        lattice.geometry, lattice.source_mm, COARSENESS * lattice.spacing_mm, field_mm, body.corners_mm
    )
    if probe is None or not len(planes := np.flatnonzero(on_host(body.density(probe).any(axis=(1, 2))))):
        return None
    first, last = (int(plane + probe.first[0]) * COARSENESS for plane in planes[[0, -1]])
    return lattice.with_planes(first - COARSENESS - 1, last + COARSENESS + 1)


@register_jitable
def _release(
    plane: int, ray: int, released: Any, dose: Any, cells_mm: Any, rays: Any, curves: Any, depths: Any
) -> None:
    """`depths` holds each ray's water-equivalent depth so far; the curves have one value a millimetre."""
    crossed_mm = cells_mm[plane, ray] * rays[2, ray]
    depth_mm = depths[ray] + crossed_mm * np.float32(0.5)
    depths[ray] += crossed_mm
    deepest_mm = np.float32(curves.shape[1] - 2)
    depth_mm = depth_mm if depth_mm < deepest_mm else deepest_mm
    row = np.uint32(depth_mm)
    part, below = depth_mm - np.float32(row), row + np.uint32(1)
    released[plane, ray] = rays[0, ray] * (curves[0, row] + part * (curves[0, below] - curves[0, row]))
    dose[plane, ray] = rays[1, ray] * (curves[1, row] + part * (curves[1, below] - curves[1, row]))


@numba.njit(**CPU_OPTIONS)
def _release_on_cpu(released: Any, dose: Any, cells_mm: Any, rays: Any, curves: Any, depths: Any) -> None:
    for plane in range(len(dose)):
        for ray in range(len(depths)):
            _release(plane, ray, released, dose, cells_mm, rays, curves, depths)


@cuda.jit(**CUDA_OPTIONS)
def _release_on_cuda(released: Any, dose: Any, cells_mm: Any, rays: Any, curves: Any, depths: Any) -> None:
    ray = cuda.grid(1)
    if ray < len(depths):
        for plane in range(len(dose)):
            _release(plane, ray, released, dose, cells_mm, rays, curves, depths)
