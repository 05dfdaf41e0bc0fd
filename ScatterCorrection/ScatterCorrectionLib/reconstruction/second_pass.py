"""Removes what FDK gets wrong at the edge of the field and far from the midplane.

A coarse copy of the patient is projected and reconstructed, which shows FDK's smooth errors on this very anatomy.
A circular orbit does not measure level edges such as the diaphragm's, so a copy made from the scan lacks them too. They
come from a first guess: the CT, or else the reconstruction with sharpened edges. The second copy is the scan's own.
"""

import math

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import default_grid, field_of_view, field_radius_mm
from ScatterCorrectionLib.reconstruction.fdk import DEFAULTS, fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.filtering import binning_for
from ScatterCorrectionLib.reconstruction.projectors import from_native, project
from ScatterCorrectionLib.reconstruction.surroundings import surroundings_of
from ScatterCorrectionLib.scan import Scan, square_means

VOXEL_MM = 4.0
RADIUS_MM = 360.0
RAGGED_END_MM = 8.0
"""A deformed CT's last slices are partly empty."""
SMOOTHING_VOXELS = (0.3, 1.0, 1.0)
"""Along z, y and x. The cone's errors are thin sheets."""
SHARPENING = ((0.1, 0.12, 0.35, 0.85, 1.1, 3.0), (0.0, 0.2, 0.25, 1.0, 1.02, 2.9))
"""Densities, and what they become: air, lung and soft tissue each get nearly one value, without the cone's tails."""


def fdk_in_two_passes(scan: Scan, grid: Grid, prior: sitk.Image | None, settings: FdkSettings = DEFAULTS) -> FloatArray:
    """As `fdk`. The prior is in HU and in the scan's patient coordinates, as a virtual CT is, with the day's couch."""
    with progress.stage("", 0.0, 0.6):
        mu = fdk(scan, grid, settings)
    with progress.stage("", 0.6, 1.0):
        coarse = _whole_body_grid(scan.geometry)
        error = scan.placement.image_on(coarse, _error_of_fdk(scan, coarse, prior, settings))
        return mu - scan.placement.to_scanner(error, grid, outside=0.0) * (mu != 0)


def _error_of_fdk(scan: Scan, grid: Grid, prior: sitk.Image | None, settings: FdkSettings) -> FloatArray:
    scan = scan.binned(binning_for(scan.geometry, grid))
    seen = field_of_view(scan.geometry, grid)
    with progress.stage("", 0.0, 0.1):
        first = fdk(scan, grid, settings)
    with progress.stage("", 0.1, 0.2):
        if prior is None:
            water, around = scan.assumed_water_mu_per_mm, surroundings_of(scan, None, settings.fdk_device)
            guess = np.where(seen, water * np.interp(first / water, *SHARPENING), from_native(around.mu_on(grid)))
        else:
            guess = _attenuation(prior, scan, grid)

    def error_on(patient: FloatArray) -> FloatArray:
        with progress.stage("", 0.0, 0.6):
            copy = Scan(project(patient, grid, scan.geometry, settings.fdk_device), scan.geometry)
        with progress.stage("", 0.6, 1.0):
            error = fdk(copy, grid, settings) - patient
        total, weights = (gaussian_filter(part * seen, SMOOTHING_VOXELS) for part in (error, np.float32(1)))
        return total / np.maximum(weights, 1e-3)

    with progress.stage("", 0.2, 0.6):
        patient = np.where(seen, first - error_on(guess), guess)
    with progress.stage("", 0.6, 1.0):
        return error_on(patient)


def _whole_body_grid(geometry: Geometry) -> Grid:
    axis_mm = geometry.source_axis_mm.min()
    radius_mm = max(min(RADIUS_MM, axis_mm / 2), field_radius_mm(geometry))
    slices = math.ceil(default_grid(geometry, VOXEL_MM).size[2] * (1 + radius_mm / axis_mm))
    return Grid((*[math.ceil(2 * radius_mm / VOXEL_MM)] * 2, slices), (VOXEL_MM,) * 3)


def _attenuation(prior: sitk.Image, scan: Scan, grid: Grid) -> FloatArray:
    """The prior on the grid, continued unchanged past its ends."""
    # Sampled twice as finely within each slice, since a couch's shell is thinner than a voxel.
    fine = Grid((2 * grid.size[0], 2 * grid.size[1], grid.size[2]), (VOXEL_MM / 2, VOXEL_MM / 2, VOXEL_MM))
    hu = square_means(np.maximum(scan.placement.to_scanner(prior, fine), images.AIR_HU), 2)
    own = scan.placement.grid_round(prior)
    half_mm = max(own.size[2] * own.spacing_mm[2] / 2 - RAGGED_END_MM, 0)
    z_mm = grid.axes_mm()[2]
    within_mm = np.clip(z_mm, own.centre_mm[2] - half_mm, own.centre_mm[2] + half_mm)
    slices = np.clip(np.rint((within_mm - z_mm[0]) / VOXEL_MM).astype(int), 0, len(z_mm) - 1)
    return (1 + hu[slices] / 1000) * scan.assumed_water_mu_per_mm
