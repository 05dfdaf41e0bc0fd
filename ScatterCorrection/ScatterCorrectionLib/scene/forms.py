"""The jobs that the Scatter Correction panel offers."""

from pathlib import Path

from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.scene import form_parts
from DoseEvaluationLib.scene.form_parts import (
    cohort_fields,
    either,
    file_field,
    plan_fields,
    require_new_model,
    with_cohort,
    with_plan,
    with_target,
)
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.fields import SEQUENCE, VOLUME, Field, NodeField, PathField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.setting_fields import SettingField
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.settings import (
    CorrectionSettings,
    DaySettings,
    DeformationSettings,
    LungCaseSettings,
    ReconstructionSettings,
)
from ScatterCorrectionLib.simulation.settings import SimulationSettings

CT = (*VOLUME, *SEQUENCE)


def forms() -> list[Form]:
    return [_reconstruct(), _virtual_ct(), _compare(), _correct(), _train(), _simulate(), _lung_case()]


def _reconstruct() -> Form:
    phases = SettingField(form_parts.description_in(DaySettings, "phases"))
    phases.widget.placeholderText = "empty for 3D; usually 10 in 4D"
    inputs = [_scan(), _prior(), _model(), phases, *_placing_plan(), *_scan_files()]
    purpose = "Choose the scanner's export folder and click Apply. A prior or a model gives the best HU."
    return Form("reconstruct", "Reconstruct a CT", purpose, inputs, [ReconstructionSettings], _scan_arguments)


def _virtual_ct() -> Form:
    inputs = [
        NodeField("cone_beam", "Cone-beam CT", "The day's image, as the scanner reconstructed it.", CT),
        PathField("scan", "Or its scan", "The folder with the day's projections.", "folder"),
        _prior(required=True),
        *_placing_plan(),
        *_scan_files(),
    ]
    purpose = "Deforms the planning CT to the day's anatomy. New gas and fluid are taken from the day's image."
    return Form("virtualCt", "Make a virtual CT", purpose, inputs, [DeformationSettings], _virtual_arguments)


def _compare() -> Form:
    inputs = [
        _scan(),
        _prior(required=True),
        _model("Without one, scatter kernels stand in for it."),
        *form_parts.structure_fields("The target and organs, drawn on the prior."),
        *plan_fields("The prior's plan. Without one, a robust proton plan is made."),
        NodeField("reference", "True CT", "A CT of the day to judge all three by.", CT, folded=True),
        form_parts.further_output_field(),
        *_scan_files(),
        *form_parts.clinic_fields(),
        file_field(PlanSettings, "objectives_file"),
    ]
    purpose = "Makes the virtual CT and corrects the scan in two ways, and compares the three in HU and in dose."
    changed = form_parts.changed_for_evaluation()
    return Form(
        "compareCorrections", "Compare the corrections", purpose, inputs, [ComparisonSettings], _compared, changed
    )


def _correct() -> Form:
    inputs = [_scan(), _prior(), _model(), _new_scan(), *_placing_plan(), *_scan_files()]
    purpose = "Writes the projections without their scatter, for DoseReady or RTK to reconstruct."
    return Form("correct", "Correct the projections", purpose, inputs, [CorrectionSettings], _scan_arguments)


def _train() -> Form:
    inputs = [
        *cohort_fields(
            "One folder a patient, each with a scan and a ct.", "A CSV file that lists each patient's scan and CT."
        ),
        PathField("out", "Save model as", "A new file, such as lung.scatternet.", "new file", required=True),
    ]
    purpose = "Learns from scans that it first corrects with their planning CTs. They are read from disk."
    return Form("trainScatter", "Train ScatterNet", purpose, inputs, [ScatterTrainingSettings], _training_arguments)


def _simulate() -> Form:
    inputs = [NodeField("ct", "CT", "A CT, or a 4D CT for a patient who breathes.", CT, required=True), _new_scan()]
    purpose = "Scans a CT as a linac's cone-beam scanner would, with scatter from photon transport."
    return Form("simulate", "Simulate a scan", purpose, inputs, [SimulationSettings])


def _lung_case() -> Form:
    purpose = "Makes a patient to try the other jobs on: a planning 4D CT with its ITV, and the scan of a later day."
    return Form("generateLungCase", "Generate a lung case", purpose, [_new_scan()], [LungCaseSettings])


def _scan() -> Field:
    tip = "An Elekta or Varian export folder, or a folder with RTK's geometry.xml and projections.mha."
    return PathField("scan", "Scan", tip, "folder", required=True)


def _prior(required: bool = False) -> Field:
    return NodeField("prior", "Prior", "The patient's planning CT, or the sequence of a 4D CT.", CT, required=required)


def _model(remark: str = "It needs no prior.") -> Field:
    return PathField("model", "Model", f"A trained ScatterNet. {remark}")


def _new_scan() -> Field:
    return PathField("out", "Write scan to", "A new or empty folder.", "folder", required=True)


def _placing_plan() -> list[Field]:
    fields = plan_fields("It gives the scan its isocentre, patient and frame of reference.")
    for field in fields:
        field.folded = True
    return fields


def _scan_files() -> list[Field]:
    air = form_parts.description_in(DaySettings, "air_scan").help
    return [file_field(DaySettings, "breathing_signal"), PathField("air_scan", "Air scan", air, "folder", folded=True)]


def _scan_arguments(values: Arguments) -> Arguments:
    if "scan" in values and not Path(values["scan"]).exists():
        raise InputError("The scan's folder does not exist. Choose another.")
    if "model" in values and not Path(values["model"]).is_file():
        raise InputError("The model's file does not exist. Choose another, or leave it empty.")
    return with_plan(values)


def _virtual_arguments(values: Arguments) -> Arguments:
    return either(_scan_arguments(values), "cone_beam", "scan", "the cone-beam CT or its scan")


def _compared(values: Arguments) -> Arguments:
    return _scan_arguments(with_target(values))


def _training_arguments(values: Arguments) -> Arguments:
    values = with_cohort(values)
    require_new_model(values)
    return values
