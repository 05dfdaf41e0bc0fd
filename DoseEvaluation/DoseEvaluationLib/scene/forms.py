"""The jobs that the Dose Evaluation panel offers."""

from DoseEvaluationLib.cohort_settings import CohortSettings
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.metric_settings import DvhSettings, GammaSettings, PrescriptionSettings
from DoseEvaluationLib.phase_settings import PhaseSettings
from DoseEvaluationLib.scene.dose_forms import machine_form, plan_form, range_form, recalculation_form, robustness_form
from DoseEvaluationLib.scene.engine_settings import SLICER_RT, CrossCheckSettings, EngineSettings
from DoseEvaluationLib.scene.form_parts import (
    POINTS,
    changed_for_evaluation,
    cohort_fields,
    description_in,
    evaluation_fields,
    file_field,
    further_output_field,
    goals_file_field,
    one_of,
    plan_fields,
    point_fields,
    structure_fields,
    two_ct_fields,
    with_cohort,
    with_plan,
    with_points,
    with_target,
)
from DoseEvaluationLib.scene.slicer_rt_engine import require_installed
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.fields import SEQUENCE, STRUCTURES, TRANSFORMS, VOLUME, NodeField, PathField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.mask_fields import SegmentField, mask_fields, with_mask
from DoseReadyLib.scene.panel.setting_fields import SettingField


def forms() -> list[Form]:
    of_a_plan = [plan_form(), recalculation_form(), range_form(), robustness_form()]
    metrics = [_compare_images(), _dvh(), _gamma()]
    return [_evaluate(), *of_a_plan, *metrics, _evaluate_4d(), _evaluate_cohort(), machine_form(), _export_structures()]


def _evaluate() -> Form:
    ready = "A planning system's dose on the {} CT. With both doses, none is calculated here."
    planned = "Optional: the planning system's dose of that plan. The report shows how well DoseReady reproduces it."
    brings = "The transform that brings the test CT to the reference. To have one found, set Align under Settings."
    inputs = [
        *two_ct_fields(),
        *structure_fields(
            "Targets, organs, overrides, couch and bolus. Without a target, the verdict cannot be a pass."
        ),
        *plan_fields("Photons or protons, calculated on both CTs. Without a plan, a test plan is made."),
        NodeField("planned_dose", "Planned dose", planned),
        NodeField("reference_dose", "Reference dose", ready.format("reference"), folded=True),
        NodeField("test_dose", "Test dose", ready.format("test"), folded=True),
        *mask_fields("mask", "Mask", "Where the image metrics are taken. By default, the reference's body."),
        NodeField("registration", "Registration", brings, TRANSFORMS, folded=True),
        PathField("registration_file", "Or its file", "A DICOM Spatial Registration or ITK transform.", folded=True),
        *mask_fields("field_of_view", "Field of view", "Where the test CT has data. By default that is found in it."),
        *evaluation_fields(),
        *point_fields(*POINTS),
        further_output_field(),
    ]
    purpose = "Calculates one plan on both CTs, compares the doses, and writes a report with a verdict."
    settings = [EvaluationSettings, CrossCheckSettings]
    changed = changed_for_evaluation()
    return Form("evaluate", "Evaluate a CT for dose", purpose, inputs, settings, _evaluation_arguments, changed)


def _evaluation_arguments(values: Arguments) -> Arguments:
    doses = [values.pop(name) for name in ("reference_dose", "test_dose") if name in values]
    values = one_of(with_plan(values), "registration")
    if "registration" in values and values["align"] != "none":
        raise InputError("Choose a registration under Advanced or set Align, but not both.")
    if len(doses) == 1:
        raise InputError("Under Advanced, choose both ready doses or neither.")
    if doses and "plan" in values:
        raise InputError("Choose a plan or, under Advanced, ready doses, but not both.")
    if "planned_dose" in values and "plan" not in values:
        raise InputError("Choose the plan that the planned dose belongs to.")
    values = with_mask(with_mask(with_target(values), "mask"), "field_of_view")
    return with_points(values) | {"doses": doses or None}


