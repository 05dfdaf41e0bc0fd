"""Widens the narrow side of a shifted detector with the rays that were measured from the opposite direction.

Weights that rise over a few pixels turn any mismatch between opposite frames, and their own coarse sampling, into a
disc or ring on the axis. With borrowed rays they can rise slowly.
"""

import math

import numpy as np

from DoseReadyLib.arrays import FloatArray, IntArray
from ScatterCorrectionLib.scan import Scan


def borrowed_columns(scan: Scan, part: slice, side: int, count: int) -> FloatArray:
    """[frame, row, column], outwards from the edge at negative (−1) or positive (1) u, shifted to meet it."""
    edge = 0 if side < 0 else -1
    u_mm = scan.geometry.of_frames(part).columns_mm()[:, edge, None]
    opposite = _opposite_rays(scan, part, u_mm + side * np.arange(count + 1) * scan.geometry.pixel_mm[0])
    return opposite[..., 1:] + (scan.line_integrals[part, :, edge] - opposite[..., 0])[..., None]


def _opposite_rays(scan: Scan, part: slice, u_mm: FloatArray) -> FloatArray:
    geometry, (rows, columns) = scan.geometry, scan.geometry.shape
    own, angles = geometry.of_frames(part), geometry.angles_rad % math.tau
    order = np.pad(np.argsort(angles), 1, mode="wrap")
    known = angles[order] + math.tau * np.pad(np.zeros(len(angles)), 1, constant_values=(-1, 1))
    fan = np.arctan(u_mm / own.source_detector_mm[:, None])
    places = np.interp((own.angles_rad[:, None] + math.pi - 2 * fan) % math.tau, known, np.arange(len(known)))
    result = np.zeros((len(own), rows, u_mm.shape[1]), np.float32)
    for index, frame_weight in _neighbours(places, len(known)):
        other = order[index][:, None]
        across_mm = -np.tan(fan[:, None]) * geometry.source_detector_mm[other] - geometry.centres_mm[other, 0]
        along_mm = own.rows_mm()[..., None] - geometry.centres_mm[other, 1]
        for row, row_weight in _neighbours(along_mm / geometry.pixel_mm[1] + (rows - 1) / 2, rows):
            for column, column_weight in _neighbours(across_mm / geometry.pixel_mm[0] + (columns - 1) / 2, columns):
                result += scan.line_integrals[other, row, column] * row_weight * (frame_weight[:, None] * column_weight)
    return result


def _neighbours(places: FloatArray, count: int) -> list[tuple[IntArray, FloatArray]]:
    """The two indices round each place, with their weights."""
    held = np.clip(places, 0, count - 1)
    below = held.astype(int)
    fraction = (held - below).astype(np.float32)
    return [(below, 1 - fraction), (np.minimum(below + 1, count - 1), fraction)]
