"""Deformable registration between two patients' MRs.

Two people differ by more than a gradient can follow: a tumour may put a bone 5 cm from its place. So every block
tries every move within its reach, and is then drawn ever harder towards the smoothed moves of its neighbours
(the coupled convex scheme of Heinrich et al., WBIR 2014).
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray, IntArray
from SyntheticCTLib.atlases.volumes import Volume, Warp

COUPLINGS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
SMOOTHING_BLOCKS = 0.85


@dataclass(frozen=True)
class Search:
    step_mm: float
    """The size of the voxels compared."""
    block_mm: float
    reach: tuple[int, int, int]
    """In voxels."""
    stiffness: float
    """The cost of lying one voxel from the neighbours' move."""


def refined(warp: Warp, patient: Volume, atlas: Volume, search: Search) -> Warp:
    reach, factors = np.array(search.reach), patient.factors_to(search.block_mm)
    moved = warp.pulled(atlas, patient.shape + 2 * reach, patient.spacing_mm, -reach)
    costs = _block_costs(patient.values, moved, factors)
    costs = ndimage.uniform_filter(costs, (1, 3, 3, 3), mode="nearest").reshape(len(costs), -1)
    offsets = (np.indices(2 * reach + 1).reshape(3, -1).T - reach).astype(np.float32)
    moves = np.zeros((3, *-(-patient.shape // factors)), np.float32)
    for coupling in COUPLINGS:
        pull = np.float32(search.stiffness * coupling)
        best = offsets[_cheapest(costs, offsets, moves.reshape(3, -1), pull)].T.reshape(moves.shape)
        moves = ndimage.gaussian_filter(best, (0, *[SMOOTHING_BLOCKS] * 3), mode="nearest", truncate=2.5, output=moves)
    moves *= patient.spacing_mm[:, None, None, None]
    return warp.after(Volume(moves, patient.spacing_mm * factors))


def nearest_affine(warp: Warp, weights: Volume) -> Warp:
    """By weighted least squares."""
    points_mm = (np.indices(tuple(weights.shape)).reshape(3, -1).T + 0.5) * weights.spacing_mm
    moves_mm = Warp(np.eye(4)).pulled(warp.field, weights.shape, weights.spacing_mm).reshape(3, -1).T
    roots = np.sqrt(weights.values).reshape(-1, 1)
    change = np.eye(4)
    change[:3] += np.linalg.lstsq(roots * np.c_[points_mm, np.ones(len(points_mm))], roots * moves_mm)[0].T
    return Warp(warp.affine @ change)


@njit(cache=True, fastmath=True, nogil=True)
def _block_costs(fixed: FloatArray, moved: FloatArray, factors: IntArray) -> FloatArray:
    """Each block's mean squared difference, for each offset into `moved`, which is larger by the reach all round."""
    channels, depth, height, width = fixed.shape
    deep, high, wide = factors
    spans = moved.shape[1] - depth + 1, moved.shape[2] - height + 1, moved.shape[3] - width + 1
    costs = np.zeros(
        (spans[0] * spans[1] * spans[2], -(-depth // deep), -(-height // high), -(-width // wide)), np.float32
    )
    sums, share = np.zeros(costs.shape[3] * wide, np.float32), np.float32(1 / (deep * high * wide))
    for k, j in np.ndindex(costs.shape[1:3]):
        for offset, (dz, dy, dx) in enumerate(np.ndindex(spans)):
            sums[:] = 0
            for channel in range(channels):
                for z in range(k * deep, min((k + 1) * deep, depth)):
                    for y in range(j * high, min((j + 1) * high, height)):
                        for x in range(np.uint64(width)):
                            difference = fixed[channel, z, y, x] - moved[channel, z + dz, y + dy, x + np.uint64(dx)]
                            sums[x] += difference * difference
            for i in range(costs.shape[3]):
                total = np.float32(0)
                for x in range(np.uint64(i * wide), np.uint64((i + 1) * wide)):
                    total += sums[x]
                costs[offset, k, j, i] = share * total
    return costs


@njit(cache=True, fastmath=True, nogil=True)
def _cheapest(costs: FloatArray, offsets: FloatArray, moves: FloatArray, pull: np.float32) -> IntArray:
    least, best = np.full(costs.shape[1], 1e30, np.float32), np.zeros(costs.shape[1], np.int32)
    for offset in range(len(offsets)):
        dz, dy, dx = offsets[offset]
        for n in range(len(best)):
            cost = costs[offset, n] + pull * (
                (moves[0, n] - dz) ** 2 + (moves[1, n] - dy) ** 2 + (moves[2, n] - dx) ** 2
            )
            best[n] = offset if cost < least[n] else best[n]
            least[n] = min(cost, least[n])
    return best
