"""A chest of ellipsoids that breathes irregularly, with exact projections and known motion."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.virtual.motion import Motion
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_projections, voxelised

APEX_MM, LUNG_MM, DESCENT_MM = 85.0, 150.0, 20.0
TUMOUR_MM, TUMOUR_RADIUS_MM = (68.0, 9.0, -20.0), 13.0
LUNG_HU = -750
VESSELS_MM = [(-70, 15, 35), (-55, -20, 0), (-78, 0, -25), (-58, 22, -12), (55, -15, 40), (78, -14, 18)]
PHOTONS = 200_000


def chest(depth, length_mm=260.0):
    """At depth 1 the lungs' bases are 20 mm lower than at 0, and all in them moves in proportion."""
    stretch = 1 + depth * DESCENT_MM / LUNG_MM

    def moved(x, y, z):
        return x, y, APEX_MM - stretch * (APEX_MM - z)

    lung_radii_mm = (46, 58, stretch * LUNG_MM / 2)
    return [
        Ellipsoid("Body", (0, 0, 0), (155, 105, length_mm / 2), 1000),
        Ellipsoid("Spine", (0, 62, 0), (15, 15, 85), 600),
        *(Ellipsoid("Lung", moved(x, 0, APEX_MM - LUNG_MM / 2), lung_radii_mm, LUNG_HU) for x in (-64, 64)),
        *(Ellipsoid("Vessel", moved(*centre), (5, 5, 5), -LUNG_HU) for centre in VESSELS_MM),
        Ellipsoid("Tumour", moved(*TUMOUR_MM), (TUMOUR_RADIUS_MM,) * 3, -LUNG_HU),
    ]


@dataclass(frozen=True)
class BreathingScan:
    scan: Scan
    depth: np.ndarray
    phase: np.ndarray
    length_mm: float

    def bin_depths(self, weights):
        return [self.depth[weights.argmax(axis=1) == index].mean() for index in range(weights.shape[1])]

    def truth(self, grid, weights):
        """The chest at the mean depth of each bin's frames."""
        return [voxelised(chest(depth, self.length_mm), grid) for depth in self.bin_depths(weights)]

    def tumour_errors_mm(self, phases, grid, weights):
        centres_mm = [chest(depth)[-1].centre_mm for depth in self.bin_depths(weights)]
        return [np.linalg.norm(tumour_mm(mu, grid, c) - c) for mu, c in zip(phases, centres_mm, strict=True)]


def breathing_scan(frames, pixels, breaths, shift_mm=0.0, arc_deg=360, size=1.0, length_mm=260.0, detector_mm=512):
    """Breaths of 4 s that vary by an eighth in length and in depth. `size` scales them all."""
    random = np.random.default_rng(7)
    times_s = np.arange(frames) * 4 * breaths / frames
    ends_s = np.cumsum(random.normal(4, 0.5, 2 * breaths + 4)) - 5
    cycles = np.interp(times_s, ends_s, np.arange(len(ends_s)))
    depth = size * np.interp(times_s, ends_s, random.normal(1, 0.12, len(ends_s))) * np.cos(np.pi * cycles) ** 4
    geometry = Geometry.circular(
        np.arange(frames) * arc_deg / frames, (pixels, pixels), detector_mm / pixels, centres_mm=(shift_mm, 0)
    )
    exact = np.concatenate(
        [exact_projections(chest(d, length_mm), geometry.of_frames(slice(i, i + 1))) for i, d in enumerate(depth)]
    )
    noisy = exact + random.standard_normal(exact.shape, np.float32) * np.sqrt(np.exp(exact) / PHOTONS)
    return BreathingScan(Scan(noisy, geometry, times_s=times_s), depth, cycles % 1, length_mm)


def motion_for(depths, length_mm=260.0):
    """That of a prior which breathes to these depths."""
    grid, placement, middle = Grid((44, 32, 48), (8.0,) * 3), Placement(), float(np.mean(depths))
    lungs = np.any([lung.radius_on(grid, 8) < 1 for lung in chest(1.0)[2:4]], axis=0)
    below_apex_mm = ndimage.gaussian_filter(lungs.astype(float), 1) * (APEX_MM - grid.axes_mm()[2][:, None, None])

    def field(start, end):
        ratio = (LUNG_MM + end * DESCENT_MM) / (LUNG_MM + start * DESCENT_MM)
        return placement.image_on(grid, ((1 - ratio) * below_apex_mm[..., None] * (0, 0, 1)).astype(np.float32))

    hu = 1000 * (voxelised(chest(middle, length_mm), grid) / WATER_MU_PER_MM - 1)
    return Motion(
        sitk.Cast(placement.image_on(grid, hu), sitk.sitkFloat32),
        tuple(field(depth, middle) for depth in depths),
        tuple(field(middle, depth) for depth in depths),
    )


def tumour_mm(mu, grid, near_mm):
    """The centroid of what is denser than lung within 8 mm of the tumour's true surface."""
    near = Ellipsoid("", near_mm, (TUMOUR_RADIUS_MM + 8,) * 3, 0).radius_on(grid) < 1
    in_lung = chest(1.0)[3].radius_on(grid, -max(grid.spacing_mm)) < 1
    mass = np.clip(mu / WATER_MU_PER_MM - 0.4, 0, 0.45) * near * in_lung
    profiles = mass.sum(axis=(0, 1)), mass.sum(axis=(0, 2)), mass.sum(axis=(1, 2))
    return np.array([axis @ profile for axis, profile in zip(grid.axes_mm(), profiles, strict=True)]) / mass.sum()


def errors_hu(phases, truth, seen=True):
    """The mean absolute error of each phase in the body."""
    return [
        1000 * float(np.abs(mu - true)[(true > 0.1 * WATER_MU_PER_MM) & seen].mean()) / WATER_MU_PER_MM
        for mu, true in zip(phases, truth, strict=True)
    ]
