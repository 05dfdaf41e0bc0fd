"""Bone found in the Radon domain, by what the rays through each voxel meet; then a regression inside it and outside."""

from collections.abc import Sequence

from SyntheticCTLib import bone_regressions
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SIGNALS
from SyntheticCTLib.voxelwise import draw_samples, predict_with

FEATURES = (*SIGNALS, "skin", "depth", "rays")


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    return bone_regressions.fit(draw_samples(pairs, FEATURES, settings.seed), settings.seed)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    return predict_with(bone_regressions.rule_of(fitted), mr, fitted, "sinogram")


is_sound = bone_regressions.is_sound
