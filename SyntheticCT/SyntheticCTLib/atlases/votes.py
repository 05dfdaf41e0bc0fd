"""What each registered atlas says of each voxel, and how much its word weighs there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.threads import in_threads, one_blas_thread
from SyntheticCTLib.atlases.selection import Match, matches_for
from SyntheticCTLib.atlases.store import SIGNAL, atlases_in, channels_of
from SyntheticCTLib.atlases.volumes import Volume
from SyntheticCTLib.description import working_grid
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import estimated_hu
from SyntheticCTLib.patches import predicted_region
from SyntheticCTLib.preparation import PreparedMr

VOXELS_AT_ONCE = 250_000
CENTRE_WEIGHT = 0.3
"""Of the voxel's own squared difference in a patch's distance, beside the patch's mean."""
CONTEXT_MM = 8.0
CONTEXT_WEIGHT = 0.3
SHAPE_WEIGHTS = (0.2, 0.1)
"""Of body and bone, beside the signals."""
NOISE = 80.0
"""A mean squared difference of the stored bytes that means nothing."""
SPREAD_HU = 12.0
"""The error left where all atlases agree: a CT's noise."""
NOTES = (
    "The CT is pieced together from the training patients' CTs: anatomy that none of them has, another MR sequence "
    "and implants give wrong CT numbers.",
    "The model file holds its training patients' images, without names or IDs. Share it only as you would the scans.",
)


@dataclass(frozen=True)
class Comparison:
    """How an atlas's MR is compared with the patient's round a voxel."""

    search_mm: float
    """How far, within the slice, the atlas is searched for patches like the patient's."""
    patch_mm: float
    """The patch's reach from its centre."""
    power: float
    """An atlas weighs as its distance to minus this power."""


@dataclass(frozen=True)
class Votes:
    """A row for each atlas, and a column for each voxel of `region` in `slices`."""

    hu: FloatArray
    weights: FloatArray
    """Each column adds up to 1."""
    slices: IntArray
    region: BoolArray


Rule = Callable[[Votes], tuple[FloatArray, FloatArray]]
"""From votes to HU and its expected error."""


def consensus(votes: Votes) -> tuple[FloatArray, FloatArray]:
    return estimated_hu(votes.weights, votes.hu, np.full(len(votes.hu), SPREAD_HU))


@one_blas_thread()
def fused(
    mr: PreparedMr,
    fitted: Fitted,
    comparison: Comparison,
    rule_for: Callable[[PreparedMr], Rule] = lambda _: consensus,
    deformable: bool = True,
) -> Prediction:
    """`rule_for` is given the MR on the grid that the votes will lie on."""
    working = mr.on_grid(working_grid(mr, np.array(fitted.details["spacing_zyx_mm"])))
    patient, region, rule = channels_of(working), predicted_region(working), rule_for(working)
    with progress.stage("Registering the atlases", 0.0, 0.5):
        matches = matches_for(patient, atlases_in(fitted), fitted.details["fused"], deformable)
    hu, uncertainty_hu = np.full(region.shape, images.AIR_HU, np.float32), np.zeros(region.shape, np.float32)
    runs = np.array_split(np.arange(len(region)), min(-(-region.size // VOXELS_AT_ONCE), len(region)))
    runs = [slices for slices in runs if region[slices].any()]
    results = in_threads(lambda slices: rule(_votes(patient, matches, slices, region[slices], comparison)), runs)
    with progress.stage("Fusing the atlases", 0.5, 1.0):
        for slices in progress.each(runs):
            slab = slice(slices[0], slices[-1] + 1)
            hu[slab][region[slab]], uncertainty_hu[slab][region[slab]] = next(results)
    hu, uncertainty_hu = (images.regridded(one, working.grid, mr.grid) for one in (hu, uncertainty_hu))
    return Prediction(hu, NOTES, uncertainty_hu)


def _votes(patient: Volume, matches: Sequence[Match], slices: IntArray, region: BoolArray, how: Comparison) -> Votes:
    spacing = patient.spacing_mm
    search, patch, context = (
        np.ceil(mm / spacing[1:] - 0.3).astype(int) for mm in (how.search_mm, how.patch_mm, CONTEXT_MM)
    )
    _, rows, columns = images.bounding_box(region)
    inside = region[:, rows, columns]
    signals = len(patient.values) - SIGNAL
    scales = np.array([*SHAPE_WEIGHTS, *[signals**-0.5] * signals], np.float32)[:, None, None, None]
    fixed = scales * patient.values[:, slices[0] : slices[-1] + 1, rows, columns]
    margin = np.r_[0, search]
    where = inside.shape + 2 * margin, spacing, [slices[0], rows.start, columns.start] - margin
    middle = np.s_[:, :, search[0] : search[0] + inside.shape[1], search[1] : search[1] + inside.shape[2]]
    hu, distances = np.empty((2, len(matches), inside.sum()), np.float32)
    for n, match in enumerate(matches):
        mr, ct = scales * match.warp.pulled(match.atlas.mr, *where), match.warp.pulled(match.atlas.ct, *where)[0]
        misfit = ndimage.uniform_filter(((fixed - mr[middle]) ** 2).sum(axis=0), (1, *(2 * context + 1)))
        found = _similar_patches(fixed, mr, ct, NOISE + CONTEXT_WEIGHT * misfit, patch)
        hu[n], distances[n] = (one[inside] for one in found)
    weights = (distances.min(axis=0) / distances) ** how.power
    return Votes(hu, weights / weights.sum(axis=0), slices, region)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _similar_patches(
    fixed: FloatArray, mr: FloatArray, ct: FloatArray, floor: FloatArray, patch: IntArray
) -> tuple[FloatArray, FloatArray]:
    """The mean of the atlas's HU over the search, weighted by distance⁻⁴, and the distance that weighs as much in all.

    `mr` and `ct` are larger than `fixed` by the search's reach.
    """
    channels, depth, height, width = fixed.shape
    high, wide = 2 * patch[0] + 1, 2 * patch[1] + 1
    totals, weights = np.zeros((depth, height, width), np.float32), np.zeros((depth, height, width), np.float32)
    squares = np.zeros((height + high - 1, width), np.float32)
    down, across = np.zeros(width + wide - 1, np.float32), np.empty(width, np.float32)
    share, columns, left = np.float32(1 / (high * wide)), np.uint64(width), np.uint64(patch[1])
    for z, dy, column in np.ndindex(depth, ct.shape[1] - height + 1, ct.shape[2] - width + 1):
        dx = np.uint64(column)
        squares[:] = 0
        for channel in range(channels):
            for y in range(height):
                for x in range(columns):
                    difference = fixed[channel, z, y, x] - mr[channel, z, y + dy, x + dx]
                    squares[y + patch[0], x] += difference * difference
        for y in range(height):
            down[:] = 0
            for row in range(y, y + high):
                for x in range(columns):
                    down[x + left] += squares[row, x]
            across[:] = 0
            for step in range(np.uint64(wide)):
                for x in range(columns):
                    across[x] += down[x + step]
            for x in range(columns):
                nearness = np.float32(1) / (
                    floor[z, y, x] + share * across[x] + np.float32(CENTRE_WEIGHT) * squares[y + patch[0], x]
                )
                weight = (nearness * nearness) * (nearness * nearness)
                weights[z, y, x] += weight
                totals[z, y, x] += weight * ct[z, y + dy, x + dx]
    return totals / weights, np.float32(1) / np.sqrt(np.sqrt(weights))
