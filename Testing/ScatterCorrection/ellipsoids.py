"""A phantom of upright ellipsoids, whose line integrals are known in closed form."""

from dataclasses import dataclass, replace

import numpy as np

from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan, square_means


@dataclass(frozen=True)
class Ellipsoid:
    name: str
    centre_mm: tuple
    radii_mm: tuple
    added_hu: float
    """On top of whatever it lies in."""

    def radius_on(self, grid, grown_mm=0.0):
        """[z, y, x]: 1 on the surface."""
        x, y, z = (
            np.square((axis - centre) / (radius + grown_mm), dtype=np.float32)
            for axis, centre, radius in zip(grid.axes_mm(), self.centre_mm, self.radii_mm, strict=True)
        )
        return np.sqrt(x + y[:, None] + z[:, None, None])


def phantom(width_mm=220.0, length_mm=600.0):
    """A body of water, and inserts that no mirror or quarter turn maps on to each other."""
    scale = width_mm / 220
    inserts = [
        ("Lung", (-55, -10, 0), 22, -750),
        ("Bone", (10, 48, -10), 15, 1000),
        ("Fat", (58, -15, 15), 16, -100),
        ("Air", (0, -48, -35), 13, -1000),
        ("Tumour", (45, 28, 45), 13, 100),
        ("On the axis", (2, -1, 20), 13, 300),
    ]
    return [
        Ellipsoid("Water", (2, 1, 0), (width_mm / 2, width_mm * 0.38, length_mm / 2), 1000),
        *(Ellipsoid(n, (x * scale + 0.3, y * scale - 0.4, z + 0.2), (r,) * 3, hu) for n, (x, y, z), r, hu in inserts),
    ]


def exact_projections(ellipsoids, geometry, rays_per_side=2):
    """Each pixel is the mean over a square of rays."""
    fine = replace(
        geometry,
        shape=tuple(count * rays_per_side for count in geometry.shape),
        pixel_mm=tuple(size / rays_per_side for size in geometry.pixel_mm),
    )
    frames = np.empty((len(geometry), *geometry.shape), np.float32)
    views = zip(
        fine.angles_rad, fine.source_detector_mm, fine.sources_mm(), fine.columns_mm(), fine.rows_mm(), strict=True
    )
    for index, (angle, distance, source, u, v) in enumerate(views):
        rays = (u * np.cos(angle) - distance * np.sin(angle), u * np.sin(angle) + distance * np.cos(angle), v)
        total = np.zeros(fine.shape)
        for shape in ellipsoids:
            # In units of the radii it is a ball, which source + t × ray meets where a t² + 2 b t + c = 0.
            start = (source - shape.centre_mm) / shape.radii_mm
            x, y, z = (ray / radius for ray, radius in zip(rays, shape.radii_mm, strict=True))
            hit = (start[0] * y - start[1] * x) ** 2 < x**2 + y**2
            a = (x**2 + y**2)[hit] + z[:, None] ** 2
            b = (start[0] * x + start[1] * y)[hit] + start[2] * z[:, None]
            total[:, hit] += shape.added_hu * 2 * np.sqrt(np.maximum(b**2 - a * (start @ start - 1), 0)) / a
        lengths_mm = np.sqrt(distance**2 + u**2 + v[:, None] ** 2)
        frames[index] = square_means(total * lengths_mm * WATER_MU_PER_MM / 1000, rays_per_side)
    return frames


def exact_scan(ellipsoids, geometry, rays_per_side=2):
    return Scan(exact_projections(ellipsoids, geometry, rays_per_side), geometry)


def voxelised(ellipsoids, grid, samples_per_side=3):
    """Attenuation per mm, as the mean over a cube of points in each voxel."""
    offsets = (np.indices((samples_per_side,) * 3).reshape(3, -1).T + 0.5) / samples_per_side - 0.5
    hu = np.zeros(grid.shape, np.float32)
    for shape in ellipsoids:
        box, part = _box_round(shape, grid, max(grid.spacing_mm))
        for offset in offsets:
            moved = replace(part, centre_mm=tuple(part.centre_mm + offset * grid.spacing_mm))
            hu[box] += np.float32(shape.added_hu) * (shape.radius_on(moved) < 1)
    return hu * np.float32(WATER_MU_PER_MM / 1000 / len(offsets))


def region_errors(mu, grid, ellipsoids, seen=True):
    """The error of each region's mean in HU, away from edges, and the distance in mm of each insert's centroid."""
    body, *inserts = ellipsoids
    hu, margin_mm = 1000 * (mu / WATER_MU_PER_MM - 1), 2 * max(grid.spacing_mm)
    water = (body.radius_on(grid, -2 * margin_mm) < 1) & seen
    errors_hu, errors_mm = {}, {}
    for insert in inserts:
        box, part = _box_round(insert, grid, 2 * margin_mm)
        near = insert.radius_on(part, margin_mm) < 1
        water[box] &= ~near
        errors_hu[insert.name] = float(hu[box][insert.radius_on(part, -margin_mm) < 1].mean() - insert.added_hu)
        # Taking the insert's edge at half its contrast keeps faint shading round it out of the centroid.
        mass = np.clip(2 * hu[box] / insert.added_hu - 0.5, 0, 1) * near
        profiles = mass.sum(axis=(0, 1)), mass.sum(axis=(0, 2)), mass.sum(axis=(1, 2))
        centroid = [axis @ profile / mass.sum() for axis, profile in zip(part.axes_mm(), profiles, strict=True)]
        errors_mm[insert.name] = float(np.linalg.norm(np.subtract(centroid, insert.centre_mm)))
    return {body.name: float(hu[water].mean())} | errors_hu, errors_mm


def _box_round(shape, grid, margin_mm):
    """The slices [z, y, x] of the grid that hold the shape, and their own grid."""
    axes = grid.axes_mm()
    kept = [
        np.flatnonzero(np.abs(axis - centre) <= radius + margin_mm)
        for axis, centre, radius in zip(axes, shape.centre_mm, shape.radii_mm, strict=True)
    ]
    centre_mm = tuple(axis[indices].mean() for axis, indices in zip(axes, kept, strict=True))
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in kept[::-1])
    return box, replace(grid, size=tuple(map(len, kept)), centre_mm=centre_mm)
