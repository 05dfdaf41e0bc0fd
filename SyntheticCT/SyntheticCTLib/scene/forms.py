"""The jobs that the Synthetic CT panel offers."""

from pathlib import Path

from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.fields import STRUCTURES, NodeField, PathField, TextField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.mask_fields import mask_fields, with_mask
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.scene.validation import validation_form
from SyntheticCTLib.settings import AlignmentSettings, SynthesisSettings, TrainingSettings

FURTHER_CONTRASTS = {"second_mr": "Second MR", "third_mr": "Third MR", "fourth_mr": "Fourth MR"}


def forms() -> list[Form]:
    return [_synthesize(), _train(), validation_form(), _align()]


def _synthesize() -> Form:
    further = "A further contrast. Name each under Contrasts, or keep the order of the model's training."
    inputs = [
        NodeField("mr", "MR", "The MR to make a CT from. The CT gets its grid.", required=True),
        PathField("model", "Model", "A trained model. Without one, tissue classes get fixed CT numbers."),
        *(NodeField(name, label, further, folded=True) for name, label in FURTHER_CONTRASTS.items()),
        *mask_fields("body", "Body", "The body's outline, in place of the one found in the MR."),
        NodeField("structures", "Segments", "For the bulk method to fill with tissues.", STRUCTURES, folded=True),
    ]
    purpose = "Choose an MR and click Apply. A model is optional, and gives the best CT."
    return Form("synthesize", "Make a synthetic CT", purpose, inputs, [SynthesisSettings], _synthesis_arguments)


def _synthesis_arguments(values: Arguments) -> Arguments:
    if "model" in values and not Path(values["model"]).is_file():
        raise InputError("The model's file does not exist. Choose another, or leave it empty.")
    if "model" not in values and values.get("method") in TRAINED_METHODS:
        raise InputError(f"The {values['method']} method needs a model. Choose one, or train one under Job.")
    mrs = [values.pop(name) for name in ("mr", *FURTHER_CONTRASTS) if name in values]
    return with_mask(values, "body") | {"mr": mrs}


def _train() -> Form:
    inputs = [
        PathField("cohort", "Cohort", "One folder a patient, each with an mr and a ct.", "folder"),
        PathField("cohort_list", "Or its list", "A CSV file that lists each patient's MR and CT."),
        PathField("out", "Save model as", "A new file, such as pelvis.doseready.", "new file", required=True),
        TextField("leave_out", "Leave out", "Patients to keep for testing, with commas between them."),
    ]
    purpose = "Learns from patients who have both an MR and a CT. They are read from disk, not from the scene."
    return Form("train", "Train a model", purpose, inputs, [TrainingSettings], _training_arguments)


def _training_arguments(values: Arguments) -> Arguments:
    cohorts = [values.pop(name) for name in ("cohort", "cohort_list") if name in values]
    if len(cohorts) != 1:
        raise InputError("Choose either the cohort's folder or its list.")
    if Path(values["out"]).exists():
        raise InputError("A file of the model's name exists. Choose a new name to train again.")
    leave_out = [name.strip() for name in values.get("leave_out", "").split(",") if name.strip()]
    return values | {"cohort": cohorts[0], "leave_out": leave_out}


def _align() -> Form:
    inputs = [
        NodeField("mr", "MR", "The MR, which stays where it is.", required=True),
        NodeField("ct", "CT", "The same patient's real CT.", required=True),
    ]
    purpose = "Brings a real CT into the MR's pose, as the reference against which a synthetic CT is judged."
    return Form("align", "Align a CT to its MR", purpose, inputs, [AlignmentSettings])
