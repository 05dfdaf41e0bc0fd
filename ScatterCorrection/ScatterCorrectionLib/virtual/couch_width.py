"""The couch beyond the sides of the field of view: as thick as it is inside, and as wide as the projections say."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual.equipment import Equipment
from ScatterCorrectionLib.virtual.volumes import Volume

REACH_MM, STRIP_MM = 350.0, 9.0
"""How far from the axis an edge is looked for, and how finely."""
FRAMES = 180
SHADING_MM = 40.0
"""On the detector. What is smoother than this may be scatter."""
LEAST_COLUMNS = 5
SUNKEN_MM = 12.0
"""The couch may begin this far above the back of the outline, which takes a top that touches the skin for skin."""


def widened(equipment: Equipment, body: BoolArray, patient: Volume, scan: Scan) -> Volume:
    """In HU above air. `body` is on the equipment's grid, and `patient` a whole CT without a couch."""
    own = equipment.above_air
    added = max(round(REACH_MM / own.grid.spacing_mm[0] - own.grid.size[0] / 2), 0)
    grid = replace(own.grid, size=(own.grid.size[0] + 2 * added, *own.grid.size[1:]))
    seen = np.pad(own.values, ((0, 0), (0, 0), (added, added)))
    section, clear = seen[len(seen) // 2], np.pad(equipment.clear, ((0, 0), (added, added)))
    back = np.flatnonzero(body.any(axis=2).mean(axis=0) > 0.25).max(initial=0)
    thickness = np.zeros(len(section), np.float32)
    for row in range(max(back - round(SUNKEN_MM / grid.spacing_mm[1]), 0), len(section)):
        if clear[row].sum() >= LEAST_COLUMNS:
            thickness[row] = np.median(section[row, clear[row]])
    if not thickness.any():
        return own
    unseen = thickness[:, None] * ~clear
    between = _between_edges(section * clear, unseen, replace(grid, size=(*grid.size[:2], 1)), patient, scan)
    return Volume(np.where(clear, seen, np.maximum(seen, unseen * between)), grid)


def _between_edges(seen: FloatArray, unseen: FloatArray, plane: Grid, patient: Volume, scan: Scan) -> BoolArray:
    """For each column. Tries every pair of edges against the mean of the detector's middle rows."""
    scan = scan.of_frames(slice(None, None, max(len(scan.geometry) // FRAMES, 1)))
    (rows, columns), (width_mm, height_mm) = scan.geometry.shape, scan.geometry.pixel_mm
    middle = scan.line_integrals[:, rows // 3 : rows - rows // 3]
    geometry = replace(scan.geometry, shape=(1, columns), pixel_mm=(width_mm, height_mm * middle.shape[1]))
    plane = replace(plane, spacing_mm=(*plane.spacing_mm[:2], 4 * rows * height_mm))
    per_hu = np.float32(scan.assumed_water_mu_per_mm / -AIR_HU)
    measured = middle.mean(axis=1)
    trust = np.exp(-measured / 2)

    def sharp(line_integrals: FloatArray) -> FloatArray:
        return (trust * (line_integrals - ndimage.gaussian_filter1d(line_integrals, SHADING_MM / width_mm))).ravel()

    def shadow(above_air: FloatArray, grid: Grid = plane) -> FloatArray:
        return sharp(project(above_air.reshape(grid.shape) * per_hu, grid, geometry)[:, 0])

    residual = sharp(measured) - shadow(patient.values - np.float32(AIR_HU), patient.grid) - shadow(seen)
    x_mm = plane.axes_mm()[0]
    edges_mm = np.arange(0, REACH_MM, STRIP_MM)
    left, right = (
        np.array([shadow(unseen * (side & (np.abs(x_mm) < edge_mm))) for edge_mm in edges_mm])
        for side in (x_mm < 0, x_mm >= 0)
    )
    of_left, of_right = (np.square(side).sum(axis=1) - 2 * side @ residual for side in (left, right))
    errors = of_left[:, None] + of_right + 2 * left @ right.T
    first, last = edges_mm[np.array(np.unravel_index(errors.argmin(), errors.shape))]
    return (x_mm > -first) & (x_mm < last)
