"""The jobs that the Synthetic CT panel offers."""

from DoseEvaluationLib.scene.form_parts import cohort_fields, file_field, require_new_model, with_cohort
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
        *cohort_fields(
            "One folder a patient, each with an mr and a ct.", "A CSV file that lists each patient's MR and CT."
        ),
        PathField("out", "Save model as", "A new file, such as pelvis.doseready.", "new file", required=True),
        TextField("leave_out", "Leave out", "Patients to keep for testing, with commas between them."),
        file_field(TrainingSettings, "ct_calibration"),
        file_field(TrainingSettings, "start_from"),
    ]
    purpose = "Learns from patients who have both an MR and a CT. They are read from disk, not from the scene."
    return Form("train", "Train a model", purpose, inputs, [TrainingSettings], _training_arguments)


def _training_arguments(values: Arguments) -> Arguments:
    values = with_cohort(values)
    require_new_model(values)
    leave_out = [name.strip() for name in values.get("leave_out", "").split(",") if name.strip()]
    return values | {"leave_out": leave_out}


def _align() -> Form:
    inputs = [
        NodeField("mr", "MR", "The MR, which stays where it is.", required=True),
        NodeField("ct", "CT", "The same patient's real CT.", required=True),
    ]
    purpose = "Brings a real CT into the MR's pose, as the reference against which a synthetic CT is judged."
    return Form("align", "Align a CT to its MR", purpose, inputs, [AlignmentSettings])
