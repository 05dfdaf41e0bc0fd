"""Frames of a tilted or turned detector, resampled along their rays on to one that is upright and faces the axis."""

from dataclasses import replace

import numpy as np
from skimage.transform import warp

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.rtk_geometry import rotations

LEAST_KEPT_AREA = 0.5
_RTK_TO_SCANNER = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def upright(scan: Scan, tilts: FloatArray) -> Scan:
    """`tilts` are a `Recording`'s. Only the rectangle that the real detector covers is kept."""
    given = scan.geometry
    turns = _RTK_TO_SCANNER @ rotations(given.angles_rad, tilts[:, 0], tilts[:, 1]).transpose(0, 2, 1)
    own_sources_mm = np.column_stack([tilts[:, 2], given.source_heights_mm, given.source_axis_mm])
    x, y, z = np.einsum("fij,fj->if", turns, own_sources_mm)
    angles_rad = given.angles_rad + np.angle(np.exp(1j * (np.arctan2(x, -y) - given.angles_rad)))
    zeros = np.zeros(len(given))
    # From a real pixel's (column, row, 1) to its ray, along the upright detector's u, v and normal.
    rays = rotations(angles_rad, zeros, zeros) @ _RTK_TO_SCANNER.T @ turns @ _rays_of_pixels(given)
    moved = replace(given, angles_rad=angles_rad, source_axis_mm=np.hypot(x, y), source_heights_mm=z)
    geometry = _covered(moved, rays, scan.provenance.source)
    to_given = np.linalg.solve(rays, _rays_of_pixels(geometry))

    def resampled(frame: FloatArray, matrix: FloatArray) -> FloatArray:
        return warp(frame, matrix, output_shape=geometry.shape, order=3, mode="edge")

    values = np.empty((len(geometry), *geometry.shape), np.float32)
    frames = in_threads(lambda index: resampled(scan.line_integrals[index], to_given[index]), range(len(values)))
    for index, frame in enumerate(frames):
        values[index] = frame
        progress.report(index / len(values))
    air = None if scan.air is None else resampled(scan.air, np.median(to_given, axis=0))
    return replace(scan, line_integrals=values, geometry=geometry, air=air)


def _rays_of_pixels(geometry: Geometry) -> FloatArray:
    """[frame, 3, 3], from (column, row, 1) to the way from the source, along u, v and the normal towards it."""
    rays = np.tile(np.diag([*geometry.pixel_mm, 0.0]), (len(geometry), 1, 1))
    rays[:, :, 2] = np.column_stack(
        [geometry.columns_mm()[:, 0], geometry.rows_mm()[:, 0], -geometry.source_detector_mm]
    )
    return rays


def _covered(given: Geometry, rays: FloatArray, source: str) -> Geometry:
    rows, columns = given.shape
    corners = rays @ np.array([[0, columns - 1, 0, columns - 1], [0, 0, rows - 1, rows - 1], [1, 1, 1, 1]])
    depths_mm = -corners[:, 2]
    distances_mm = depths_mm.mean(axis=1)
    is_on_its_side = np.median(np.abs(rays[:, 1, 0]) - np.abs(rays[:, 0, 0])) > 0
    pixel_mm = given.pixel_mm[::-1] if is_on_its_side else given.pixel_mm
    # Along u and v, the two middle corners bound what every row and column covers.
    edges_mm = np.sort(corners[:, :2] * (distances_mm[:, None] / depths_mm)[:, None], axis=2)[:, :, 1:3]
    counts = np.floor(np.ptp(edges_mm, axis=2).min(axis=0) / pixel_mm + 1 + 1e-6)
    if not (depths_mm.min() > 0 and LEAST_KEPT_AREA <= counts.prod() / (rows * columns) <= 1 / LEAST_KEPT_AREA):
        raise InputError(
            f'The detector of "{source}" is so far from upright that less than half of it can be used. '
            "Check the angles in its geometry; the source must circle RTK's y axis."
        )
    shape = (int(counts[1]), int(counts[0]))
    return replace(
        given, source_detector_mm=distances_mm, centres_mm=edges_mm.mean(axis=2), pixel_mm=pixel_mm, shape=shape
    )
