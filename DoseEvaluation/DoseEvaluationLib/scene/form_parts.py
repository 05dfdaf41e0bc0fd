"""Fields that several forms have, and how their values become arguments."""

import dataclasses
from pathlib import Path

import slicer

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.scene.plans import SLICER_RT_PLAN
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.panel.fields import STRUCTURES, Field, NodeField, PathField
from DoseReadyLib.scene.panel.form import Arguments
from DoseReadyLib.scene.panel.mask_fields import SegmentField
from DoseReadyLib.scene.results import CONTENT_ATTRIBUTE, PLAN
from DoseReadyLib.settings import Description, Settings

_POINT_LIST, _LINE = ["vtkMRMLMarkupsFiducialNode"], ["vtkMRMLMarkupsLineNode"]
POINTS = {
    "isocentre_mm": ("Isocentre point", "One point, for 2D gamma in the three planes through it.", _POINT_LIST),
    "dose_at_point": ("Dose points", "Points at which to give the dose.", _POINT_LIST),
    "profile_mm": ("Dose line", "A line along which to give the dose.", _LINE),
    "profile_point_mm": ("CT profile point", "One point, for CT profiles and path lengths.", _POINT_LIST),
}
"""The settings for which a markups node can stand, with the label, tip and types of its selector."""


def further_output_field() -> Field:
    tip = "A new or empty folder for the report and its files."
    return PathField("out", "Also write to", tip, "folder", folded=True)


def point_fields(*settings: str) -> list[Field]:
    return [NodeField(f"{name}_node", *POINTS[name], folded=True) for name in settings]


def with_points(values: Arguments) -> Arguments:
    for name in (name for name in POINTS if f"{name}_node" in values):
        if values.get(name):
            raise InputError(f"Under Advanced, choose {POINTS[name][0]} or type {label_for(name)}, but not both.")
        values[name] = values.pop(f"{name}_node")
    return values


def goals_file_field() -> Field:
    return PathField("goals_file", "Goals file", "A text file of clinical goals, one a line.", folded=True)


def two_ct_fields() -> list[Field]:
    return [
        NodeField("reference", "Reference CT", "The CT taken as true.", required=True),
        NodeField("test", "Test CT", "The CT to judge, such as a synthetic one.", required=True),
    ]


def structure_fields(tip: str, required: bool = False) -> list[Field]:
    structures = NodeField("structures", "Structures", tip, STRUCTURES, required=required)
    which = "The structure that gets the prescribed dose. It can be left empty where only one can be meant."
    return [structures, SegmentField("target", "Target", which, structures)]


def with_target(values: Arguments) -> Arguments:
    if "target" in values and "structures" not in values:
        raise InputError("Choose the structures that hold the target, or empty the target.")
    return values


def plan_fields(tip: str) -> list[Field]:
    types = ["vtkMRMLTextNode", *([SLICER_RT_PLAN] if hasattr(slicer, SLICER_RT_PLAN) else [])]
    return [
        NodeField("plan", "Plan", tip, types, {"vtkMRMLTextNode": (CONTENT_ATTRIBUTE, PLAN)}),
        PathField("plan_file", "Or its file", "A DICOM plan that is not in the scene."),
    ]


def with_plan(values: Arguments) -> Arguments:
    return one_of(values, "plan")


def one_of(values: Arguments, name: str) -> Arguments:
    """A node's field and a file's as one argument."""
    given = [values.pop(key) for key in (name, f"{name}_file") if key in values]
    if len(given) > 1:
        raise InputError(f"Choose a {name} in the scene or a file, but not both.")
    return values | {name: given[0]} if given else values


def cohort_fields(folders: str, table: str) -> list[Field]:
    return [PathField("cohort", "Cohort", folders, "folder"), PathField("cohort_file", "Or its list", table)]


def with_cohort(values: Arguments) -> Arguments:
    return either(values, "cohort", "cohort_file", "the cohort's folder or its list")


def either(values: Arguments, name: str, other: str, what: str) -> Arguments:
    """Two fields, of which exactly one has to be filled, as the argument `name`."""
    if (name in values) == (other in values):
        raise InputError(f"Choose either {what}.")
    return {name if key == other else key: value for key, value in values.items()}


def require_new_model(values: Arguments) -> None:
    if Path(values["out"]).exists():
        raise InputError("A file of the model's name exists. Choose a new name to train again.")


def file_field(kind: type[Settings], name: str, folded: bool = True) -> Field:
    """A file picker in place of a setting that holds a path."""
    return PathField(name, label_for(name), description_in(kind, name).help, folded=folded)


def clinic_fields(folded: bool = True) -> list[Field]:
    """The machine and the CT's tables."""
    usual = [file_field(DoseSettings, name, folded) for name in ("machine", "calibration")]
    return [*usual, file_field(DoseSettings, "density_calibration")]


def evaluation_fields() -> list[Field]:
    return [*clinic_fields(), goals_file_field(), file_field(PlanSettings, "objectives_file")]


def description_in(kind: type[Settings], name: str) -> Description:
    return next(description for description in kind.describe() if description.name == name)


def changed_for_evaluation() -> dict[str, Description | None]:
    """Another's plan or doses get a prescription only if the user states one, so its field starts empty."""
    usual = description_in(PlanSettings, "prescription_gy")
    tip = f"In Gy. Left empty, a given plan keeps its own, and a test plan gets {usual.default:g} Gy."
    return {usual.name: dataclasses.replace(usual, is_optional=True, default=None, help=tip), "ct_values": None}
