"""Principal components of many features, the discriminant directions among them, and tissue classes along those."""

from collections.abc import Sequence

import numpy as np

from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.class_model import ClassModel
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import tissue_classes
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SHAPES, SIGNALS, SURROUNDINGS
from SyntheticCTLib.voxelwise import columns_of, draw_samples, has_arrays, in_blocks, predict_with

FEATURES = SIGNALS + SHAPES + SURROUNDINGS
KEPT_VARIANCE = 0.995
DIRECTIONS = 7


@one_blas_thread()
def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    samples = draw_samples(pairs, FEATURES, settings.seed)
    projection = PCA(KEPT_VARIANCE, svd_solver="covariance_eigh").fit(samples.values).components_.T
    classes = tissue_classes(samples.hu)
    if classes.any():
        directions = LinearDiscriminantAnalysis().fit(samples.values @ projection, classes).scalings_
        projection = (projection @ directions[:, :DIRECTIONS]).astype(np.float32)
    model = ClassModel.fit(samples.values @ projection, samples, settings)
    return samples.fitted({"projection": projection, **model.arrays})


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    model, projection = ClassModel(fitted.arrays), fitted.arrays["projection"]
    rule = in_blocks(lambda values: model.hu(model.posteriors(values @ projection)))
    return predict_with(rule, mr, fitted, "discriminant")


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    model, directions = ClassModel(fitted.arrays), fitted.arrays["projection"].shape[1]
    shapes = model.shapes(directions) | {"projection": (columns_of(fitted), directions)}
    return has_arrays(fitted, contrasts, shapes) and model.is_sound()
