"""Gaussian mixture regression: a mixture over the MR and the CT together, read as the CT given the MR."""

from collections.abc import Sequence

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.mixtures import Mixture, estimated_hu, tissue_classes
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SHAPES, SIGNALS
from SyntheticCTLib.voxelwise import columns_of, draw_samples, has_arrays, in_blocks, predict_with

SPATIAL = (*SHAPES, "place")
HU_SCALE = 200.0
JOINT_STEPS = 10


@one_blas_thread()
def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    samples = draw_samples(pairs, SIGNALS + SPATIAL if settings.voxels.spatial_features else SIGNALS, settings.seed)
    joint = np.c_[samples.values, samples.hu / HU_SCALE]
    classes = tissue_classes(samples.hu)
    mixture, _ = Mixture.by_class(joint, samples.weights, classes, settings.voxels.components, settings.seed)
    for _ in range(JOINT_STEPS):
        mixture = Mixture.of_members(joint, mixture.posteriors(joint) * samples.weights)
    return samples.fitted(mixture._asdict())


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    log_weights, means, covariances = Mixture.stored_in(fitted.arrays)
    of_mr = Mixture(log_weights, means[:, :-1], covariances[:, :-1, :-1])
    slopes = np.linalg.solve(of_mr.covariances, covariances[:, :-1, -1:])[..., 0]
    offsets = means[:, -1] - (slopes * of_mr.means).sum(axis=1)
    variances = covariances[:, -1, -1] - (slopes * covariances[:, :-1, -1]).sum(axis=1)
    slopes_hu, offsets_hu = (HU_SCALE * one.astype(np.float32) for one in (slopes, offsets))
    spread_hu = HU_SCALE * np.sqrt(2 / np.pi * variances)

    @in_blocks
    def rule(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        return estimated_hu(of_mr.posteriors(values), slopes_hu @ values.T + offsets_hu[:, None], spread_hu)

    return predict_with(rule, mr, fitted, "gmr")


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    mixture = Mixture.stored_in(fitted.arrays)
    shapes = Mixture.shapes(len(mixture.means), columns_of(fitted) + 1)
    return has_arrays(fitted, contrasts, shapes) and mixture.is_sound()
