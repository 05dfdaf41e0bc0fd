"""Deformable registration by mutual information, with rigid parts and without folding."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.optimize import minimize

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.penalties import Penalties
from DoseReadyLib.registration.samples import Axes, ImagePair, Level, apply, lattice_points
from DoseReadyLib.registration.spline import SampledSpline, SplineGrid, evaluate
from DoseReadyLib.threads import in_threads

LEVELS = ((5.3, 80), (3.7, 80), (2.3, 60))
"""The step between samples in mm, and the number of evaluations. The control points double from each to the next."""
MAX_SAMPLES = 600_000
PENALTY_STEP_MM = 5.0
SLAB_SLICES = 4
STIFFNESSES = (1.0, 10.0, 100.0)
"""Tried in turn until the field does not fold."""


@dataclass(frozen=True)
class Deformation:
    transform: sitk.Transform
    """From fixed to moving points, the rigid motion included."""
    min_jacobian: float
    """The least ratio of volumes at any voxel; zero or less is a fold."""
    rigid_strain: float
    """The mean of the largest relative change in length, over the rigid parts."""


def register_deformably(
    pair: ImagePair, motion: FloatArray, rigid: BoolArray, control_spacing_mm: float
) -> Deformation:
    """Refines the rigid `motion`. `rigid` marks the voxels of the moving image that must keep their shape."""
    to_index = pair.local_to_index(pair.moving) @ motion
    least_step_mm = np.cbrt(pair.extent_mm.prod() / MAX_SAMPLES)
    levels = list(in_threads(partial(Level.of, pair), [max(step_mm, least_step_mm) for step_mm, _ in LEVELS]))
    for stiffness in STIFFNESSES:
        cells = np.maximum(np.rint(pair.extent_mm / (control_spacing_mm * 2 ** (len(LEVELS) - 1))), 1)
        grid = SplineGrid(pair.extent_mm, tuple(int(count) for count in cells))
        coefficients: FloatArray = np.zeros((3, *grid.shape), np.float32)
        for number, (_, evaluations) in enumerate(progress.each(LEVELS)):
            if number:
                grid, coefficients = grid.doubled(coefficients)
            field = _Field(grid, coefficients.astype(np.float32), to_index)
            axes = pair.lattice(np.minimum(PENALTY_STEP_MM, pair.extent_mm / grid.cells / 2))
            coefficients = _optimise(
                field, levels[number], Penalties(grid, axes, field.pulled(rigid, axes), stiffness), evaluations
            )
        deformation = _deformation(pair, motion, _Field(grid, coefficients, to_index), rigid)
        if deformation.min_jacobian > 0:
            return deformation
    return _deformation(pair, motion, _Field(grid, np.zeros_like(coefficients), to_index), rigid)


@dataclass(frozen=True)
class _Field:
    grid: SplineGrid
    coefficients: FloatArray
    to_index: FloatArray

    def displaced_mm(self, axes: Axes) -> FloatArray:
        return lattice_points(axes) + evaluate(self.grid.bases(axes), self.coefficients).reshape(3, -1)

    def pulled(self, moving_mask: BoolArray, axes: Axes) -> FloatArray:
        indices = apply(self.to_index, self.displaced_mm(axes))
        return ndimage.map_coordinates(moving_mask, indices, np.float32, order=1, mode="nearest")

    def jacobians(self, axes: Axes) -> FloatArray:
        slopes = [evaluate(self.grid.bases(axes, orders), self.coefficients) for orders in np.eye(3, dtype=int)]
        return np.reshape(slopes, (3, 3, -1)) + np.eye(3, dtype=np.float32)[..., None]


def _optimise(start: _Field, level: Level, penalties: Penalties, evaluations: int) -> FloatArray:
    shared = level.shared(apply(start.to_index, start.displaced_mm(level.axes)))
    metric, chosen = level.metric(shared), np.flatnonzero(shared)
    spline = SampledSpline(start.grid.bases(level.axes), chosen)
    unmoved = apply(start.to_index, level.points_mm.take(chosen, axis=1))
    mm_to_index = start.to_index[:3, :3].astype(np.float32)
    # A control point's share of the mean is tiny; this gives the first step a useful length.
    scale = float(np.prod(start.grid.shape))

    def cost(flat: FloatArray) -> tuple[float, FloatArray]:
        coefficients = flat.astype(np.float32).reshape(start.coefficients.shape)
        penalised = second_core.submit(penalties, coefficients)
        mismatch, by_index = metric(spline.added_to(unmoved, np.tensordot(mm_to_index, coefficients, 1)))
        by_mismatch = np.tensordot(mm_to_index.T, spline.adjoint(by_index), 1)
        penalty, by_penalty = penalised.result()
        return scale * (mismatch + penalty), scale * (by_mismatch + by_penalty).ravel().astype(float)

    first, options = start.coefficients.ravel().astype(float), {"maxfun": evaluations, "ftol": 1e-7, "maxcor": 8}
    with ThreadPoolExecutor(1) as second_core:
        found = minimize(cost, first, jac=True, method="L-BFGS-B", options=options)
    return found.x.astype(np.float32).reshape(start.coefficients.shape)


def _deformation(pair: ImagePair, motion: FloatArray, field: _Field, rigid: BoolArray) -> Deformation:
    all_z, *in_plane = pair.lattice(images.spacing_zyx_mm(pair.fixed))
    displacement_mm = np.empty((len(all_z), *map(len, in_plane), 3))

    def fill_slab(first: int) -> tuple[float, FloatArray]:
        axes = (all_z[first : first + SLAB_SLICES], *in_plane)
        moved_mm = apply(pair.local_to_patient @ motion, field.displaced_mm(axes))
        slab = displacement_mm[first : first + SLAB_SLICES]
        slab[...] = (moved_mm - apply(pair.local_to_patient, lattice_points(axes))).T.reshape(slab.shape)
        jacobians = field.jacobians(axes)
        volumes = (jacobians[0] * np.cross(jacobians[1], jacobians[2], axis=0)).sum(axis=0)
        sparse = (axes[0], *(axis[::3] for axis in in_plane))
        in_rigid_parts = field.jacobians(sparse)[..., field.pulled(rigid, sparse) >= 0.5].T
        return float(volumes.min()), np.abs(np.linalg.svd(in_rigid_parts, compute_uv=False) - 1).max(axis=1)

    least_volumes, strains = zip(*in_threads(fill_slab, range(0, len(all_z), SLAB_SLICES)), strict=True)
    strain = np.concatenate(strains)
    transform = sitk.DisplacementFieldTransform(images.image_like(displacement_mm, pair.fixed))
    return Deformation(transform, min(least_volumes), float(strain.mean()) if strain.size else 0.0)
