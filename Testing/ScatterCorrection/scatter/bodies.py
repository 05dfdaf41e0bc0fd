"""Raw scans of ellipsoids, with a spectrum summed energy by energy and a scatter that is no sum of our kernels."""

import functools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ScatterCorrectionLib.attenuation import BONE, WATER, mu_per_mm
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.spectrum import detector_response_kev, tube_spectrum
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_projections, voxelised

GEOMETRY = Geometry.circular(np.arange(0, 360, 7.5), (40, 64), 6.4, centres_mm=(100.0, 0.0))
GRID = Grid((56, 44, 14), (6.0,) * 3)
CT_GRID = Grid((80, 60, 60), (4.0,) * 3)

BODY = Ellipsoid("Body", (0, 0, 0), (145, 105, 2000), 1000)
LUNG = Ellipsoid("Lung", (-65, 0, 0), (52, 66, 150), -780)
SPINE = Ellipsoid("Spine", (15, 62, 0), (20, 20, 2000), 0)
EFFUSION = Ellipsoid("Effusion", (-65, 28, 0), (40, 32, 70), 780)
LESION = Ellipsoid("Lesion", (-69, -33, 3), (10, 10, 10), 780)
THORAX = (BODY, LUNG)
SPINE_BONE_SHARE = 0.4
SPINE_HU = 1000 * SPINE_BONE_SHARE * (mu_per_mm(BONE)[60] / mu_per_mm(WATER)[60] - 1)
"""At 70 keV."""


def _path_mm(shapes, geometry):
    return exact_projections(shapes, geometry, 1) / WATER_MU_PER_MM


@functools.cache
def raw_scan(shapes=THORAX, scatter=1.0, geometry=GEOMETRY, kvp=120.0):
    """With `scatter` at 1, the thickest rays have more scatter than primary."""
    bone_mm = SPINE_BONE_SHARE * _path_mm([replace(SPINE, added_hu=1000)], geometry)
    water_mm = _path_mm(shapes, geometry) - bone_mm
    bow_tie_mm = 22 * (1 - np.exp(-((geometry.columns_mm()[0] / 180) ** 2)))
    photons = tube_spectrum(kvp, {"Al": 5.0, "Cu": 0.1}) * detector_response_kev()
    air, primary = np.zeros(geometry.shape, np.float32), np.zeros_like(water_mm)
    for energy in range(12, len(photons), 4):
        share = photons[energy - 2 : energy + 2].sum() / photons.sum() * np.exp(-mu_per_mm("Al")[energy] * bow_tie_mm)
        air += share
        primary += share * np.exp(-mu_per_mm(WATER)[energy] * water_mm - mu_per_mm(BONE)[energy] * bone_mm)
    sources = np.sqrt(primary * air) * (1 - primary / air)
    spread = 0.2 * ndimage.uniform_filter(ndimage.gaussian_filter(sources, (0, 8, 8)), (1, 55, 55), mode="constant")
    return Scan(np.log(air / (primary + scatter * spread)).astype(np.float32), geometry, "raw", air, kvp=kvp)


def true_scan(shapes=THORAX, geometry=GEOMETRY):
    return Scan(exact_projections([*shapes, replace(SPINE, added_hu=SPINE_HU)], geometry, 1), geometry)


@functools.cache
def ct_of(shapes=THORAX, grid=CT_GRID):
    mu = voxelised([*shapes, replace(SPINE, added_hu=SPINE_HU)], grid, 2)
    return Placement().to_patient(grid, 1000 * (mu / WATER_MU_PER_MM - 1))


def hu_of(scan):
    return 1000 * (fdk(scan, GRID) / WATER_MU_PER_MM - 1)


def errors_hu(scan, shapes=THORAX):
    """Against the same reconstruction of exact line integrals, so that its streaks cancel."""
    return hu_of(scan) - hu_of(true_scan(shapes, scan.geometry))


def inside(shape, margin_mm=5.0):
    return shape.radius_on(GRID, -margin_mm) < 1


def mae_hu(scan, shapes=THORAX):
    return float(np.abs(errors_hu(scan, shapes)[inside(shapes[0])]).mean())
