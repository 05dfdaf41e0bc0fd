"""Images as arrays, and their geometry. Arrays are indexed [z, y, x]; points are (x, y, z) in LPS millimetres."""

import ctypes
import itertools
import math
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import require_room_for_grid
from DoseReadyLib.provenance import labelled, named, provenance_of

AIR_HU = -1000.0


def values_of(image: sitk.Image) -> FloatArray:
    return sitk.GetArrayViewFromImage(image).astype(np.float32)


def mask_of(image: sitk.Image) -> BoolArray:
    return sitk.GetArrayViewFromImage(image) != 0


def hu_of(ct: sitk.Image) -> FloatArray:
    """CT numbers, with the scanner's padding (such as -2000 or -3024) taken as air."""
    return np.maximum(sitk.GetArrayViewFromImage(ct), AIR_HU, dtype=np.float32)


def highest_hu(ct: sitk.Image, role: str) -> float:
    """Refuses a CT with voxels that are not finite."""
    if not np.isfinite(highest := np.maximum(sitk.GetArrayViewFromImage(ct).max(), AIR_HU, dtype=np.float32)):
        raise InputError(f"The {named(ct, role)} has voxels that are not finite numbers. Export it again.")
    return float(highest)


def finite_hu(ct: sitk.Image, role: str) -> FloatArray:
    highest_hu(ct, role)
    return hu_of(ct)


def above(values: NDArray[Any], level: float) -> BoolArray:
    """NumPy would turn whole numbers into floats to compare them with one, which takes several times as long."""
    return values > (level if values.dtype.kind == "f" else math.floor(level))


def below(values: NDArray[Any], level: float) -> BoolArray:
    return values < (level if values.dtype.kind == "f" else math.ceil(level))


def image_like(array: NDArray[np.generic], grid: sitk.Image) -> sitk.Image:
    """The array on the grid of another image, without that image's provenance."""
    image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array)
    image.CopyInformation(grid)
    return image


def voxels_to_fill(new_image: sitk.Image) -> NDArray[np.generic]:
    """The voxels of an image that nobody else holds, for writing, which spares a copy. Keep the image meanwhile."""
    view = sitk.GetArrayViewFromImage(new_image)
    return np.ndarray(view.shape, view.dtype, (ctypes.c_byte * view.nbytes).from_address(view.ctypes.data))


def bounding_box(mask: BoolArray, margin_voxels: ArrayLike = 0) -> tuple[slice, ...]:
    """The [z, y, x] slices round a mask that is not empty."""
    shadow = np.asarray(mask.any(axis=0))
    found = map(np.flatnonzero, (mask.any(axis=(1, 2)), shadow.any(axis=1), shadow.any(axis=0)))
    return tuple(
        slice(max(int(indices[0] - margin), 0), min(int(indices[-1] + margin) + 1, size))
        for indices, margin, size in zip(found, np.broadcast_to(margin_voxels, 3), mask.shape, strict=True)
    )


def spacing_zyx_mm(image: sitk.Image) -> FloatArray:
    return np.array(image.GetSpacing()[::-1])


def voxel_volume_cc(image: sitk.Image) -> float:
    return math.prod(image.GetSpacing()) / 1000


