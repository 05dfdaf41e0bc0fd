"""The dual model: bone is outlined first, and one regression serves inside it and another outside."""

from collections.abc import Sequence

from SyntheticCTLib import bone_regressions
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxel_features import SHAPES, SIGNALS, SURROUNDINGS
from SyntheticCTLib.voxelwise import draw_samples, predict_with

FEATURES = SIGNALS + SHAPES + SURROUNDINGS


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    return bone_regressions.fit(draw_samples(pairs, FEATURES, settings.seed), settings.seed)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    return predict_with(bone_regressions.rule_of(fitted), mr, fitted, "dual")


is_sound = bone_regressions.is_sound
