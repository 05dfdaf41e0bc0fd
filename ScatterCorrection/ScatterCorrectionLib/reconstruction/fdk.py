"""Filtered back projection for a circular orbit (Feldkamp, Davis and Kress, 1984)."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import (
    default_grid,
    field_of_view,
    field_radius_mm,
    redundancy_weights,
)
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.filtering import FilteredFrames
from ScatterCorrectionLib.reconstruction.projectors import Projector, from_native
from ScatterCorrectionLib.scan import Scan

__all__ = ["default_grid", "fdk", "field_of_view", "redundancy_weights"]

DEFAULTS = FdkSettings()


def fdk(scan: Scan, grid: Grid, settings: FdkSettings = DEFAULTS) -> FloatArray:
    """Attenuation per mm [z, y, x], as the mean over each voxel. It is 0 outside the circle of the field of view."""
    x_mm, y_mm, _ = grid.axes_mm()
    support = np.hypot(x_mm, y_mm[:, None]) <= field_radius_mm(scan.geometry)
    filtered = FilteredFrames(scan, grid, settings)
    return from_native(Projector(grid, filtered.geometry, settings.fdk_device, support).smear(filtered))