def index_to_patient(image: sitk.Image) -> FloatArray:
    """The 4 × 4 matrix from an (x, y, z) voxel index to patient coordinates."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return matrix


def patient_to_index(image: sitk.Image) -> FloatArray:
    return np.linalg.inv(index_to_patient(image))


def moved_points(transform: sitk.Transform, points_mm: FloatArray) -> FloatArray:
    return np.array([transform.TransformPoint(point) for point in points_mm.tolist()])


def transform_points(matrix: FloatArray, points: ArrayLike) -> FloatArray:
    return np.asarray(points, dtype=float) @ matrix[:3, :3].T + matrix[:3, 3]


def corners_mm(image: sitk.Image) -> FloatArray:
    """The eight outer corners of the image, half a voxel beyond the outermost voxel centres."""
    corners = list(itertools.product(*[(-0.5, size - 0.5) for size in image.GetSize()]))
    return transform_points(index_to_patient(image), corners)


def same_grid(first: sitk.Image, second: sitk.Image) -> bool:
    return first.GetSize() == second.GetSize() and np.allclose(corners_mm(first), corners_mm(second), atol=1e-3, rtol=0)


def empty_grid(
    size: ArrayLike, origin_mm: ArrayLike, spacing_mm: ArrayLike, axes: ArrayLike | None = None
) -> sitk.Image:
    """Everything is in (x, y, z) order. The columns of `axes` are the directions, by default those of the patient."""
    require_room_for_grid(np.asarray(size, float).tolist())
    grid = sitk.Image(np.asarray(size, int).tolist(), sitk.sitkUInt8)
    grid.SetOrigin(np.asarray(origin_mm, float).tolist())
    grid.SetSpacing(np.broadcast_to(np.asarray(spacing_mm, float), 3).tolist())
    grid.SetDirection(np.asarray(np.eye(3) if axes is None else axes, float).ravel().tolist())
    return grid


def grid_with_spacing(image: sitk.Image, spacing_mm: ArrayLike) -> sitk.Image:
    """An empty grid with the image's axes and centre that covers it at another (x, y, z) spacing."""
    spacing = np.broadcast_to(np.asarray(spacing_mm, dtype=float), 3)
    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
    size = np.maximum(np.ceil(extent_mm / spacing - 1e-6), 1)
    axes = np.reshape(image.GetDirection(), (3, 3))
    return empty_grid(size, corners_mm(image).mean(axis=0) - axes @ ((size - 1) * spacing / 2), spacing, axes)


def resample(
    image: sitk.Image, grid: sitk.Image, outside: float, transform: sitk.Transform | None = None
) -> sitk.Image:
    """Linear interpolation onto `grid`, as float32, keeping the provenance. `transform` maps grid to image points."""
    if transform is None and same_grid(image, grid):
        resampled = sitk.Cast(image, sitk.sitkFloat32)
    else:
        resampled = sitk.Resample(
            image, grid, transform or sitk.Transform(), sitk.sitkLinear, outside, sitk.sitkFloat32
        )
    return labelled(resampled, provenance_of(image))


def regridded(values: FloatArray, grid: sitk.Image, new_grid: sitk.Image) -> FloatArray:
    """Linear interpolation between two grids over the same box, whose edge voxels are carried outwards."""
    if same_grid(grid, new_grid):
        return values
    image = image_like(values, grid)
    return values_of(sitk.Resample(image, new_grid, useNearestNeighborExtrapolator=True))


def resample_mask(mask: sitk.Image, grid: sitk.Image, transform: sitk.Transform | None = None) -> BoolArray:
    """Which voxels of `grid` are at least half inside the mask."""
    if transform is None and same_grid(mask, grid):
        return mask_of(mask)
    return values_of(resample(image_like(mask_of(mask), mask), grid, 0.0, transform)) >= 0.5


def coverage(image: sitk.Image, grid: sitk.Image, transform: sitk.Transform | None = None) -> BoolArray:
    """Which voxel centres of `grid` lie inside `image`."""
    if transform is None and same_grid(image, grid):
        return np.ones(grid.GetSize()[::-1], bool)
    ones = image_like(np.ones(image.GetSize()[::-1], np.uint8), image)
    return mask_of(sitk.Resample(ones, grid, transform or sitk.Transform(), sitk.sitkNearestNeighbor, 0))


def require_overlap(first: sitk.Image, first_role: str, second: sitk.Image, second_role: str) -> BoolArray:
    """Which voxels of `first` lie inside `second`; an error if none does."""
    shared = coverage(second, first)
    if not shared.any():
        apart_mm = np.linalg.norm(corners_mm(first).mean(axis=0) - corners_mm(second).mean(axis=0))
        raise InputError(
            f"The {named(first, first_role)} and the {named(second, second_role)} do not overlap: their centres are "
            f"{apart_mm:.0f} mm apart. Check that they show the same patient, and register them first."
        )
    return shared
