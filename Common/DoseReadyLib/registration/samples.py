"""The two images as an optimiser sees them at one level of detail.

Positions are "local": [z, y, x] millimetres along the fixed image's own axes, from its centre.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.separable import along_axes, blurring, interpolating

Axes = tuple[FloatArray, ...]
"""The z, y and x positions of a lattice."""

_REVERSED = np.eye(4)[[2, 1, 0, 3]]
MIN_SAMPLES = 50
SIGMA_STEPS = 0.4
LONGEST_VOXEL_SIGMAS = 1.5
"""Once blurred, a fine image needs only some of its voxels."""


class NoSharedRegionError(Exception):
    """The images have too little in common, where they now lie, to be compared."""


@dataclass(frozen=True)
class ImagePair:
    """Intensities run from 0 to 1, spread so that the tissues that matter are well apart."""

    fixed: sitk.Image
    moving: sitk.Image
    fixed_region: BoolArray
    """The voxels of the fixed image that are compared."""

    @property
    def extent_mm(self) -> FloatArray:
        return np.multiply(self.fixed.GetSize(), self.fixed.GetSpacing())[::-1]

    @property
    def local_to_patient(self) -> FloatArray:
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.fixed.GetDirection(), (3, 3))[:, ::-1]
        matrix[:3, 3] = images.corners_mm(self.fixed).mean(axis=0)
        return matrix

    def local_to_index(self, image: sitk.Image) -> FloatArray:
        return _REVERSED @ images.patient_to_index(image) @ self.local_to_patient

    def lattice(self, step_mm: float | FloatArray) -> Axes:
        counts = np.maximum(np.floor(self.extent_mm / step_mm + 1e-6), 1)
        return tuple((np.arange(n) - (n - 1) / 2) * s for n, s in zip(counts, np.broadcast_to(step_mm, 3), strict=True))


@dataclass(frozen=True)
class Level:
    """Fixed samples on a lattice and the moving image, both blurred to suit its step."""

    axes: Axes
    fixed_values: FloatArray
    in_region: BoolArray
    """Both [z, y, x] on the lattice."""
    moving: FloatArray
    to_index: FloatArray
    """4 × 4, from local positions to indices of `moving`."""

    @classmethod
    def of(cls, pair: ImagePair, step_mm: float) -> "Level":
        axes, shape, sigma_mm = pair.lattice(step_mm), pair.fixed_region.shape, SIGMA_STEPS * step_mm
        places = [a / mm + (n - 1) / 2 for a, mm, n in zip(axes, images.spacing_zyx_mm(pair.fixed), shape, strict=True)]
        in_region = pair.fixed_region[np.ix_(*((place + 0.5).astype(int) for place in places))]
        kept, to_kept = _thinned(pair.moving, LONGEST_VOXEL_SIGMAS * sigma_mm)
        fixed, moving = _blurred_at(pair.fixed, sigma_mm, places), _blurred_at(pair.moving, sigma_mm, kept)
        return cls(axes, fixed, in_region, moving, to_kept @ pair.local_to_index(pair.moving))

    def inside(self, moving_indices: FloatArray) -> BoolArray:
        """Which of the (3, ...) indices fall in the moving image."""
        axes = zip(moving_indices, self.moving.shape, strict=True)
        return np.all([(indices >= -0.5) & (indices <= count - 0.5) for indices, count in axes], axis=0)


def require_samples(chosen: BoolArray) -> None:
    if np.count_nonzero(chosen) < MIN_SAMPLES:
        raise NoSharedRegionError


def lattice_points(axes: Axes) -> FloatArray:
    return np.array(np.meshgrid(*axes, indexing="ij"), np.float32).reshape(3, -1)


def apply(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """A 4 × 4 matrix on (3, n) points, in single precision."""
    single = matrix.astype(np.float32)
    return single[:3, :3] @ points + single[:3, 3:]


def _thinned(image: sitk.Image, longest_mm: float) -> tuple[list[FloatArray], FloatArray]:
    """Every nth index along each axis, and the 4 × 4 from the image's indices to those of the kept voxels."""
    counts, skips = np.array(image.GetSize()[::-1]), np.maximum(longest_mm // images.spacing_zyx_mm(image), 1)
    firsts = (counts - 1) % skips // 2
    to_kept = np.diag([*1 / skips, 1])
    to_kept[:3, 3] = -firsts / skips
    return list(map(np.arange, firsts, counts, skips)), to_kept


def _blurred_at(image: sitk.Image, sigma_mm: float, places: list[FloatArray]) -> FloatArray:
    values = np.asarray(sitk.GetArrayViewFromImage(image), np.float32)
    axes = zip(values.shape, places, sigma_mm / images.spacing_zyx_mm(image), strict=True)
    return along_axes([interpolating(n, at) @ blurring(n, sigma, truncate=3) for n, at, sigma in axes], values)
