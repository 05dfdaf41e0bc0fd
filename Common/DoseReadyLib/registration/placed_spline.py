"""A spline field with the rigid motion that follows it: where it takes points, and how physical it is."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.registration.sampled_spline import SampledSpline
from DoseReadyLib.registration.samples import Axes, ImagePair, apply
from DoseReadyLib.registration.sampling import sample
from DoseReadyLib.registration.spline import SplineGrid
from DoseReadyLib.separable import along_axes
from DoseReadyLib.threads import in_threads

SLAB_SLICES = 4
STRAIN_POINTS = 5000


@dataclass(frozen=True)
class PlacedSpline:
    pair: ImagePair
    motion: FloatArray
    grid: SplineGrid
    coefficients: FloatArray

    def moved_controls(self, then: FloatArray) -> FloatArray:
        """The coefficients of the spline that gives where each point is taken, with the 4 × 4 `then` applied last."""
        displaced_mm = self.grid.control_points_mm() + self.coefficients.reshape(3, -1)
        return apply(then @ self.motion, displaced_mm).reshape(self.coefficients.shape)

    def pulled(self, moving_mask: BoolArray, axes: Axes) -> FloatArray:
        """[z, y, x]: the share of each lattice point that lands in the mask."""
        indices = along_axes(self.grid.bases(axes), self.moved_controls(self.pair.local_to_index(self.pair.moving)))
        return sample(moving_mask.view(np.uint8), indices.reshape(3, -1)).reshape(indices.shape[1:])

    def least_jacobian(self) -> float:
        """At any voxel of the fixed image."""
        voxels = self._voxels()
        slopes = [self.grid.bases(voxels, orders) for orders in np.eye(3, dtype=int)]
        controls = self.grid.control_points_mm().reshape(self.coefficients.shape) + self.coefficients

        def in_slab(slab: slice) -> float:
            a, b, c = (along_axes([along_z[slab], *in_plane], controls) for along_z, *in_plane in slopes)
            return float(np.min(sum(a[n] * (b[n - 2] * c[n - 1] - b[n - 1] * c[n - 2]) for n in range(3))))

        return min(in_threads(in_slab, _slabs(voxels)))

    def mean_strain(self, moving_mask: BoolArray) -> float:
        """Of the largest relative change in length, over what lands in the mask."""
        along_z, *in_plane = self._voxels()
        axes = (along_z, *(axis[::3] for axis in in_plane))
        chosen = self.pulled(moving_mask, axes) >= 0.5
        if not chosen.any():
            return 0.0
        slopes = [SampledSpline(self.grid.bases(axes, n), chosen)(self.coefficients) for n in np.eye(3, dtype=int)]
        jacobians = np.transpose(slopes)[:: -(-chosen.sum() // STRAIN_POINTS)] + np.eye(3)
        return float(np.abs(np.linalg.svd(jacobians, compute_uv=False) - 1).max(axis=1).mean())

    def transform(self) -> sitk.Transform:
        """From fixed to moving points, in patient coordinates."""
        voxels, to_patient = self._voxels(), self.pair.local_to_patient.copy()
        # Displacements do not depend on the origin, which single precision would feel.
        to_patient[:3, 3] = 0
        unmoved = apply(to_patient, self.grid.control_points_mm()).reshape(self.coefficients.shape)
        controls = np.moveaxis(self.moved_controls(to_patient) - unmoved, 0, -1)
        along_z, along_y, along_x = self.grid.bases(voxels)
        lines = (along_x @ controls).reshape(*controls.shape[:2], -1)
        displacement_mm = np.empty((*map(len, voxels), 3), np.float32)

        def fill(slab: slice) -> None:
            planes = np.tensordot(along_z[slab], lines, 1)
            np.matmul(along_y, planes, out=displacement_mm[slab].reshape(len(planes), len(along_y), -1))

        list(in_threads(fill, _slabs(voxels)))
        field = sitk.Cast(images.image_like(displacement_mm, self.pair.fixed), sitk.sitkVectorFloat64)
        return sitk.DisplacementFieldTransform(field)

    def _voxels(self) -> Axes:
        return self.pair.lattice(images.spacing_zyx_mm(self.pair.fixed))


def _slabs(axes: Axes) -> list[slice]:
    return [slice(first, first + SLAB_SLICES) for first in range(0, len(axes[0]), SLAB_SLICES)]
