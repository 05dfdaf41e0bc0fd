"""A trained model, and its file: arrays as safetensors, with JSON in the header. Loading one runs no code."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from DoseReadyLib import __version__
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import new_output
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.methods.protocol import Fitted, trained_method_named
from SyntheticCTLib.model_header import HEADER_KEY
from SyntheticCTLib.settings import PreparationSettings
from SyntheticCTLib.training_cts import TrainingCts

FORMAT_VERSION = 3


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
    header = {"format_version": FORMAT_VERSION, "written_by": __version__} | model.summary()
    with new_output(Path(path), overwrite) as draft:
        draft.write_bytes(safetensors.numpy.save(model.fitted.arrays, {HEADER_KEY: json.dumps(header)}))


def load_model(path: Path | str) -> Model:
    if not Path(path).is_file():
        raise InputError(f'There is no model file "{path}". Make one with "doseready train".')
    damaged = InputError(f'"{path}" is not a DoseReady model, or is damaged or cut short. Copy or train it again.')
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        is_known = header["format_version"] <= FORMAT_VERSION and header["method"] in TRAINED_METHODS
        model = _model(header, arrays) if is_known else None
        is_sound = model is None or trained_method_named(model.method).is_sound(model.fitted, model.contrasts)
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise damaged from error
    if model is None:
        raise InputError(
            f'Model "{path}" was made by a newer DoseReady than this one ({__version__}). Upgrade to use it.'
        )
    if not is_sound:
        raise damaged
    return model


def _model(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
    return Model(
        header["method"],
        Fitted(arrays, header["details"], tuple(map(float, header["held_out_mae_hu"]))),
        int(header["contrasts"]),
        int(header["patients"]),
        PreparationSettings.from_values(header["preparation"]),
        header["training_settings"],
        bool(header["simulated"]),
        tuple(map(str, header.get("contrast_names", ()))),
        {name: _range(*values) for name, values in dict(header.get("input_ranges", {})).items()},
        _training_cts(**header.get("training_cts", {})),
    )


def _range(low: float, high: float, count: int) -> list[float]:
    if not (0 <= low <= high < math.inf and count >= 1):
        raise ValueError("not a range")
    return [low, high, count]


def _training_cts(tube_voltages_kv: Sequence[float] = (), **others: Any) -> TrainingCts:
    return TrainingCts(tube_voltages_kv=[float(kv) for kv in tube_voltages_kv], **others)
