"""A trained ScatterNet, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from DoseReadyLib.model_files import ModelFormat
from ScatterCorrectionLib.scatter.forms import FORMS
from ScatterCorrectionLib.scatter.protocols import ScanProtocol

HEADER_KEY = "doseready_scatter"
_FORMAT = ModelFormat(HEADER_KEY, 1, "ScatterNet", "train-scatter")


@dataclass(frozen=True, eq=False)
class ScatterModel:
    form: str
    weights: dict[str, NDArray[Any]]
    protocols: tuple[ScanProtocol, ...]
    """Of the scans that it learned from."""
    training_patients: int
    validation_patients: int
    simulated: bool
    """Whether every scan was."""
    validation_loss: float
    """The mean squared error in the line integrals of the patients kept aside, against the prior-based correction."""
    steps: int
    training_settings: dict[str, Any]

    def notes(self) -> list[str]:
        note = f"Scatter was removed by a ScatterNet trained on {self.training_patients} patient(s)."
        return [f"{note} Their scans were simulated, so it is unproven on a real scanner." if self.simulated else note]

    def summary(self) -> dict[str, Any]:
        """Everything but the weights. Nothing in it identifies a patient."""
        values = {name: value for name, value in vars(self).items() if name != "weights"}
        return values | {"protocols": [vars(protocol) for protocol in self.protocols]}


def save_model(model: ScatterModel, path: Path | str, overwrite: bool = False) -> None:
    _FORMAT.save(path, model.summary(), model.weights, overwrite)


def load_model(path: Path | str) -> ScatterModel:
    return _FORMAT.load(path, _model)


def _model(header: dict[str, Any], weights: dict[str, NDArray[Any]]) -> ScatterModel:
    model = ScatterModel(
        str(header["form"]),
        weights,
        tuple(ScanProtocol.from_values(values) for values in header["protocols"]),
        int(header["training_patients"]),
        int(header["validation_patients"]),
        bool(header["simulated"]),
        float(header["validation_loss"]),
        int(header["steps"]),
        dict(header["training_settings"]),
    )
    if not (model.protocols and _weights_fit(model)):
        raise ValueError("not sound")
    return model


def _weights_fit(model: ScatterModel) -> bool:
    from DoseReadyLib.networks.weights import weights_fit
    from ScatterCorrectionLib.scatter.unet import ScatterNet

    form = FORMS[model.form]
    return weights_fit(ScatterNet(form.inputs, form.outputs), model.weights)
