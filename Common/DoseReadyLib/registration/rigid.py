"""Rigid registration by mutual information."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.registration.mutual_information import MutualInformation
from DoseReadyLib.registration.samples import (
    ImagePair,
    Level,
    NoSharedRegionError,
    apply,
    lattice_points,
    require_samples,
)
from DoseReadyLib.threads import in_threads

STEPS_MM = (7.3, 3.7)
"""Not multiples of a common voxel size: samples that sit on both grids would bias the metric to whole-voxel shifts."""
LEVER_MM = 80.0
"""Rotations are optimised as the distance that they move a point this far out, so that all parameters weigh alike."""
NUDGES_MM = 1e-3 * np.array([np.eye(6), -np.eye(6)])


def register_rigidly(pair: ImagePair, start_shifts_mm: Sequence[FloatArray]) -> FloatArray:
    """The 4 × 4 local motion from fixed to moving points; the best of those found from each (x, y, z) shift."""
    coarse, fine = in_threads(partial(Level.of, pair), STEPS_MM)
    to_local = pair.local_to_patient[:3, :3].T

    def search(shift_mm: FloatArray) -> tuple[float, FloatArray] | None:
        try:
            return _optimise(coarse, np.r_[0, 0, 0, to_local @ shift_mm])
        except NoSharedRegionError:
            return None

    searched = zip(progress.each(start_shifts_mm), in_threads(search, start_shifts_mm), strict=True)
    candidates = [found for _, found in searched if found]
    if not candidates:
        raise NoSharedRegionError
    _, best = max(candidates, key=lambda candidate: candidate[0])
    return _matrix(_optimise(fine, best)[1])


def rigid_transform(pair: ImagePair, motion: FloatArray) -> sitk.Transform:
    """The motion in patient coordinates, as resampling takes it."""
    matrix = pair.local_to_patient @ motion @ np.linalg.inv(pair.local_to_patient)
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def _optimise(level: Level, start: FloatArray) -> tuple[float, FloatArray]:
    """A score that also rewards overlap, since any two slivers can be made to agree, and the parameters."""
    to_index, points = level.to_index, lattice_points(level.axes)
    chosen = level.in_region.ravel() & level.inside(apply(to_index @ _matrix(start), points))
    require_samples(chosen)
    metric, points = MutualInformation(level.fixed_values.ravel()[chosen], level.moving), points.compress(chosen, 1)

    def cost(parameters: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = metric(apply(to_index @ _matrix(parameters), points))
        by_matrix = to_index[:3, :3].T @ np.c_[gradient @ points.T, gradient.sum(axis=1)]
        ahead, behind = _matrix(parameters + NUDGES_MM)
        return value, (by_matrix * (ahead - behind)[:, :3]).sum(axis=(1, 2)) / (2 * NUDGES_MM.max())

    found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxfun": 60, "ftol": 1e-6, "gtol": 1e-6})
    still_shared = level.inside(apply(to_index @ _matrix(found.x), points))
    return -found.fun * np.sqrt(still_shared.sum()), found.x


def _matrix(parameters: FloatArray) -> FloatArray:
    """One for each row of six parameters."""
    matrix = np.tile(np.eye(4), (*parameters.shape[:-1], 1, 1))
    turns = Rotation.from_rotvec(parameters[..., :3].reshape(-1, 3) / LEVER_MM)
    matrix[..., :3, :3] = turns.as_matrix().reshape(matrix[..., :3, :3].shape)
    matrix[..., :3, 3] = parameters[..., 3:]
    return matrix
