"""A trained model, and its file: arrays as safetensors, with JSON in the header. Loading one runs no code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from DoseReadyLib.model_files import ModelFormat
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.methods.protocol import Fitted, trained_method_named
from SyntheticCTLib.model_header import HEADER_KEY
from SyntheticCTLib.settings import PreparationSettings
from SyntheticCTLib.training_cts import TrainingCts

_FORMAT = ModelFormat(HEADER_KEY, 3, "DoseReady", "train")


@dataclass(frozen=True)
class Model:
    method: str
    fitted: Fitted
    contrasts: int
    """How many MRs it takes, in the order that it was trained with."""
    patients: int
    preparation: PreparationSettings
    training_settings: dict[str, Any]
    simulated: bool = False
    """Whether every training patient was generated."""
    contrast_names: tuple[str, ...] = ()
    """One for each MR, "" where it is unknown. Empty if none is known."""
    input_ranges: dict[str, list[float]] = field(default_factory=dict)
    """The `checks.resemblance.Ranges` of its training inputs. Empty in a model of format 1 or 2."""
    training_cts: TrainingCts = field(default_factory=TrainingCts)

    def notes(self) -> list[str]:
        note = f"The model was trained on {self.patients} {'simulated ' if self.simulated else ''}patient(s)."
        notes = [f"{note} It says nothing about a real patient." if self.simulated else note]
        if not self.input_ranges:
            notes.append(
                "The model holds no statistics of its inputs to compare this one with. Train it again for that."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        """Everything but the arrays. Nothing in it identifies a patient."""
        return {
            "method": self.method,
            "contrasts": self.contrasts,
            "contrast_names": list(self.contrast_names),
            "patients": self.patients,
            "simulated": self.simulated,
            "input_ranges": self.input_ranges,
            "training_cts": vars(self.training_cts),
            "preparation": self.preparation.values(),
            "training_settings": self.training_settings,
            "details": self.fitted.details,
            "held_out_mae_hu": [round(mae_hu, 1) for mae_hu in self.fitted.held_out_mae_hu],
        }


def save_model(model: Model, path: Path | str, overwrite: bool = False) -> None:
    _FORMAT.save(path, model.summary(), model.fitted.arrays, overwrite)


def load_model(path: Path | str) -> Model:
    return _FORMAT.load(path, _model)


def _model(header: dict[str, Any], arrays: dict[str, Any]) -> Model | None:
    if header["method"] not in TRAINED_METHODS:
        return None
    model = Model(
        header["method"],
        Fitted(arrays, header["details"], tuple(map(float, header["held_out_mae_hu"]))),
        int(header["contrasts"]),
        int(header["patients"]),
        # A model from before that setting learned without it.
        PreparationSettings.from_values({"scale_ute_by_soft_tissue": False} | header["preparation"]),
        dict(header["training_settings"]),
        bool(header["simulated"]),
        tuple(map(str, header.get("contrast_names", ()))),
        {name: _range(*values) for name, values in dict(header.get("input_ranges", {})).items()},
        _training_cts(**header.get("training_cts", {})),
    )
    is_named = len(model.contrast_names) in (0, model.contrasts)
    if not (is_named and trained_method_named(model.method).is_sound(model.fitted, model.contrasts)):
        raise ValueError("not sound")
    return model


def _range(low: float, high: float, count: int) -> list[float]:
    if not (0 <= low <= high < math.inf and count >= 1):
        raise ValueError("not a range")
    return [low, high, count]


def _training_cts(tube_voltages_kv: Sequence[float] = (), **others: Any) -> TrainingCts:
    if not all(isinstance(value, type(getattr(TrainingCts(), name))) for name, value in others.items()):
        raise TypeError("not a record of training CTs")
    return TrainingCts(tube_voltages_kv=[float(kv) for kv in tube_voltages_kv], **others)
