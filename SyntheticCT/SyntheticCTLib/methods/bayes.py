"""Bayesian tissue classes, with a Markov random field that draws each voxel towards its neighbours."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.class_model import ClassModel
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import normalised
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SHAPES, SIGNALS
from SyntheticCTLib.voxelwise import columns_of, draw_samples, has_arrays, predict_with

FEATURES = SIGNALS + SHAPES
MEAN_FIELD_STEPS = 3
LIKENESS_HU = 150.0
"""Classes this close count as partly the same tissue, so that the field keeps the gradual edges of bone."""


@one_blas_thread()
def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    samples = draw_samples(pairs, FEATURES, settings.seed)
    model = ClassModel.fit(samples.values, samples, settings)
    return samples.fitted(model.arrays, neighbour_weight=settings.voxels.neighbour_weight)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    model, class_hu = ClassModel(fitted.arrays), fitted.arrays["hu"]
    likeness = fitted.details["neighbour_weight"] * np.exp(-np.abs(class_hu - class_hu[:, None]) / LIKENESS_HU)

    def rule(values: FloatArray, where: BoolArray) -> tuple[FloatArray, FloatArray]:
        beliefs = model.posteriors(values)
        evidence = np.log(beliefs + 1e-12)
        maps = np.zeros((len(beliefs), *where.shape), np.float32)
        for _ in range(MEAN_FIELD_STEPS):
            maps[:, where] = beliefs
            neighbours = 9 * ndimage.uniform_filter(maps, (1, 1, 3, 3))[:, where] - beliefs
            beliefs = normalised(evidence + likeness @ neighbours)
        return model.hu(beliefs)

    return predict_with(rule, mr, fitted, "bayes")


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    model = ClassModel(fitted.arrays)
    return (
        has_arrays(fitted, contrasts, model.shapes(columns_of(fitted)))
        and model.is_sound()
        and math.isfinite(fitted.details["neighbour_weight"])
    )
