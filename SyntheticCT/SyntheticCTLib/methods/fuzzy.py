"""Fuzzy c-means: clusters found in the MRs alone, each then given the CT number that its members had."""

from collections.abc import Sequence

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import estimated_hu, normalised, typical_hu
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SIGNALS
from SyntheticCTLib.voxelwise import columns_of, draw_samples, has_arrays, in_blocks, predict_with

FEATURES = (*SIGNALS, "skin", "depth", "bone", "bone nearby", "enclosed")
FUZZINESS = 1.3
"""The usual 2 makes every voxel a member of every cluster, in this many dimensions."""
SIGNAL_WEIGHT = 2.5
STEPS = 5


@one_blas_thread()
def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    from sklearn.cluster import kmeans_plusplus

    samples = draw_samples(pairs, FEATURES, settings.seed)
    emphasis = np.ones(samples.values.shape[1], np.float32)
    emphasis[: len(pairs[0].mr.contrasts)] = SIGNAL_WEIGHT
    values = samples.values * emphasis
    centres, _ = kmeans_plusplus(values[::4], settings.voxels.clusters, random_state=settings.seed)
    for _ in range(STEPS):
        pulls = _memberships(values, centres) ** FUZZINESS
        centres = pulls @ values / pulls.sum(axis=1, keepdims=True)
    typical = typical_hu(_memberships(values, centres) * samples.weights, samples.hu)
    return samples.fitted({"emphasis": emphasis, "clusters": centres} | typical)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    arrays = fitted.arrays

    @in_blocks
    def rule(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        memberships = _memberships(values * arrays["emphasis"], arrays["clusters"])
        return estimated_hu(memberships, arrays["hu"], arrays["spread_hu"])

    return predict_with(rule, mr, fitted, "fuzzy")


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    count, columns = len(fitted.arrays["clusters"]), columns_of(fitted)
    shapes = {"emphasis": (columns,), "clusters": (count, columns), "hu": (count,), "spread_hu": (count,)}
    return has_arrays(fitted, contrasts, shapes)


def _memberships(values: FloatArray, centres: FloatArray) -> FloatArray:
    squared = (values**2).sum(axis=1) - 2 * centres @ values.T + (centres**2).sum(axis=1)[:, None]
    return normalised(np.log(np.maximum(squared, 1e-4)) / (1 - FUZZINESS))
