"""The panel's jobs round one plan, and the fitting of a machine."""

from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.plan_settings import PlanSettings, RobustnessSettings
from DoseEvaluationLib.range_settings import RangeSettings
from DoseEvaluationLib.scene.form_parts import (
    clinic_fields,
    description_in,
    either,
    file_field,
    goals_file_field,
    plan_fields,
    structure_fields,
    with_plan,
    with_target,
)
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.panel.fields import STRUCTURES, Field, NodeField, PathField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.setting_fields import SettingField

BRING = "They bring the outline, density overrides, couch and bolus."
_CALIBRATION = ("cgy_per_mu", "calibration_ssd_mm")


def plan_form() -> Form:
    inputs = [
        NodeField("ct", "CT", "The CT to plan on.", required=True),
        *structure_fields("They hold the target and the organs. Without them, a sphere in the body is the target."),
        *(SettingField(description_in(PlanSettings, name)) for name in ("modality", "prescription_gy", "organs")),
        *clinic_fields(),
        file_field(PlanSettings, "objectives_file"),
    ]
    purpose = "Makes a proton or photon plan, for a case that has none. It is unapproved, and for research."
    return Form("plan", "Make a test plan", purpose, inputs, [PlanSettings], with_target)


def recalculation_form() -> Form:
    inputs = [
        *plan_fields("The photon or proton plan to calculate."),
        NodeField("ct", "CT", "The CT to calculate it on. Without one, densities come from the structures."),
        NodeField("structures", "Structures", BRING, STRUCTURES),
        _planning_ct_field(),
        *clinic_fields(folded=False),
    ]
    purpose = "Calculates a photon or proton plan's dose for all fractions."
    return Form("recalculate", "Recalculate a plan", purpose, inputs, [DoseSettings], _recalculation_arguments)


def _recalculation_arguments(values: Arguments) -> Arguments:
    values = _with_required_plan(values)
    if "ct" not in values and "structures" not in values:
        raise InputError("Choose a CT, or structures to take densities from.")
    return values


def robustness_form() -> Form:
    inputs = [
        *plan_fields("The photon or proton plan to check."),
        NodeField("ct", "CT", "The CT to calculate it on.", required=True),
        *structure_fields(f"Each gets a band. {BRING}", required=True),
        _planning_ct_field(),
        *clinic_fields(),
        goals_file_field(),
    ]
    purpose = "Recalculates a plan under errors of set-up and range, and gives the bands of its DVHs."
    return Form("robustness", "Robustness of a plan", purpose, inputs, [RobustnessSettings], _with_required_plan)


def range_form() -> Form:
    inputs = [
        *plan_fields("The proton plan whose range is measured."),
        NodeField("ct", "CT", "The CT that the plan was made on.", required=True),
        NodeField("test", "Test CT", "Optional. Shifts are those in this CT against the first."),
        *structure_fields(f"Water thickness is taken to the target's far side. {BRING}"),
        *clinic_fields(),
        PathField("out", "Also write to", "A new or empty folder for the maps and pictures.", "folder", folded=True),
    ]
    purpose = "Maps R80, R90 and water thickness for each proton beam, and finds each spot's Bragg peak."
    return Form("compareRanges", "Proton range", purpose, inputs, [RangeSettings], _range_arguments)


def _range_arguments(values: Arguments) -> Arguments:
    return _with_required_plan(with_target(values))


def machine_form() -> Form:
    calibration = [SettingField(description_in(MachineFitSettings, name)) for name in _CALIBRATION]
    for field in calibration:
        field.widget.placeholderText = "needed for photons"
    inputs = [
        PathField("scans", "Measurements", "A folder of depth doses, profiles and output factors.", "folder"),
        PathField("scans_file", "Or one file", "One file that holds all the measurements."),
        PathField("out", "Save as", "A new file whose name ends in .json.", "new file", required=True),
        SettingField(description_in(MachineFitSettings, "radiation")),
        *calibration,
    ]
    purpose = "Fits a machine file to the clinic's measurements, for the other jobs to use."
    return Form("fitMachine", "Fit a machine", purpose, inputs, [MachineFitSettings], _machine_arguments)


def _machine_arguments(values: Arguments) -> Arguments:
    values = either(values, "scans", "scans_file", "the measurements' folder or their file")
    if values["radiation"] == "photon" and (missing := [name for name in _CALIBRATION if not values.get(name)]):
        raise InputError(f"Scans are relative, so also give: {', '.join(map(label_for, missing))}.")
    return values


def _planning_ct_field() -> Field:
    registered = "Only if a transform registers the CT to the one that the plan was made on: that one."
    return NodeField("planning_ct", "Planning CT", registered, folded=True)


def _with_required_plan(values: Arguments) -> Arguments:
    values = with_plan(values)
    if "plan" not in values:
        raise InputError("Choose a plan, or its file.")
    return values
