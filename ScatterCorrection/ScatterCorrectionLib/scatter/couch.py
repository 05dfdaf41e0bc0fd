"""What a prior lacks of the couch. A little foam is too faint to count as a change, and much of it is outside the field
of view, but a ray that runs along it loses as much as in 20 mm of water.

The couch is the same in every slice, so this is a small linear problem in the plane: cells beneath the patient, seen
best by the rays that miss the patient.
"""

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.scan import WATER_MU_PER_MM

X_EDGES_MM = np.linspace(-360, 360, 19)
DEPTH_EDGES_MM = np.linspace(0, 104, 14)
"""Beneath the patient's back."""
CELLS = (len(X_EDGES_MM) - 1) * (len(DEPTH_EDGES_MM) - 1)
THINNEST_BODY_MM = 20.0
CELL_ERROR_HU, NEIGHBOUR_ERROR_HU = 60.0, 15.0
"""How wrong a prior's couch is expected to be, and how that differs from one cell to the next across the couch."""


def underside_mm(mu: FloatArray, grid: Grid) -> float:
    """The y of the patient's lowest point. A couch's shells and boards are too thin to count."""
    count = round(THINNEST_BODY_MM / grid.spacing_mm[1])
    solid = ndimage.minimum_filter(mu[::2] > WATER_MU_PER_MM / 2, (1, count, 1), mode="constant")
    rows = np.flatnonzero(solid.any(axis=(0, 2)))
    return float(grid.axes_mm()[1][rows[-1] if rows.size else -1]) + THINNEST_BODY_MM / 2


class Couch:
    def __init__(self, geometry: Geometry, underside_mm: float) -> None:
        self._underside_mm = underside_mm
        self._paths_mm = self._paths_through_cells(geometry)

    def cells(self, residuals: FloatArray, errors: FloatArray) -> FloatArray:
        """The attenuation that best explains residual line integrals with these errors, both [frame, row, column]."""
        precisions = errors**-2
        paths_mm, weights = self._paths_mm.reshape(-1, CELLS), precisions.mean(axis=1).ravel()
        across = np.kron(np.eye(len(DEPTH_EDGES_MM) - 1), np.diff(np.eye(len(X_EDGES_MM) - 1), axis=0))
        expected = np.eye(CELLS) / CELL_ERROR_HU**2 + across.T @ across / NEIGHBOUR_ERROR_HU**2
        normal = (paths_mm.T * weights) @ paths_mm + expected * (1000 / WATER_MU_PER_MM) ** 2
        return np.linalg.solve(normal, (residuals * precisions).mean(axis=1).ravel() @ paths_mm).astype(np.float32)

    def line_integrals(self, cells: FloatArray) -> FloatArray:
        """[frame, 1, column]."""
        return (self._paths_mm @ cells)[:, None]

    def _paths_through_cells(self, geometry: Geometry) -> FloatArray:
        """[frame, column, cell]."""
        fan_rad = np.arctan(geometry.columns_mm() / geometry.source_detector_mm[:, None])
        headings = (geometry.angles_rad[:, None] - fan_rad)[..., None] + 1e-6
        x_mm, y_mm, _ = geometry.sources_mm().T[..., None, None]
        crossings = (
            (X_EDGES_MM - x_mm) / -np.sin(headings),
            (self._underside_mm + DEPTH_EDGES_MM - y_mm) / np.cos(headings),
        )
        (x_in, x_out), (y_in, y_out) = (
            [pick(mm[..., :-1], mm[..., 1:], dtype=np.float32) for pick in (np.minimum, np.maximum)] for mm in crossings
        )
        paths_mm = np.minimum(x_out[..., None, :], y_out[..., None]) - np.maximum(x_in[..., None, :], y_in[..., None])
        return np.maximum(paths_mm, 0).reshape(*fan_rad.shape, -1)
