"""An MR as trees see it, and a training patient's samples and running prediction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.threads import in_threads
from SyntheticCTLib import features, patches
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.trees import Trees

Output = TypeVar("Output")

VOXELS_AT_ONCE = 4096
SPACING_TOLERANCE = 0.1
FINAL_TRIM = 0.25
"""In the last pass: a few trees that vote for bone would otherwise raise all soft tissue, and shorten every range."""


def working_grid(mr: PreparedMr, spacing_zyx_mm: FloatArray) -> sitk.Image:
    """The MR's own grid if its voxels are near the size that a model works at, and otherwise one of that size."""
    near = np.abs(mr.spacing_zyx_mm / spacing_zyx_mm - 1) <= SPACING_TOLERANCE
    return images.grid_with_spacing(mr.grid, np.where(near, mr.spacing_zyx_mm, spacing_zyx_mm)[::-1])


def is_sound_spacing(stored: list[float]) -> bool:
    spacing = np.array(stored, float)
    return bool(spacing.shape == (3,) and ((spacing > 0.05) & (spacing < 50)).all())


@dataclass(frozen=True)
class DescribedMr:
    """The features at the centre of every patch."""

    values: FloatArray
    centres: IntArray
    region: BoolArray

    @classmethod
    def of(cls, mr: PreparedMr, channels: FloatArray, chosen: IntArray) -> "DescribedMr":
        centres = patches.patch_centres(mr)
        values = np.empty((len(centres), len(chosen)), np.float16)
        for rows in _batches(len(centres)):
            values[rows] = features.gather(channels, chosen, centres[rows])
        return cls(values, centres, patches.predicted_region(mr))

    def predicted_hu(self, trees: Trees, earlier_hu: FloatArray | None, spacing_zyx_mm: FloatArray) -> FloatArray:
        """One pass. `earlier_hu` is what the pass before it predicted."""
        predicted = np.concatenate(list(self._applied(trees.mean_output, earlier_hu, spacing_zyx_mm)))
        return patches.blended(predicted, self.centres, self.region)

    def final_hu(
        self, trees: Trees, earlier_hu: FloatArray | None, spacing_zyx_mm: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The last pass, and the spread of its trees."""
        batches = self._applied(lambda values: trees.mean_and_spread(values, FINAL_TRIM), earlier_hu, spacing_zyx_mm)
        predicted, spread = map(np.concatenate, zip(*batches, strict=True))
        spreads = np.repeat(spread[:, None], len(patches.PATCH), axis=1)
        hu, spread_hu = (patches.blended(one, self.centres, self.region) for one in (predicted, spreads))
        return hu, np.maximum(spread_hu, 0)

    def _applied(
        self, predict: Callable[[FloatArray], Output], earlier_hu: FloatArray | None, spacing_zyx_mm: FloatArray
    ) -> Iterator[Output]:
        context = None if earlier_hu is None else features.context_channels(earlier_hu, spacing_zyx_mm)
        context_features = features.context_features(spacing_zyx_mm)

        def apply(rows: slice) -> Output:
            values = self.values[rows].astype(np.float32)
            if context is not None:
                values = np.hstack([values, features.gather(context, context_features, self.centres[rows])])
            return predict(values)

        batches = _batches(len(self.centres))
        for _, output in zip(progress.each(batches), in_threads(apply, batches), strict=True):
            yield output


@dataclass(frozen=True)
class TrainingPatient:
    """The samples stay in memory; the whole image waits in `folder` until a pass has to predict it."""

    voxels: IntArray
    values: FloatArray
    targets_hu: FloatArray
    weights: FloatArray
    in_body: BoolArray
    folder: Path

    @classmethod
    def of(
        cls, pair: TrainingPair, candidates: IntArray, count: int, random: np.random.Generator, folder: Path
    ) -> "TrainingPatient":
        channels = features.mr_channels(pair.mr, candidates)
        folder.mkdir()
        np.savez(folder / "described.npz", **vars(DescribedMr.of(pair.mr, channels, candidates)))
        voxels, targets_hu, weights = patches.draw_samples(pair, count, random)
        in_body = pair.mask[tuple(voxels[:, :3].T)]
        return cls(voxels, features.gather(channels, candidates, voxels), targets_hu, weights, in_body, folder)

    def next_context(self, trees: Trees, selected: IntArray, spacing_zyx_mm: FloatArray) -> FloatArray:
        """Runs one more pass over the whole image, and returns the samples' context features."""
        with np.load(self.folder / "described.npz") as stored:
            described = DescribedMr(stored["values"].take(selected, axis=1), stored["centres"], stored["region"])
        earlier = self.folder / "predicted.npy"
        hu = described.predicted_hu(trees, np.load(earlier) if earlier.exists() else None, spacing_zyx_mm)
        np.save(earlier, hu)
        channels = features.context_channels(hu, spacing_zyx_mm)
        return features.gather(channels, features.context_features(spacing_zyx_mm), self.voxels)

    def mae_hu(self, trees: Trees, values: FloatArray) -> float:
        errors = np.abs(trees.mean_output(values, FINAL_TRIM) - self.targets_hu)[:, patches.PATCH_CENTRE]
        return float(np.average(errors, weights=self.weights * self.in_body))


def _batches(count: int) -> list[slice]:
    return [slice(start, start + VOXELS_AT_ONCE) for start in range(0, count, VOXELS_AT_ONCE)]
