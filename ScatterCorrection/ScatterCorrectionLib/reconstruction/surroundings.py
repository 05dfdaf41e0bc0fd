"""Everything that the rays crossed, inside the wanted volume or not.

An iterative method blames the voxels that it has for all that it sees. So it works on a box that holds the whole body
and couch, found from a coarse reconstruction of a wide cylinder.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.separable import along_axes, interpolating
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.frame_fit import FrameFit, Level
from ScatterCorrectionLib.reconstruction.projectors import to_native
from ScatterCorrectionLib.scan import Scan

RADIUS_MM = 340.0
VOXEL_MM = 8.0
FRAMES = 120
STEPS_OUTSIDE, STEPS_EVERYWHERE = 8, 4
HAZE_DENSITY = 0.015
"""Taken off outside the field of view in each step, where noise would otherwise settle as matter."""
LEAST_DENSITY, LEAST_COUCH_DENSITY = 0.12, 0.04
"""Relative to water. The second is for what runs the length of the scan, as a couch's foam and thin shell do."""
NATIVE = [1, 0, 2]
"""Puts x, y and z in the order of the projector's axes."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    grid: Grid
    mu: FloatArray
    """In the projector's layout."""
    occupied: BoolArray
    """[y, x]."""

    def box_on(self, lattice: Grid, geometry: Geometry) -> Grid:
        """The lattice's voxels, continued or cut to hold all that the rays crossed."""
        x_mm, y_mm, _ = self.grid.axes_mm()
        ys, xs = np.nonzero(self.occupied)
        radius_mm = float(np.hypot(x_mm[xs], y_mm[ys]).max())
        limits_mm = np.array([_ends(x_mm[xs]), _ends(y_mm[ys]), _heights_mm(geometry, radius_mm)])
        first_mm, spacing = np.array([axis[0] for axis in lattice.axes_mm()]), np.array(lattice.spacing_mm)
        first, last = np.rint((limits_mm.T - first_mm) / spacing)
        size = np.maximum(last - first + 1, 2).astype(int)
        centre_mm = first_mm + spacing * (first + (size - 1) / 2)
        return Grid(tuple(size.tolist()), lattice.spacing_mm, tuple(centre_mm.tolist()))

    def support_on(self, grid: Grid) -> BoolArray:
        return along_axes(self._onto(grid)[:2], self.occupied.astype(np.float32)) > 0.3

    def mu_on(self, grid: Grid) -> FloatArray:
        return along_axes(self._onto(grid), self.mu)

    def _onto(self, grid: Grid) -> list[FloatArray]:
        places = [(new - old[0]) / VOXEL_MM for new, old in zip(grid.axes_mm(), self.grid.axes_mm(), strict=True)]
        return [interpolating(self.grid.size[axis], places[axis]) for axis in NATIVE]


def surroundings_of(scan: Scan, prior: sitk.Image | None, device: str) -> Surroundings:
    """A prior in the scan's coordinates is the first guess outside the field of view, where the rays say little."""
    scan = scan.of_frames(slice(None, None, max(len(scan.geometry) // FRAMES, 1)))
    radius_mm = min(RADIUS_MM, 0.6 * scan.geometry.source_axis_mm.min())
    low_mm, high_mm = _heights_mm(scan.geometry, radius_mm)
    size = [int(np.ceil(extent_mm / VOXEL_MM)) for extent_mm in (2 * radius_mm, 2 * radius_mm, high_mm - low_mm)]
    grid = Grid(tuple(size), (VOXEL_MM,) * 3, (0.0, 0.0, (low_mm + high_mm) / 2))
    x_mm, y_mm, z_mm = grid.axes_mm()
    level = Level(scan, grid, np.hypot(x_mm, y_mm[:, None]) <= radius_mm, device)
    water, seen = scan.assumed_water_mu_per_mm, field_of_view(scan.geometry, grid)
    with progress.unreported():
        inside = fdk(level.scan, grid, FdkSettings(fdk_device=device))
    if prior is None:
        outside = _continued_along_axis(inside, seen)
    else:
        outside = water * (1 + scan.placement.to_scanner(prior, grid) / 1000)
    mu, seen = to_native(np.maximum(np.where(seen, inside, outside), 0) * level.support), seen.transpose(1, 2, 0)
    fit = FrameFit(level, np.arange(len(scan.geometry)))
    for held in progress.each([seen] * STEPS_OUTSIDE + [None] * STEPS_EVERYWHERE):
        fit.improve(mu, held)
        np.maximum(mu - np.float32(HAZE_DENSITY * water) * ~seen, 0, out=mu)
    # Towards the cone's ends too few rays pass to tell air from matter.
    telling = np.abs(z_mm - grid.centre_mm[2]) <= np.ptp(_heights_mm(scan.geometry, 0)) / 2 + VOXEL_MM / 2
    return Surroundings(grid, mu, _occupied(mu[..., telling] / water, seen.max(axis=2)))


def _occupied(density: FloatArray, seen: BoolArray) -> BoolArray:
    """What is in the field of view or joined to it, with a margin. Single voxels may be no more than streaks."""
    bulky = ndimage.gaussian_filter(density, 1).max(axis=2) > LEAST_DENSITY
    dense = bulky | (np.median(density, axis=2) > LEAST_COUCH_DENSITY)
    joined = ndimage.binary_propagation(dense & seen, mask=dense)
    if not joined.any():
        raise InputError("The scan shows nothing but air. Check that it is the patient's scan, and its air scan.")
    return ndimage.binary_dilation(ndimage.binary_fill_holes(joined))


def _continued_along_axis(mu: FloatArray, seen: BoolArray) -> FloatArray:
    slices = np.arange(len(mu))[:, None, None]
    nearest = np.clip(slices, seen.argmax(axis=0), len(mu) - 1 - seen[::-1].argmax(axis=0))
    return np.take_along_axis(mu, nearest, axis=0)


def _ends(centres_mm: FloatArray) -> tuple[float, float]:
    return centres_mm.min() - VOXEL_MM / 2, centres_mm.max() + VOXEL_MM / 2


def _heights_mm(geometry: Geometry, radius_mm: float) -> tuple[float, float]:
    """The lowest and highest that a ray gets within that distance of the axis."""
    edges_mm = geometry.centres_mm[:, 1] + np.array([[-0.5], [0.5]]) * geometry.shape[0] * geometry.pixel_mm[1]
    depths_mm = geometry.source_axis_mm + np.array([[[-radius_mm]], [[radius_mm]]])
    heights_mm = geometry.source_heights_mm + edges_mm * depths_mm / geometry.source_detector_mm
    return float(heights_mm.min()), float(heights_mm.max())
