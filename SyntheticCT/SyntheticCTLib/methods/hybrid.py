"""An atlas prior with Bayesian intensity estimation.

The registered atlases say which CT numbers are likely at a place, and a model of the MR's signals says which are
likely for what is seen there. The CT follows the product of the two.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.atlases.store import has_sound_atlases, stored_atlases
from SyntheticCTLib.atlases.votes import Comparison, Rule, Votes, fused
from SyntheticCTLib.class_model import ClassModel
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import estimated_hu
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SHAPES, SIGNALS, Slices, Volumes
from SyntheticCTLib.voxelwise import columns_of, draw_samples, has_arrays

FEATURES = SIGNALS + SHAPES
COMPARISON = Comparison(search_mm=2.0, patch_mm=2.0, power=1.5)
DOUBT = 0.03
"""The share of the prior that goes to all classes alike, so that the signals can show what no atlas has there."""
TEMPERING = 0.25
"""The power of the likelihood. The atlases were weighted by the same signals, which must not count twice."""
TYPICAL_WEIGHT = 0.2
"""Of a class's usual HU, beside the atlases' votes in that class."""


@one_blas_thread()
def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    with progress.stage("", 0.0, 0.6):
        samples = draw_samples(pairs, FEATURES, settings.seed)
        model = ClassModel.fit(samples.values, samples, settings)
    with progress.stage("", 0.6, 1.0):
        stored = stored_atlases(pairs, settings.atlases)
    return samples.fitted({**model.arrays, **stored.arrays}, **stored.details)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    return fused(mr, fitted, COMPARISON, lambda working: _bayes_rule(Volumes(working), fitted))


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    model = ClassModel(fitted.arrays)
    has_classes = has_arrays(fitted, contrasts, model.shapes(columns_of(fitted))) and model.is_sound()
    return has_classes and has_sound_atlases(fitted, contrasts)


def _bayes_rule(whole: Volumes, fitted: Fitted) -> Rule:
    arrays = fitted.arrays
    class_hu, counts = arrays["hu"].astype(np.float32), arrays["members"] @ np.exp(arrays["log_weights"])

    def rule(votes: Votes) -> tuple[FloatArray, FloatArray]:
        values = Slices(whole, votes.slices).values(fitted.details["features"], votes.region)
        posteriors = ClassModel(arrays).posteriors((values - arrays["centre"]) / arrays["scale"])
        prior, voted_hu = _by_class(votes.hu, votes.weights, class_hu)
        likelihood = posteriors / (counts[:, None] / counts.sum()).astype(np.float32)
        odds = (prior + DOUBT / len(prior)) * likelihood**TEMPERING
        hu = (voted_hu + TYPICAL_WEIGHT * class_hu[:, None]) / (prior + TYPICAL_WEIGHT)
        return estimated_hu(odds / odds.sum(axis=0), hu, arrays["spread_hu"])

    return rule


@njit(cache=True, nogil=True)
def _by_class(hu: FloatArray, weights: FloatArray, class_hu: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each class's weight, and its sum of weighted HU. A vote is shared between the classes on either side of it."""
    sums = np.zeros((2, len(class_hu), hu.shape[1]), np.float32)
    for voxel, atlas in np.ndindex(hu.shape[1], hu.shape[0]):
        vote, above = hu[atlas, voxel], 0
        while above < len(class_hu) - 1 and class_hu[above] < vote:
            above += 1
        below = max(above - 1, 0)
        share = min(max((vote - class_hu[below]) / max(class_hu[above] - class_hu[below], 1.0), 0.0), 1.0)
        for one, weight in ((below, (1 - share) * weights[atlas, voxel]), (above, share * weights[atlas, voxel])):
            sums[0, one, voxel] += weight
            sums[1, one, voxel] += weight * vote
    return sums[0], sums[1]
