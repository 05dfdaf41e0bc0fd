"""A trained model, and its file: arrays as safetensors, with JSON in the header. Loading one runs no code."""

import json
from dataclasses import dataclass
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

FORMAT_VERSION = 2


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

    def summary(self) -> dict[str, Any]:
        """Everything but the arrays. Nothing in it identifies a patient."""
        return {
            "method": self.method,
            "contrasts": self.contrasts,
            "contrast_names": list(self.contrast_names),
            "patients": self.patients,
            "simulated": self.simulated,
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
    )
