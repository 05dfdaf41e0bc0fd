"""Coarse reconstructions that tell a correction where the patient lies, how tissue reads, and what has changed."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import default_grid, field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.coarse import CoarseScan, resized, resized_geometry
from ScatterCorrectionLib.scatter.removal import primary_line_integrals
from ScatterCorrectionLib.scatter.superposition import scatter_in

DEPTH_FRAMES, DEPTH_SHAPE = 60, (16, 16)
THIN_LINE_INTEGRAL = 0.2
"""A ray through much less than this has no depth to speak of."""


class Preview:
    """Voxels as large as the geometry's pixels are at the isocentre."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.grid = default_grid(geometry, max(geometry.pixel_mm) / geometry.magnification())
        self.seen = field_of_view(geometry, self.grid)

    def reconstructed(self, line_integrals: FloatArray, is_body: bool = True) -> FloatArray:
        """Attenuation per mm, and 0 outside the field of view. Only a body is taken to go on beside the detector."""
        scan = Scan(line_integrals.astype(np.float32, copy=False), self.geometry)
        return fdk(scan, self.grid, FdkSettings(extend_truncated=is_body)) * self.seen


def depths_in(scan: CoarseScan) -> FloatArray:
    """[frame, row, column]: how far beyond the isocentre each ray's matter lies, in mm."""
    few = scan.thinned(DEPTH_FRAMES)
    preview = Preview(few.geometry)
    mu = preview.reconstructed(primary_line_integrals(few, scatter_in(few, np.zeros_like(few.signal))))
    return depths_through(np.maximum(mu, 0), preview.grid, scan.geometry)


def depths_through(mu: FloatArray, grid: Grid, geometry: Geometry) -> FloatArray:
    x_mm, y_mm, _ = (axis.astype(np.float32) for axis in grid.axes_mm())
    few_rays = resized_geometry(geometry, DEPTH_SHAPE)
    total, of_x, of_y = (project(values, grid, few_rays) for values in (mu, mu * x_mm, mu * y_mm[:, None]))
    angles = geometry.angles_rad.astype(np.float32)[:, None, None]
    return resized((of_y * np.cos(angles) - of_x * np.sin(angles)) / (total + THIN_LINE_INTEGRAL), geometry.shape)
