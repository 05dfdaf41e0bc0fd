"""Planes through a point as radiologists see them, whatever the orientation in which an image is stored."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import empty_grid, index_to_patient, transform_points, values_of

PIXELS_ACROSS = 500
AXIS_ENDS = ("RL", "AP", "IS")
"""The negative and positive end of each patient axis."""
# The patient axes that run to the right and downwards on the page, and the sign of the latter.
PLANES = {"Axial": (0, 1, 1), "Coronal": (0, 2, -1), "Sagittal": (1, 2, -1)}


@dataclass(frozen=True, eq=False)
class View:
    title: str
    grid: sitk.Image
    """One plane, whose x runs to the right of the page and y down it."""
    edge_labels: str
    """The patient's side at the left, right, top and bottom of the page."""

    def sample(self, image: sitk.Image, smooth: bool = True) -> FloatArray:
        """The image in this plane, NaN where it does not reach."""
        interpolator = sitk.sitkLinear if smooth else sitk.sitkNearestNeighbor
        return values_of(sitk.Resample(image, self.grid, sitk.Transform(), interpolator, np.nan, sitk.sitkFloat32))[0]


def view_of(plane: str, point_mm: FloatArray, centre_mm: FloatArray, size_mm: FloatArray) -> View:
    """The plane through `point_mm`, in a window of (width, height) that is centred as near `centre_mm` as it can be."""
    right, down, sign = PLANES[plane]
    across = 3 - right - down
    axes = np.column_stack([np.eye(3)[right], sign * np.eye(3)[down]])
    pixel_mm = float(size_mm.max()) / PIXELS_ACROSS
    pixels = np.rint(size_mm / pixel_mm)
    origin_mm = centre_mm - axes @ (pixel_mm * (pixels - 1) / 2)
    origin_mm[across] = point_mm[across]
    grid = empty_grid((*pixels, 1), origin_mm, pixel_mm, np.column_stack([axes, np.cross(*axes.T)]))
    title = f"{plane}, {'xyz'[across]} = {point_mm[across]:z.0f} mm".replace("-", "−")
    return View(title, grid, AXIS_ENDS[right] + AXIS_ENDS[down][::sign])


def points_mm(where: BoolArray, grid: sitk.Image) -> FloatArray:
    """The voxel centres of a mask, thinned out if they are very many."""
    flat = np.flatnonzero(where)
    indices = np.unravel_index(flat[:: 1 + flat.size // 500_000], where.shape)
    return transform_points(index_to_patient(grid), np.column_stack(indices[::-1]))
