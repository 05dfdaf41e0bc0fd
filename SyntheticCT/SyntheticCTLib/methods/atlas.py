"""Atlases deformed onto the MR. Each voxel takes their CT numbers, weighted by how well their MRs match round it."""

from collections.abc import Sequence

from SyntheticCTLib.atlases.store import has_sound_atlases, stored_atlases
from SyntheticCTLib.atlases.votes import Comparison, fused
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings

COMPARISON = Comparison(search_mm=0.0, patch_mm=1.0, power=1.5)


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    return stored_atlases(pairs, settings.atlases)


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    return fused(mr, fitted, COMPARISON)


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    return has_sound_atlases(fitted, contrasts)
