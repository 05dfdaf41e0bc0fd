"""Patch-based fusion: each voxel takes the CT numbers of the atlases' nearby patches that look most like its own."""

from collections.abc import Sequence

from SyntheticCTLib.atlases.store import has_sound_atlases, stored_atlases
from SyntheticCTLib.atlases.votes import Comparison, fused
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings

COMPARISONS = {
    "deformable": Comparison(search_mm=4.0, patch_mm=2.0, power=2.0),
    "affine": Comparison(search_mm=6.0, patch_mm=2.0, power=2.0),
}
"""An affine alignment leaves more for the search to find."""


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    stored = stored_atlases(pairs, settings.atlases)
    return Fitted(stored.arrays, stored.details | {"alignment": settings.atlases.patch_alignment})


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    alignment = fitted.details["alignment"]
    return fused(mr, fitted, COMPARISONS[alignment], deformable=alignment == "deformable")


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    return has_sound_atlases(fitted, contrasts) and fitted.details["alignment"] in COMPARISONS
