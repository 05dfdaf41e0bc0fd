"""From line integrals to images in HU, in patient coordinates, by the method and on the grid that the settings ask."""

import math

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import MOST_VOXELS
from DoseReadyLib.no_data import NO_DATA_HU, PADDING_BELOW_HU
from ScatterCorrectionLib.day import Day
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import coverage_of, default_grid
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.rooster import rooster
from ScatterCorrectionLib.reconstruction.second_pass import fdk_in_two_passes
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.settings import VolumeSettings

SPACING_3D_MM, SPACING_4D_MM = 1.0, 2.0
MOST_4D_VOXELS = 300_000_000


def method_for(settings: VolumeSettings, day: Day) -> str:
    if settings.method == "fdk" or not day.sorting:
        return "fdk"
    return "ma-rooster" if day.match and settings.method != "rooster" else "rooster"


def grid_for(scan: Scan, settings: VolumeSettings, phases: int, usual_mm: float | None = None) -> Grid:
    """Centred on the isocentre."""
    coverage_of(scan.geometry)  # Refuses too short an arc before any work.
    usual_mm = usual_mm or (SPACING_3D_MM if phases == 1 else SPACING_4D_MM)
    pixel_mm = max(scan.geometry.pixel_mm) / scan.geometry.magnification()
    wanted_mm = np.broadcast_to(settings.spacing_mm or (max(usual_mm, round(2 * pixel_mm) / 2),), 3)
    spacing_mm = tuple(scan.placement.along_scanner_axes(wanted_mm).tolist())
    if settings.size:
        grid = Grid(tuple(round(n) for n in scan.placement.along_scanner_axes(settings.size)), spacing_mm)
    else:
        grid = default_grid(scan.geometry, spacing_mm)
    voxels, most = phases * math.prod(grid.size), MOST_VOXELS if phases == 1 else MOST_4D_VOXELS
    if voxels > most:
        raise InputError(
            f"{phases} phase(s) of {' × '.join(map(str, grid.size))} voxels are {voxels / 1e6:.0f} million, and the "
            f"limit is {most / 1e6:.0f} million. Choose a larger --spacing or a smaller --size."
        )
    return grid


def attenuations(scan: Scan, grid: Grid, day: Day, settings: VolumeSettings) -> list[FloatArray]:
    """One volume a phase."""
    method, weights = method_for(settings, day), day.weights
    if weights is None and (day.match or scan.state == "corrected"):
        prior = day.match.virtual.phases[0] if day.match else None
        return [fdk_in_two_passes(scan, grid, prior, settings.fdk)]
    if weights is None:
        return [fdk(scan, grid, settings.fdk)]
    if method == "fdk":
        return [fdk(scan.of_frames(frames), grid, settings.fdk) for frames in progress.each(_bins(scan, weights))]
    motion = day.match.virtual.motion if day.match and method == "ma-rooster" else None
    return rooster(scan, grid, weights, settings.rooster, motion)


def _bins(scan: Scan, weights: FloatArray) -> list[IntArray]:
    nearest = weights.argmax(axis=1)
    bins: list[IntArray] = [np.flatnonzero(nearest == phase) for phase in range(weights.shape[1])]
    for phase, frames in enumerate(bins):
        try:
            coverage_of(scan.geometry.of_frames(frames))
        except InputError as error:
            raise InputError(
                f"The {len(frames)} frames of phase {phase} leave too wide a gap for FDK. Choose fewer --phases, or "
                "--method rooster."
            ) from error
    return bins


def in_hu(mu: FloatArray, seen: BoolArray, scan: Scan, grid: Grid) -> sitk.Image:
    """Streaks are cut off where they would be read as a scanner's padding."""
    hu = np.maximum(mu * np.float32(1000 / scan.assumed_water_mu_per_mm) - 1000, np.float32(PADDING_BELOW_HU))
    hu[~seen] = NO_DATA_HU
    return scan.placement.to_patient(grid, hu)
