"""Regular, right-angled grids for data that comes on other kinds."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.image_checks import require_size_within_limit, shows_air_in_hu
from DoseReadyLib.images import AIR_HU, empty_grid, index_to_patient, resample, transform_points
from DoseReadyLib.provenance import provenance_of, with_provenance


def common_step_mm(heights_mm: FloatArray) -> float:
    """The longest step that lands on all the ascending heights; failing that, a quarter of their smallest gap."""
    smallest, span = np.diff(heights_mm).min(), heights_mm[-1] - heights_mm[0]
    for parts in (1, 2, 3, 4, 5, 6):
        step = span / round(span * parts / smallest)
        counts = (heights_mm - heights_mm[0]) / step
        if np.abs(counts - np.rint(counts)).max() < 0.02:
            return float(step)
    return float(span / round(span * 4 / smallest))


def evenly_spaced(planes: np.ndarray, heights_mm: FloatArray, source: str) -> tuple[FloatArray, float]:
    """Planes at ascending, uneven heights, interpolated linearly to even ones; and the new step."""
    step = common_step_mm(heights_mm)
    count = round((heights_mm[-1] - heights_mm[0]) / step) + 1
    require_size_within_limit((*planes.shape[:0:-1], count), source)
    places = np.interp(heights_mm[0] + step * np.arange(count), heights_mm, np.arange(len(planes)))
    even = np.empty((count, *planes.shape[1:]), np.float32)
    for index, place in enumerate(places):
        below = min(int(place), len(planes) - 2)
        even[index] = planes[below] * (below + 1 - place) + planes[below + 1] * (place - below)
    return even, step


def covering_grid(image: sitk.Image, axes: FloatArray, spacing_mm: ArrayLike) -> sitk.Image:
    """An empty grid along the columns of `axes` that takes in all the image's voxel centres."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(image.GetSize()) - 1)
    places = transform_points(index_to_patient(image), corners) @ axes
    spacing = np.asarray(spacing_mm, dtype=float)
    size = np.ceil(np.ptp(places, axis=0) / spacing - 1e-3).astype(int) + 1
    require_size_within_limit(size.tolist(), provenance_of(image).source)
    return empty_grid(size, axes @ places.min(axis=0), spacing, axes)


def is_sheared(image: sitk.Image) -> bool:
    axes = np.reshape(image.GetDirection(), (3, 3))
    return not np.allclose(axes.T @ axes, np.eye(3), atol=2e-4)


def without_shear(image: sitk.Image, outside: float) -> sitk.Image:
    """Slices that are shifted against each other, as by gantry tilt, on a right-angled grid of the same planes."""
    axes, triangle = np.linalg.qr(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())
    lengths = np.diag(triangle)
    upright = resample(image, covering_grid(image, axes * np.sign(lengths), np.abs(lengths)), outside)
    note = "The slices were shifted against each other (gantry tilt), and were interpolated to a right-angled grid."
    return with_provenance(upright, notes=(*provenance_of(image).notes, note))


def unsheared(image: sitk.Image) -> sitk.Image:
    """The image itself if it has no shear. New corners are air in a CT, and 0 otherwise."""
    return without_shear(image, AIR_HU if shows_air_in_hu(image) else 0.0) if is_sheared(image) else image
