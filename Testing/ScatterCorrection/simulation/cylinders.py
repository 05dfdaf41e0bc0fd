"""A cylinder of water with a rod of bone: as a CT, and in a plain Monte Carlo with none of the simulator's transport.

That one follows each photon through the exact shapes until it is absorbed or leaves, and counts those that hit.
"""

import functools
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import xraylib

from ScatterCorrectionLib.attenuation import BONE, ENERGIES_KEV, WATER
from ScatterCorrectionLib.simulation.beam import SLOPES

DENSITIES = {WATER: 1.0, BONE: 1.85}
HALF_LENGTH_MM = 240.0
_KEV = np.geomspace(10, 150, 24)
_ANGLES = np.pi * np.linspace(0.02, 1, 150) ** 2


def mu_per_mm(material, energies_kev, cross_section=xraylib.CS_Total_CP):
    return np.array([cross_section(material, float(energy)) for energy in energies_kev]) * DENSITIES[material] / 10


@dataclass(frozen=True)
class Cylinder:
    radius_mm: float
    centre_mm: tuple = (0.0, 0.0)
    rod_radius_mm: float = 0.0
    rod_centre_mm: tuple = (0.0, 0.0)

    def materials(self, x, y):
        in_rod = np.hypot(x - self.rod_centre_mm[0], y - self.rod_centre_mm[1]) < self.rod_radius_mm
        return (np.hypot(x - self.centre_mm[0], y - self.centre_mm[1]) < self.radius_mm) & ~in_rod, in_rod

    def ct(self, voxel_mm=2.0):
        """A few slices, which the simulator carries on."""
        count = 2 * int((self.radius_mm + np.abs(self.centre_mm).max()) / voxel_mm + 3)
        fine_mm = (np.arange(4 * count) - (4 * count - 1) / 2) * voxel_mm / 4
        water, bone = (m.reshape(count, 4, count, 4).mean((1, 3)) for m in self.materials(fine_mm, fine_mm[:, None]))
        hu = 1000 * (water + bone * mu_per_mm(BONE, [70]) / mu_per_mm(WATER, [70]) - 1)
        image = sitk.GetImageFromArray(np.repeat(hu[None], 4, axis=0).astype(np.float32))
        image.SetSpacing([voxel_mm] * 3)
        image.SetOrigin([(1 - size) / 2 * voxel_mm for size in image.GetSize()])
        return image


def counted_scatter(cylinder, beam, angle_deg, photons, cells, seed=0):
    """[v, u]: the scatter's signal in each cell, as a share of the central ray's in air."""
    random, detector, angle = np.random.default_rng(seed), beam.detector, np.radians(angle_deg)
    across, ahead = np.array([np.cos(angle), np.sin(angle), 0]), np.array([-np.sin(angle), np.cos(angle), 0])
    source, depth_mm = -detector.source_axis_mm[0] * ahead, detector.source_detector_mm[0]
    size_mm = np.multiply(detector.shape[::-1], detector.pixel_mm)
    low_mm = detector.centres_mm[0] - size_mm / 2
    u, v = (low_mm + size_mm * random.random((photons, 2))).T
    directions = np.outer(u, across) + depth_mm * ahead + np.outer(v, [0, 0, 1])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    levels = random.choice(len(ENERGIES_KEV), photons, p=beam.spectrum)
    columns = ((u - low_mm[0]) / detector.pixel_mm[0]).astype(int)
    filtered = beam.spectra(detector.columns_mm()[0])[columns, levels] / beam.spectrum[levels]
    kept = random.random(photons) < filtered * (directions @ ahead) ** 3

    reach_mm = cylinder.radius_mm + np.hypot(*cylinder.centre_mm)
    starts = source + directions[kept] * (detector.source_axis_mm[0] - reach_mm - 1)
    points, directions, energies_kev = _scattered_out(
        cylinder, starts, directions[kept], ENERGIES_KEV[levels[kept]], random
    )
    forward = directions @ ahead
    hits = points - source + directions * ((depth_mm - (points - source) @ ahead) / forward)[:, None]
    slopes = np.abs(directions @ across / forward - hits @ across / depth_mm)
    columns = np.minimum(np.rint(slopes / SLOPES[1]), len(SLOPES) - 1).astype(int)
    signals = beam.response[np.rint(energies_kev - ENERGIES_KEV[0]).astype(int), columns] * (forward > 0)
    limits = np.column_stack([low_mm, low_mm + size_mm])[::-1]
    return np.histogram2d(hits[:, 2], hits @ across, cells, limits, weights=signals)[0] * np.prod(cells) / photons


