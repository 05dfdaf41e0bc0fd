"""What a synthesis method provides. A method is a module; what it learns is arrays and JSON, which `model` stores."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray
from SyntheticCTLib.methods import TRAINED_METHODS, UNTRAINED_METHODS
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings


@dataclass(frozen=True)
class Fitted:
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    held_out_mae_hu: tuple[float, ...] = ()
    """For each training patient, the error of a part of the model that did not see them, if the method has one."""


@dataclass(frozen=True)
class Prediction:
    hu: FloatArray
    """On the prepared MR's grid."""
    notes: tuple[str, ...]
    """What the method could not know."""
    uncertainty_hu: FloatArray | None = None
    """The size of error that the method expects in each voxel, if it has a measure of its own."""


class Method(Protocol):
    def predict(self, mr: PreparedMr, fitted: Fitted) -> Prediction: ...


class TrainedMethod(Method, Protocol):
    def fit(self, pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted: ...

    def is_sound(self, fitted: Fitted, contrasts: int) -> bool:
        """Whether what was read from a file is safe to predict with."""


def method_named(name: str) -> Method:
    return importlib.import_module((UNTRAINED_METHODS | TRAINED_METHODS)[name])


def trained_method_named(name: str) -> TrainedMethod:
    return importlib.import_module(TRAINED_METHODS[name])
