"""The jobs that the Synthetic CT panel offers."""

from pathlib import Path

from DoseEvaluationLib.scene.form_parts import file_field
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.fields import NodeField, PathField, TextField
from DoseReadyLib.scene.panel.form import Arguments, Form
from SyntheticCTLib.scene.mr_only_forms import mr_only_forms
from SyntheticCTLib.scene.synthesis import synthesis_form
from SyntheticCTLib.scene.validation import validation_form
from SyntheticCTLib.settings import AlignmentSettings, TrainingSettings


def forms() -> list[Form]:
    return [synthesis_form(), _train(), validation_form(), _align(), *mr_only_forms()]


def _train() -> Form:
    inputs = [
        PathField("cohort", "Cohort", "One folder a patient, each with an mr and a ct.", "folder"),
        PathField("cohort_list", "Or its list", "A CSV file that lists each patient's MR and CT."),
        PathField("out", "Save model as", "A new file, such as pelvis.doseready.", "new file", required=True),
        TextField("leave_out", "Leave out", "Patients to keep for testing, with commas between them."),
        file_field(TrainingSettings, "ct_calibration"),
        file_field(TrainingSettings, "start_from"),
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
