"""What the statistical methods share: drawing training voxels, and applying a rule to every voxel of an MR."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.threads import in_threads, one_blas_thread
from SyntheticCTLib.acquisitions import acquisitions_in
from SyntheticCTLib.description import is_sound_spacing, working_grid
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.patches import drawn_voxels, predicted_region
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.voxel_features import Slices, Volumes, column_count

SAMPLES = 60_000
TRAINING_SLICES = 160
"""In all; a patient gives at least `LEAST_SLICES`."""
LEAST_SLICES = 12
VOXELS_AT_ONCE = 60_000
VOXELS_IN_A_BLOCK = 2048
BONE_HU = 200.0
LARGEST_MARROW_MM2 = 3500.0

Rule = Callable[[FloatArray, BoolArray], tuple[FloatArray, FloatArray]]
"""From the standardised features of some slices' voxels, and where in those slices they lie, to HU and its error."""


@dataclass(frozen=True)
class Samples:
    values: FloatArray
    """Standardised."""
    hu: FloatArray
    in_bone: BoolArray
    """Marrow included."""
    weights: FloatArray
    """They undo the preference with which bone, gas and skin were drawn."""
    description: Fitted

    def fitted(self, arrays: Mapping[str, NDArray[Any]], **details: Any) -> Fitted:
        stored = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return Fitted(self.description.arrays | stored, self.description.details | details)


def draw_samples(pairs: Sequence[TrainingPair], features: Sequence[str], seed: int) -> Samples:
    random = np.random.default_rng(seed)
    spacing = np.median([pair.mr.spacing_zyx_mm for pair in pairs], axis=0)
    has_ratios = any(len(members) > 1 for members in acquisitions_in(pairs[0].mr.names))
    features = [name for name in features if has_ratios or name != "share"]
    drawn = []
    with progress.stage("Describing the training MRs", 0.0, 0.5):
        for index in progress.each(range(len(pairs))):
            pair = pairs[index]
            drawn.append(_samples_of(pair.on_grid(working_grid(pair.mr, spacing)), features, len(pairs), random))
    values, hu, in_bone, weights = map(np.concatenate, zip(*drawn, strict=True))
    centre, scale = values.mean(axis=0), np.maximum(values.std(axis=0), 0.05)
    description = Fitted({"centre": centre, "scale": scale}, {"features": features, "spacing_zyx_mm": spacing.tolist()})
    return Samples((values - centre) / scale, hu, in_bone, weights.astype(np.float32), description)


@one_blas_thread()
def predict_with(rule: Rule, mr: PreparedMr, fitted: Fitted, method: str) -> Prediction:
    working = mr.on_grid(working_grid(mr, np.array(fitted.details["spacing_zyx_mm"])))
    whole, region = Volumes(working), predicted_region(working)
    hu, uncertainty_hu = np.full(region.shape, images.AIR_HU, np.float32), np.zeros(region.shape, np.float32)
    occupied = np.flatnonzero(region.any(axis=(1, 2)))
    batches = np.array_split(occupied, min(math.ceil(region.sum() / VOXELS_AT_ONCE), len(occupied)))

    def apply(numbers: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
        values = Slices(whole, numbers).values(fitted.details["features"], region[numbers])
        return rule((values - fitted.arrays["centre"]) / fitted.arrays["scale"], region[numbers])

    for numbers, results in zip(progress.each(batches), in_threads(apply, batches), strict=True):
        slices, rows, columns = np.nonzero(region[numbers])
        hu[numbers[slices], rows, columns], uncertainty_hu[numbers[slices], rows, columns] = results
    hu, uncertainty_hu = (images.regridded(one, working.grid, mr.grid) for one in (hu, uncertainty_hu))
    note = (
        f"The {method} method judges each voxel by its signals and a few measures of its surroundings. Tissues that "
        "look alike, such as marrow and fat, or bone and gas without UTE, can be mixed up."
    )
    return Prediction(np.maximum(hu, images.AIR_HU), (note,), uncertainty_hu)


def in_blocks(of_voxels: Callable[[FloatArray], tuple[FloatArray, FloatArray]]) -> Rule:
    """For a rule that judges each voxel alone, by a table of all classes against the voxels.

    Tables of whole slices take tens of MB in ever new sizes, which the allocator keeps from patient to patient.
    """

    def rule(values: FloatArray, where: BoolArray) -> tuple[FloatArray, FloatArray]:
        starts = range(0, len(values), VOXELS_IN_A_BLOCK)
        hu, error_hu = zip(*(of_voxels(values[start : start + VOXELS_IN_A_BLOCK]) for start in starts), strict=True)
        return np.concatenate(hu), np.concatenate(error_hu)

    return rule


def columns_of(fitted: Fitted) -> int:
    return len(fitted.arrays["centre"])


def has_arrays(fitted: Fitted, contrasts: int, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Whether the features are ones that exist, and these arrays are finite and of these shapes."""
    columns = column_count(fitted.details["features"], contrasts)
    return bool(
        is_sound_spacing(fitted.details["spacing_zyx_mm"])
        and all(
            fitted.arrays[name].shape == shape and 0 not in shape and np.isfinite(fitted.arrays[name]).all()
            for name, shape in {"centre": (columns,), "scale": (columns,), **shapes}.items()
        )
        and (fitted.arrays["scale"] > 0).all()
    )


def _samples_of(
    pair: TrainingPair, features: Sequence[str], patients: int, random: np.random.Generator
) -> tuple[NDArray[Any], ...]:
    known = pair.known(reach_voxels=1)
    occupied = np.flatnonzero(known.any(axis=(1, 2)))
    runs = np.array_split(occupied, min(max(TRAINING_SLICES // patients, LEAST_SLICES), len(occupied)))
    numbers = np.array([random.choice(run) for run in runs])
    known, hu = known[numbers], pair.hu[numbers]
    drawn, weights = drawn_voxels(known, hu, math.ceil(SAMPLES / patients), random)
    where = np.zeros(known.shape, bool)
    where.flat[drawn] = True
    values = Slices(Volumes(pair.mr), numbers).values(features, where)[np.unique(drawn, return_inverse=True)[1]]
    return values, hu.flat[drawn], _with_marrow(hu, pair.mr.spacing_zyx_mm).flat[drawn], weights


def _with_marrow(hu: FloatArray, spacing_zyx_mm: FloatArray) -> BoolArray:
    """Bone and what it encloses, but for a space as large as the skull's or one that holds air."""
    labels, count = morphology.label_in_plane(hu < BONE_HU)
    is_small = np.bincount(labels.ravel()) * spacing_zyx_mm[1:].prod() < LARGEST_MARROW_MM2
    return (hu >= BONE_HU) | (is_small & ~morphology.touching(labels, count, hu < -2 * BONE_HU))[labels]
