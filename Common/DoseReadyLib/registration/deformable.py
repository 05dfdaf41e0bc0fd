"""Deformable registration by mutual information, with rigid parts and without folding."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.placed_spline import PlacedSpline
from DoseReadyLib.registration.samples import ImagePair, Level
from DoseReadyLib.registration.spline import SplineGrid
from DoseReadyLib.registration.spline_fit import fitted
from DoseReadyLib.threads import in_threads

LEVELS = ((5.3, 80), (3.7, 80), (2.3, 60))
"""The step between samples in mm, and the most evaluations. The control points double from each to the next."""
MAX_SAMPLES = 600_000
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
    least_step_mm = np.cbrt(pair.extent_mm.prod() / MAX_SAMPLES)
    levels = list(in_threads(partial(Level.of, pair), [max(step_mm, least_step_mm) for step_mm, _ in LEVELS]))
    cells = np.maximum(np.rint(pair.extent_mm / (control_spacing_mm * 2 ** (len(LEVELS) - 1))), 1)
    grid = SplineGrid(pair.extent_mm, tuple(int(count) for count in cells))
    undeformed = PlacedSpline(pair, motion, grid, np.zeros((3, *grid.shape), np.float32))
    for stiffness in STIFFNESSES:
        field = undeformed
        for number, (_, evaluations) in enumerate(progress.each(LEVELS)):
            if number:
                field = PlacedSpline(pair, motion, *field.grid.doubled(field.coefficients))
            field = fitted(field, levels[number], rigid, stiffness, evaluations)
        if (least := field.least_jacobian()) > 0:
            return Deformation(field.transform(), least, field.mean_strain(rigid))
    return Deformation(undeformed.transform(), 1.0, 0.0)