def _evaluate_4d() -> Form:
    either = "The 4D CT taken as true, or one 3D CT."
    inputs = [
        NodeField("reference", "Reference CT", either, (*SEQUENCE, *VOLUME), required=True),
        NodeField("test", "Test 4D CT", "A sequence of volumes, one a breathing phase.", SEQUENCE, required=True),
        *structure_fields("Targets and organs, as drawn on the planning phase."),
        SettingField(description_in(PhaseSettings, "planning_phase")),
        *plan_fields("Calculated on every phase. Without a plan, a test plan is made."),
        *evaluation_fields(),
        further_output_field(),
    ]
    purpose = "Evaluates each breathing phase with one plan, and accumulates the dose: for protons, with interplay too."
    return Form(
        "evaluate4D", "Evaluate a 4D CT", purpose, inputs, [PhaseSettings], _phase_arguments, changed_for_evaluation()
    )


def _phase_arguments(values: Arguments) -> Arguments:
    if "structures" in values and values["reference"].IsA(*SEQUENCE) and "planning_phase" not in values:
        raise InputError("Give the planning phase: the number of the one that the structures were drawn on.")
    return with_plan(with_target(values))


def _evaluate_cohort() -> Form:
    inputs = [
        *cohort_fields(
            "One folder a patient, each with a reference and a test CT.",
            "A CSV file with the columns reference and test.",
        ),
        PathField("out", "Write to", "A new or empty folder for all the reports.", "folder", required=True),
        *evaluation_fields(),
    ]
    purpose = "Evaluates many patients and gives their statistics. They are read from disk, not from the scene."
    # The form is saved in the scene, and somebody's scene must not choose the computer that Apply then trusts.
    changed = {"scheduler": None, **changed_for_evaluation()}
    return Form("evaluateCohort", "Evaluate a cohort", purpose, inputs, [CohortSettings], with_cohort, changed)


def _export_structures() -> Form:
    image = "The CT or MR that they belong to. If it came from DICOM, they are filed under its patient and series."
    inputs = [
        NodeField("structures", "Structures", "Every segment is written.", STRUCTURES, required=True),
        NodeField("image", "Drawn on", image, required=True),
        PathField("out", "Save as", "A new file whose name ends in .dcm.", "new file", required=True),
    ]
    purpose = "Writes a segmentation as a DICOM RT Structure Set, on the slices of its image."
    return Form("exportStructures", "Export structures to DICOM", purpose, inputs, [])


def _compare_images() -> Form:
    inputs = [
        *two_ct_fields(),
        *mask_fields("mask", "Mask", "Where to compare. By default, the reference's body."),
        file_field(DoseSettings, "calibration"),
        *point_fields("profile_point_mm"),
    ]
    purpose = "Measures how far one CT is from another. A small error does not prove a good dose."
    return Form("compareImages", "Compare two CTs", purpose, inputs, [ImageSettings], _metric_arguments)


def _dvh() -> Form:
    structures = NodeField("structures", "Structures", "Each gets a histogram.", STRUCTURES, required=True)
    which = "It gets the indices, and the goals that name no structure. By default, whatever is named as a target."
    inputs = [
        NodeField("dose", "Dose", "A dose in Gy.", required=True),
        structures,
        NodeField("compare", "Second dose", "Optional. It is compared with the first: second minus first."),
        *plan_fields("Optional. It gives the prescription."),
        SegmentField("target", "Target", which, structures, folded=True),
        SettingField(description_in(GammaSettings, "physical_dose_rbe"), folded=True),
        goals_file_field(),
        *point_fields("dose_at_point", "profile_mm"),
    ]
    purpose = "Gives each structure's histograms and figures, and checks clinical goals."
    settings = [PrescriptionSettings, DvhSettings, EngineSettings]
    return Form("dvh", "Dose-volume histograms", purpose, inputs, settings, _metric_arguments)


def _gamma() -> Form:
    inputs = [
        NodeField("reference", "Reference dose", "The dose whose voxels are judged.", required=True),
        NodeField("evaluated", "Evaluated dose", "The dose that is interpolated and searched.", required=True),
        NodeField("structures", "Structures", "Optional. Each gets a pass rate of its own.", STRUCTURES),
        *plan_fields("Optional. It gives the isocentre and the prescription."),
        *mask_fields("mask", "Mask", "Only the reference's voxels inside it are judged."),
        *point_fields("isocentre_mm"),
    ]
    purpose = "Compares two doses by the gamma index, in 3D and in the planes through an isocentre."
    settings = [GammaSettings, PrescriptionSettings, EngineSettings]
    return Form("gamma", "Gamma", purpose, inputs, settings, _metric_arguments)


def _metric_arguments(values: Arguments) -> Arguments:
    if values.get("engine") == SLICER_RT:
        require_installed()
    return with_points(with_mask(with_plan(values), "mask"))
