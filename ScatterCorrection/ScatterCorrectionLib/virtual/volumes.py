"""Arrays on grids with the same axes, as the registration works on them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from DoseReadyLib import images
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement

PATIENT_AXES = Placement()
MOST_VOXELS = 120_000_000


@dataclass(frozen=True, eq=False)
class Volume:
    values: FloatArray
    """float32 [z, y, x]; or, of a displacement field, [z, y, x, (z, y, x)] in mm."""
    grid: Grid

    def with_values(self, values: FloatArray | BoolArray) -> "Volume":
        return Volume(np.ascontiguousarray(values, np.float32), self.grid)

    @property
    def mask(self) -> BoolArray:
        return self.values > 0.5

    def halved(self) -> "Volume":
        """The means of cubes of two voxels a side. The grid's sizes must be even."""
        planes = self.values[::2] + self.values[1::2]
        rows = planes[:, ::2] + planes[:, 1::2]
        return Volume((rows[:, :, ::2] + rows[:, :, 1::2]) / 8, halved_grid(self.grid))

    def blurred(self, sigma_mm: float) -> "Volume":
        sigmas = sigma_mm / steps_mm(self.grid)
        return self.with_values(
            ndimage.gaussian_filter(self.values, sigmas, mode="nearest", truncate=3, axes=(0, 1, 2))
        )


def steps_mm(grid: Grid) -> FloatArray:
    """Along z, y and x."""
    return np.array(grid.spacing_mm[::-1])


def first_mm(grid: Grid) -> FloatArray:
    """z, y and x of the first voxel's centre."""
    return np.array([axis[0] for axis in grid.axes_mm()[::-1]])


def box_mm(grid: Grid, mask: BoolArray | None = None) -> FloatArray:
    """[(low, high), (z, y, x)] of the outer faces of the grid, or of the mask on it."""
    indices = [(0, n) for n in grid.shape] if mask is None else [(s.start, s.stop) for s in images.bounding_box(mask)]
    return first_mm(grid) + (np.transpose(indices) - 0.5) * steps_mm(grid)


def grid_over(box: FloatArray, spacing_mm: ArrayLike, multiple: int = 1) -> Grid:
    """`spacing_mm` is one number or (x, y, z). Every size is a multiple of `multiple`."""
    spacing = np.broadcast_to(spacing_mm, 3).astype(float)
    size = multiple * np.ceil((box[1] - box[0])[::-1] / spacing / multiple - 1e-3).astype(int)
    if size.prod() > MOST_VOXELS:
        raise InputError(
            f"At {spacing.min():g} mm the virtual CT needs {size.prod() / 1e6:.0f} million voxels, and may have "
            f"{MOST_VOXELS / 1e6:.0f} million. Choose a larger virtual_spacing_mm or registration_spacing_mm."
        )
    return Grid(tuple(size.tolist()), tuple(spacing.tolist()), tuple(box.mean(axis=0)[::-1].tolist()))


def halved_grid(grid: Grid) -> Grid:
    return Grid(tuple(n // 2 for n in grid.size), tuple(2 * step for step in grid.spacing_mm), grid.centre_mm)


def binned(image: sitk.Image, spacing_mm: float) -> sitk.Image:
    """float32, with whole voxels averaged to about that size, so that their noise does not alias."""
    factors = np.clip(np.floor(spacing_mm / np.array(image.GetSpacing()) + 0.25), 1, image.GetSize())
    return sitk.BinShrink(sitk.Cast(image, sitk.sitkFloat32), factors.astype(int).tolist())


def volume_of(image: sitk.Image, grid: Grid) -> Volume:
    """The image's edge is carried outwards."""
    reference = PATIENT_AXES.image_on(grid, np.zeros(grid.shape, np.uint8))
    resampled = sitk.Resample(binned(image, min(grid.spacing_mm)), reference, useNearestNeighborExtrapolator=True)
    return Volume(sitk.GetArrayFromImage(resampled), grid)


def within(grid: Grid, box: FloatArray) -> BoolArray:
    z, y, x = ((low < axis) & (axis < high) for axis, low, high in zip(grid.axes_mm()[::-1], *box, strict=True))
    return z[:, None, None] & y[:, None] & x


def mean_of(volumes: Iterable[Volume]) -> Volume:
    remaining = iter(volumes)
    first = next(remaining)
    total, count = first.values.copy(), 1
    for volume in remaining:
        total += volume.values
        count += 1
    return first.with_values(total / count)
