"""A trained ScatterNet, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from DoseReadyLib import __version__
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.scatter.array_files import FAULTS, read_arrays, read_header, write_arrays
from ScatterCorrectionLib.scatter.forms import FORMS
from ScatterCorrectionLib.scatter.protocols import ScanProtocol

FORMAT_VERSION = 1
HEADER_KEY = "doseready_scatter"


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
    header = {"format_version": FORMAT_VERSION, "written_by": __version__} | model.summary()
    write_arrays(Path(path), model.weights, HEADER_KEY, header, overwrite)


def load_model(path: Path | str) -> ScatterModel:
    if not Path(path).is_file():
        raise InputError(f'There is no model file "{path}". Make one with "doseready train-scatter".')
    damaged = InputError(
        f'"{path}" is not a ScatterNet model, or is damaged or cut short. Copy it again, or make one with '
        '"doseready train-scatter".'
    )
    try:
        header = read_header(Path(path), HEADER_KEY)
        model = _model(header, read_arrays(Path(path))) if header["format_version"] <= FORMAT_VERSION else None
        is_sound = model is None or (model.protocols and _weights_fit(model))
    except FAULTS as error:
        raise damaged from error
    if model is None:
        raise InputError(
            f'Model "{path}" was made by a newer DoseReady than this one ({__version__}). Upgrade to use it.'
        )
    if not is_sound:
        raise damaged
    return model


def _model(header: dict[str, Any], weights: dict[str, NDArray[Any]]) -> ScatterModel:
    return ScatterModel(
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


def _weights_fit(model: ScatterModel) -> bool:
    from DoseReadyLib.networks.weights import weights_fit
    from ScatterCorrectionLib.scatter.unet import ScatterNet

    form = FORMS[model.form]
    return weights_fit(ScatterNet(form.inputs, form.outputs), model.weights)