def _scattered_out(cylinder, points, directions, energies_kev, random):
    """Those that leave after scattering at least once."""
    rates, cumulative = _tables()
    has_scattered, left = np.zeros(len(points), bool), []
    while len(points):
        mu = np.array([[np.interp(energies_kev, ENERGIES_KEV, rate) for rate in material] for material in rates])
        greatest = mu[int(cylinder.rod_radius_mm > 0), 2]
        points = points + directions * (random.exponential(size=len(points)) / greatest)[:, None]
        water, bone = cylinder.materials(points[:, 0], points[:, 1])
        is_outward = np.sum((points[:, :2] - cylinder.centre_mm) * directions[:, :2], axis=1) > 0
        is_out = ~(water | bone) & is_outward | (np.abs(points[:, 2]) > HALF_LENGTH_MM)
        left.append([values[is_out & has_scattered] for values in (points, directions, energies_kev)])
        # 0 is Compton, 1 Rayleigh, 2 absorbed and 3 nothing.
        events = np.sum(random.random(len(points)) * greatest >= mu[0] * water + mu[1] * bone, axis=0)
        turning = np.flatnonzero((events < 2) & ~is_out)
        place = np.interp(energies_kev[turning], _KEV, np.arange(len(_KEV))) + random.random(len(turning))
        table = np.ravel_multi_index((bone[turning], events[turning], place.astype(int)), (2, 2, len(_KEV)), "clip")
        angles = np.interp(2 * table + random.random(len(turning)), cumulative, np.tile(_ANGLES, 4 * len(_KEV)))
        sideways = np.cross(directions[turning], random.normal(size=(len(turning), 3)))
        sideways *= (np.sin(angles) / np.linalg.norm(sideways, axis=1))[:, None]
        directions[turning] = directions[turning] * np.cos(angles)[:, None] + sideways
        energies_kev[turning] /= 1 + (events[turning] == 0) * energies_kev[turning] / 511 * (1 - np.cos(angles))
        has_scattered[turning] = True
        alive = ~is_out & (events != 2) & (energies_kev > ENERGIES_KEV[0])
        points, directions, energies_kev, has_scattered = (
            a[alive] for a in (points, directions, energies_kev, has_scattered)
        )
    return [np.concatenate(parts) for parts in zip(*left, strict=True)]


@functools.cache
def _tables():
    """Running sums of the rates of the three events; and the angles' distributions, each lifted above the last."""
    rates, distributions = [], []
    for material in DENSITIES:
        events = (xraylib.CS_Compt_CP, xraylib.CS_Rayl_CP, xraylib.CS_Photo_CP)
        rates.append(np.cumsum([mu_per_mm(material, ENERGIES_KEV, event) for event in events], axis=0))
        for differential in (xraylib.DCS_Compt_CP, xraylib.DCS_Rayl_CP):
            for energy in _KEV:
                density = np.array([differential(material, energy, max(a, 0.005)) for a in _ANGLES]) * np.sin(_ANGLES)
                running = np.concatenate([[0], np.cumsum((density[1:] + density[:-1]) * np.diff(_ANGLES))])
                distributions.append(2 * len(distributions) + running / running[-1])
    return rates, np.concatenate(distributions)


def exact_line_integrals(cylinder, beam, geometry, rays=4):
    """[frame, row, column], from the chords of `rays` rays across each pixel and every energy."""
    offsets_mm = ((np.arange(rays) + 0.5) / rays - 0.5) * geometry.pixel_mm[0]
    signals = beam.spectra((beam.detector.columns_mm()[0, :, None] + offsets_mm).ravel()) * beam.response[:, 0]
    signals /= signals.sum(axis=1, keepdims=True)
    mu, frames = np.array([mu_per_mm(material, ENERGIES_KEV) for material in DENSITIES]), []
    for frame, angle in enumerate(geometry.angles_rad):
        u_mm, depth_mm = (
            (geometry.columns_mm()[frame, :, None] + offsets_mm).ravel(),
            geometry.source_detector_mm[frame],
        )
        headings = angle - np.arctan(u_mm / depth_mm)
        chords_mm = []
        for centre_mm, radius_mm in (
            (cylinder.centre_mm, cylinder.radius_mm),
            (cylinder.rod_centre_mm, cylinder.rod_radius_mm),
        ):
            x, y = centre_mm - geometry.sources_mm()[frame, :2]
            chords_mm.append(
                2 * np.sqrt(np.maximum(radius_mm**2 - (x * np.cos(headings) + y * np.sin(headings)) ** 2, 0))
            )
        in_plane = np.column_stack([chords_mm[0] - chords_mm[1], chords_mm[1]]) @ mu
        slants = np.sqrt(1 + geometry.rows_mm()[frame, :, None] ** 2 / (u_mm**2 + depth_mm**2))
        passed = np.array([np.sum(signals * np.exp(-in_plane * slant[:, None]), axis=1) for slant in slants])
        frames.append(-np.log(passed.reshape(len(passed), -1, rays).mean(axis=2)))
    return np.array(frames)


def scatter_and_primary(simulated):
    """Of a scan without noise, as shares of the central ray's signal in air."""
    primary = simulated.scan.air * np.exp(-simulated.primary)
    return simulated.scan.air * np.exp(-simulated.scan.line_integrals) - primary, primary
