"""Making a CT from the panel and the console."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt

from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.panel.fields import STRUCTURES, Field, NodeField, PathField, TextField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.mask_fields import mask_fields, with_mask
from DoseReadyLib.scene.results import Outputs
from DoseReadyLib.worker.task import Task
from SyntheticCTLib import tasks
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.model_header import method_of
from SyntheticCTLib.published.description import FILE_NAME, read_description
from SyntheticCTLib.published.sources import is_on_hub, is_published
from SyntheticCTLib.settings import SynthesisSettings

FURTHER_CONTRASTS = {"second_mr": "Second MR", "third_mr": "Third MR", "fourth_mr": "Fourth MR"}
SUMMARY_ATTRIBUTE, UNCERTAINTY_ROLE = "DoseReady.Synthesis", "DoseReady.uncertainty"


class TrustField(Field):
    """It is never stored, and is cleared whenever a scene sets the form, which may then name another model."""

    def __init__(self) -> None:
        tip = "Allow a TorchScript model, which can run any code on this computer. It is not saved with the scene."
        super().__init__("trust_model", "Trust the model", tip, qt.QCheckBox(), folded=True)

    def value(self) -> bool | None:
        return bool(self.widget.checked) or None

    def on_change(self, callback: Callable[[], None]) -> None:
        self.widget.connect("toggled(bool)", lambda checked: callback())

    def store(self, parameterNode: Any, key: str) -> None:
        pass

    def load(self, parameterNode: Any, key: str) -> None:
        self.widget.checked = False


class HubField(TextField):
    """It is never stored either: a scene must not choose what is downloaded."""

    def __init__(self) -> None:
        tip = "hf:owner/name or hf:owner/name@revision. Apply downloads it. It is not saved with the scene."
        super().__init__("model_on_hub", "Or on a hub", tip, folded=True)

    def store(self, parameterNode: Any, key: str) -> None:
        pass

    def load(self, parameterNode: Any, key: str) -> None:
        self.widget.text = ""


def synthesis_form() -> Form:
    further = "A further contrast. Name each under Contrasts, or keep the order of the model's training."
    described = f"How a published model wants its input, if it has no {FILE_NAME} of its own."
    inputs = [
        NodeField("mr", "MR", "The MR, or a cone-beam model's scan. The CT gets its grid.", required=True),
        PathField("model", "Model", "A trained model. Without one, tissue classes get fixed CT numbers."),
        *(NodeField(name, label, further, folded=True) for name, label in FURTHER_CONTRASTS.items()),
        *mask_fields("body", "Body", "The body's outline, in place of the one found in the MR."),
        NodeField("structures", "Segments", "For the bulk method to fill with tissues.", STRUCTURES, folded=True),
        PathField("model_folder", "Published model", "A folder with a published network.", "folder", folded=True),
        HubField(),
        PathField("description", "Its description", described, folded=True),
        TrustField(),
    ]
    purpose = "Choose an MR and click Apply. A model is optional, and gives the best CT."
    return Form("synthesize", "Make a synthetic CT", purpose, inputs, [SynthesisSettings], _arguments)


def _arguments(values: Arguments) -> Arguments:
    if "model" in values and not Path(values["model"]).is_file():
        raise InputError("The model's file does not exist. Choose another, or leave it empty.")
    if "model_folder" in values and not Path(values["model_folder"]).is_dir():
        raise InputError("The published model's folder does not exist. Choose another, or leave it empty.")
    if "model_on_hub" in values and not is_on_hub(values["model_on_hub"]):
        raise InputError("Name a model on a hub as hf:owner/name.")
    models = [values.pop(name) for name in ("model", "model_folder", "model_on_hub") if name in values]
    if len(models) > 1:
        raise InputError("Choose one model: a trained one, or under Advanced a published one.")
    if not models and values.get("method") in TRAINED_METHODS:
        raise InputError(f"The {values['method']} method needs a model. Choose one, or train one under Job.")
    mrs = [values.pop(name) for name in ("mr", *FURTHER_CONTRASTS) if name in values]
    return with_mask(values, "body") | {"mr": mrs} | ({"model": models[0]} if models else {})


def synthesis_steps(
    module: str,
    mr: Any,
    model: Path | str | None,
    body: Any,
    structures: Any,
    description: Path | str | None,
    trust_model: bool,
    settings: dict[str, Any],
) -> Steps[Any]:
    SynthesisSettings.from_values(settings)
    mrNodes = list(mr) if isinstance(mr, (list, tuple)) and mr else [mr]
    frame = Frame(mrNodes[0])
    name = f"{mrNodes[0].GetName()} synthetic CT"
    # Whether a model takes an MR or a cone-beam CT is known only once it is loaded.
    mrs = [frame.image(node, f"MR {n}" if n > 1 else "MR", "" if model else "MR") for n, node in enumerate(mrNodes, 1)]
    source = str(model if is_on_hub(model) else absolute(model)) if model else ""
    described, is_trusted = absolute(description) if description else None, trust_model is True
    arguments: dict[str, Any] = {"mrs": mrs, "model": source, "description": described, "trust_model": is_trusted}
    arguments |= {"body": frame.mask(body, mrs[0]), "settings": settings}
    arguments["structures"] = None if structures is None else frame.structures(structures)
    found = yield Call(task_for(source, described, is_trusted), arguments)
    made, summary = provenance_of(found["ct"]), found["summary"]
    notes = tuple(dict.fromkeys([*(note for image in mrs for note in provenance_of(image).notes), *made.notes]))
    headline = (
        f"Synthetic CT by the {summary['method']} method{'' if summary['check']['fit'] else ', of an UNFIT input'}"
    )
    outputs = Outputs(module, frame, headline, notes)
    ctNode = outputs.volume("ct", name, with_provenance(found["ct"], notes=notes), Look.CT, over=mrNodes[0])
    mapNode = outputs.volume("uncertainty", f"{name} uncertainty", found["uncertainty"], Look.UNCERTAINTY, over=ctNode)
    ctNode.SetNodeReferenceID(UNCERTAINTY_ROLE, mapNode.GetID())
    ctNode.SetAttribute(SUMMARY_ATTRIBUTE, json.dumps(summary))
    return ctNode


def check_of(ctNode: Any) -> dict[str, Any]:
    if not (stored := ctNode.GetAttribute(SUMMARY_ATTRIBUTE)):
        raise InputError(f'"{ctNode.GetName()}" has no check. Give a CT that synthesize made.')
    return json.loads(stored) | {"uncertainty": ctNode.GetNodeReference(UNCERTAINTY_ROLE)}


def task_for(source: str, description: Path | None, is_trusted: bool) -> Task:
    if not (source and is_published(source)):
        return tasks.for_methods(tasks.SYNTHESIZE, method_of(Path(source)) if source else "")
    runtimes = [*tasks.ONNX, *["torch"] * is_trusted]
    with suppress(InputError):  # The job itself says what is wrong with a description, or fetches it from the hub.
        is_torchscript = read_description(description or Path(source, FILE_NAME)).can_run_code
        runtimes = ["torch"] * is_trusted if is_torchscript else [*tasks.ONNX]
    return Task(tasks.SYNTHESIZE.module, (*tasks.SYNTHESIZE.packages, *runtimes, *tasks.HUB * is_on_hub(source)))
