"""Fits a spline field at one level of detail, with the samples shared between threads."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.mutual_information import MutualInformation, mismatch
from DoseReadyLib.registration.penalties import Penalties
from DoseReadyLib.registration.placed_spline import PlacedSpline
from DoseReadyLib.registration.sampled_spline import SampledSpline
from DoseReadyLib.registration.samples import Axes, Level, require_samples
from DoseReadyLib.separable import along_axes, interpolating
from DoseReadyLib.threads import in_threads

PENALTY_STEP_MM = 5.0
PENALTY_POINTS_A_CELL = 3
SAMPLES_A_PART = 80_000
"""At most. The parts do not depend on the number of cores, so neither does the result."""
RIGID_HEAVINESS = 10.0
"""Control points in rigid parts take shorter steps, since their stiffness would hold all the others back."""
SETTLED_STEPS, SETTLED_NATS = 5, 1e-4
"""The fit ends once this many steps together gain less than this."""


def fitted(start: PlacedSpline, level: Level, rigid: BoolArray, stiffness: float, evaluations: int) -> PlacedSpline:
    """`rigid` marks the voxels of the moving image that must keep their shape."""
    parts, (axes, rigid_share) = _parts(start, level), _rigid_share(start, rigid)
    penalties = Penalties(start.grid, axes, rigid_share, stiffness)
    at_controls = along_axes([(basis / basis.sum(axis=0)).T for basis in start.grid.bases(axes)], rigid_share)
    unit_mm = (1 + RIGID_HEAVINESS * at_controls) ** -0.5
    unmoved = replace(start, coefficients=0 * start.coefficients).moved_controls(level.to_index)
    mm_to_index = (level.to_index @ start.motion)[:3, :3].astype(np.float32)
    # A control point's share of the mean is tiny; this gives the first step a useful length.
    scale = float(np.prod(start.grid.shape))
    reached_nats: list[float] = []

    def in_mm(flat: FloatArray) -> FloatArray:
        return flat.astype(np.float32).reshape(unmoved.shape) * unit_mm

    def cost(flat: FloatArray) -> tuple[float, FloatArray]:
        coefficients = in_mm(flat)
        controls = unmoved + np.tensordot(mm_to_index, coefficients, 1)
        jobs: list[Callable[[], Any]] = [partial(penalties, coefficients)]
        jobs += [partial(part.counts, controls) for part in parts]
        (penalty, by_penalty), *counts = in_threads(lambda job: job(), jobs)
        value, slopes = mismatch(np.sum(counts, axis=0))
        by_index = sum(in_threads(lambda part: part.gradient(slopes), parts))
        gradient = (np.tensordot(mm_to_index.T, by_index, 1) + by_penalty) * (scale * unit_mm)
        return scale * (value + penalty), gradient.ravel().astype(float)

    def stop_once_settled(intermediate_result: OptimizeResult) -> None:
        reached_nats.append(intermediate_result.fun / scale)
        if len(reached_nats) > SETTLED_STEPS and reached_nats[-1 - SETTLED_STEPS] - reached_nats[-1] < SETTLED_NATS:
            raise StopIteration

    first, options = (start.coefficients / unit_mm).ravel().astype(float), {"maxfun": evaluations, "maxcor": 5}
    found = minimize(cost, first, jac=True, method="L-BFGS-B", callback=stop_once_settled, options=options)
    return replace(start, coefficients=in_mm(found.x))


def _rigid_share(field: PlacedSpline, rigid: BoolArray) -> tuple[Axes, FloatArray]:
    """The penalties' lattice, and how much round each point is rigid. Wide cells need few points."""
    cell_mm = field.grid.extent_mm / field.grid.cells
    close_mm = np.minimum(PENALTY_STEP_MM, cell_mm / 2)
    step_mm = np.maximum(close_mm, cell_mm / PENALTY_POINTS_A_CELL)
    close, axes = field.pair.lattice(close_mm), field.pair.lattice(step_mm)
    means = [
        interpolating(len(old), (new - old[0]) / old_mm, new_mm / old_mm)
        for old, new, old_mm, new_mm in zip(close, axes, close_mm, step_mm, strict=True)
    ]
    return axes, along_axes(means, field.pulled(rigid, close))


@dataclass(frozen=True)
class _Part:
    """The samples in some planes of the lattice: one thread's work."""

    spline: SampledSpline
    metric: MutualInformation

    def counts(self, controls: FloatArray) -> FloatArray:
        return self.metric.counts(self.spline(controls))

    def gradient(self, slopes: FloatArray) -> FloatArray:
        return self.spline.adjoint(self.metric.gradient(slopes))


def _parts(field: PlacedSpline, level: Level) -> list[_Part]:
    """An even number of about equal ones."""
    along_z, *in_plane = bases = field.grid.bases(level.axes)
    chosen = level.in_region & level.inside(along_axes(bases, field.moved_controls(level.to_index)))
    require_samples(chosen)
    reached = np.cumsum(np.count_nonzero(chosen, axis=(1, 2)))
    count = 2 * -(-reached[-1] // (2 * SAMPLES_A_PART))
    borders = np.unique([0, *np.searchsorted(reached, reached[-1] * np.arange(1, count + 1) / count) + 1])
    return [
        _Part(
            SampledSpline([along_z[planes], *in_plane], chosen[planes]),
            MutualInformation(level.fixed_values[planes][chosen[planes]], level.moving),
        )
        for planes in itertools.starmap(slice, itertools.pairwise(borders))
    ]
