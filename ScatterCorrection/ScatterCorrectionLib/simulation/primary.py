"""The photons that pass straight through. The tracer is not the reconstruction's, whose faults it would hide."""

import math

import numba
import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.attenuation import BONE, WATER, bone_over_water, bone_share_per_hu, mu_per_mm
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import square_means
from ScatterCorrectionLib.simulation.beam import Beam
from ScatterCorrectionLib.simulation.patient import SOFT_LEVEL, WATER_LEVEL, Patient

SLAB_MM = 5.0
"""Within a slab this thick a ray keeps its height, which is out by 0.2 mm rms at the edge of the cone."""
WATER_STEP_MM = 10.0
BONE_STEP_MM = 2.0
_WATER_MM = np.arange(0, 801, WATER_STEP_MM)
_BONE_MM = np.arange(0, 121, BONE_STEP_MM)


class PrimaryTracer:
    def __init__(self, patient: Patient, beam: Beam) -> None:
        self._patient = patient
        self._occupied = patient.levels.any(axis=3)
        detector = beam.detector
        self._rays = math.ceil(detector.pixel_mm[0] / detector.magnification() / patient.grid.spacing_mm[0] - 0.05)
        """Along each side of a pixel: enough to meet every voxel."""
        self._table = _hardening_table(beam, self._split(detector.columns_mm()[0], detector.pixel_mm[0]))

    def transmission(self, view: Geometry, shares: FloatArray) -> FloatArray:
        """[row, column] of one view, through the phases mixed in those shares."""
        grid = self._patient.grid
        voxel_mm, first_mm = grid.spacing_mm[0], np.array([axis[0] for axis in grid.axes_mm()])
        u_mm = self._split(view.columns_mm()[0], view.pixel_mm[0])
        v_mm = self._split(view.rows_mm()[0], view.pixel_mm[1])
        sine, cosine, depth_mm = np.sin(view.angles_rad[0]), np.cos(view.angles_rad[0]), view.source_detector_mm[0]
        across_mm = np.column_stack([u_mm * cosine - depth_mm * sine, u_mm * sine + depth_mm * cosine])
        line_integrals = np.empty((len(u_mm), len(v_mm)), np.float32)
        _trace(
            self._patient.levels,
            self._occupied,
            shares.astype(np.float32),
            (view.sources_mm()[0] - first_mm) / voxel_mm,
            across_mm / voxel_mm,
            (v_mm / voxel_mm).astype(np.float32),
            max(round(SLAB_MM / voxel_mm), 1),
            (voxel_mm / WATER_LEVEL / WATER_STEP_MM, voxel_mm * bone_share_per_hu() / BONE_STEP_MM),
            self._table,
            line_integrals,
        )
        return square_means(np.exp(-line_integrals), self._rays).T

    def _split(self, centres_mm: FloatArray, pixel_mm: float) -> FloatArray:
        return (centres_mm[:, None] + ((np.arange(self._rays) + 0.5) / self._rays - 0.5) * pixel_mm).ravel()


def _hardening_table(beam: Beam, columns_mm: FloatArray) -> FloatArray:
    """[column, water, bone]: the line integral of a path that a CT equates to that water, and holds that bone."""
    signals = beam.spectra(columns_mm) * beam.response[:, 0]
    water_mm = np.maximum(_WATER_MM[:, None] - bone_over_water() * _BONE_MM, -2 * WATER_STEP_MM)
    passed = np.exp(-water_mm[..., None] * mu_per_mm(WATER) - _BONE_MM[:, None] * mu_per_mm(BONE))
    # The softest photons never leave the tube, and would swamp the corners of the table that no path reaches.
    emitted = beam.spectrum > 1e-5
    shares = signals[:, emitted] / signals[:, emitted].sum(axis=1, keepdims=True)
    return -np.log(np.tensordot(shares, passed[..., emitted], (1, 2))).astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _trace(
    levels: np.ndarray,
    occupied: np.ndarray,
    shares: FloatArray,
    source: FloatArray,
    across: FloatArray,
    heights: FloatArray,
    slab_steps: int,
    to_table: tuple[float, float],
    table: FloatArray,
    line_integrals: FloatArray,
) -> None:
    """Joseph's method, in voxel units. A column's rays lie in one upright plane, so they meet the same voxel rods."""
    sizes, length = (levels.shape[2], levels.shape[1]), levels.shape[3]
    slab_total, slab_bone = np.empty(length + 1, np.float32), np.empty(length + 1, np.float32)
    total, bone = np.empty_like(heights), np.empty_like(heights)
    for column in range(len(across)):
        main = 0 if abs(across[column, 0]) > abs(across[column, 1]) else 1
        run, drift = across[column, main], across[column, 1 - main]
        total[:], bone[:] = 0, 0
        for first in range(0, sizes[main], slab_steps):
            last, is_empty = min(first + slab_steps, sizes[main]), True
            slab_total[:], slab_bone[:] = 0, 0
            for step in range(first, last):
                side = source[1 - main] + (step - source[main]) / run * drift
                for near in range(max(math.floor(side), 0), min(math.floor(side) + 2, sizes[1 - main])):
                    x, y = (step, near) if main == 0 else (near, step)
                    for phase in range(len(shares)):
                        if shares[phase] > 0 and occupied[phase, y, x]:
                            weight = np.float32(shares[phase] * (1 - abs(side - near)))
                            _add_rod(levels[phase, y, x], weight, slab_total, slab_bone)
                            is_empty = False
            if not is_empty:
                reach = np.float32(((first + last - 1) / 2 - source[main]) / run)
                _add_slab(slab_total, slab_bone, np.float32(source[2]), reach, heights, total, bone)
        for row in range(len(heights)):
            path = math.sqrt(run * run + drift * drift + heights[row] ** 2) / abs(run)
            line_integrals[column, row] = _look_up(
                table, column, total[row] * path * to_table[0], bone[row] * path * to_table[1]
            )


@numba.njit(inline="always")
def _add_rod(rod: np.ndarray, weight: float, total: FloatArray, bone: FloatArray) -> None:
    for z in range(len(rod)):
        level = np.float32(rod[z])
        total[z] += weight * level
        bone[z] += weight * max(level - np.float32(SOFT_LEVEL), np.float32(0))


@numba.njit(inline="always")
def _add_slab(
    slab_total: FloatArray,
    slab_bone: FloatArray,
    source_z: float,
    reach: float,
    heights: FloatArray,
    total: FloatArray,
    bone: FloatArray,
) -> None:
    top = np.float32(len(slab_total) - 2)
    for row in range(len(heights)):
        z = min(max(source_z + reach * heights[row], np.float32(0)), top)
        below = np.uint32(z)
        above, share = below + np.uint32(1), z - np.float32(below)
        total[row] += slab_total[below] + share * (slab_total[above] - slab_total[below])
        bone[row] += slab_bone[below] + share * (slab_bone[above] - slab_bone[below])


@numba.njit(inline="always")
def _look_up(table: FloatArray, column: int, water: float, bone: float) -> float:
    """Bilinear, and straight on beyond the table's end."""
    i, j = min(int(water), table.shape[1] - 2), min(int(bone), table.shape[2] - 2)
    thin = table[column, i, j] + (bone - j) * (table[column, i, j + 1] - table[column, i, j])
    thick = table[column, i + 1, j] + (bone - j) * (table[column, i + 1, j + 1] - table[column, i + 1, j])
    return thin + (water - i) * (thick - thin)
