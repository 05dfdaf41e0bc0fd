"""Plans in the scene: ours, which a text node holds as DICOM, and SlicerRT's, which lead to their source file."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk
import slicer

from DoseEvaluationLib.tasks.plan_text import plan_file
from DoseReadyLib.dicom.datasets import parsing, read_dataset
from DoseReadyLib.dicom.plan_aims import PlanAims, plan_aims
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene import hierarchy
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.results import CONTENT_ATTRIBUTE, PLAN, Outputs
from DoseReadyLib.scene.sources import described
from DoseReadyLib.scratch import scratch_folder

PLANNING_CT_ROLE = "DoseReady.planningCt"
SLICER_RT_PLAN = "vtkMRMLRTPlanNode"
PLAN_FOLLOWS = "The plan was taken to move with its CT's transform. To shift a CT against a plan, harden the transform."


def add_plan(outputs: Outputs, name: str, text: str, ctNode: Any) -> Any:
    planNode = outputs.text(PLAN, name, text, PLAN)
    if slicer.mrmlScene.IsNodePresent(ctNode):
        planNode.SetNodeReferenceID(PLANNING_CT_ROLE, ctNode.GetID())
    return planNode


def plan_notes(plan: Any, frame: Frame) -> list[str]:
    return [PLAN_FOLLOWS] if plan and frame.transformNode else []


def planning_ct_of(plan: Any) -> Any:
    """The node that one of our plans was made on; otherwise None."""
    return plan.GetNodeReference(PLANNING_CT_ROLE) if isinstance(plan, slicer.vtkMRMLNode) else None


def plan_for_task(plan: Any, frame: Frame) -> Path | str:
    """A path, or one of our plans as text. Its coordinates have to be the frame's: beams cannot be transformed."""
    planningCtNode = planning_ct_of(plan)
    if planningCtNode is not frame.anchorNode:
        if not frame.is_anchors_own:
            raise InputError(
                f'CT "{frame.anchorNode.GetName()}" is under a transform that deforms it, which a plan cannot follow. '
                "Remove that transform, or harden it if the plan was made for the deformed CT."
            )
        if planningCtNode and not frame.motion_of(planningCtNode).is_identity:
            raise InputError(
                f'The plan was made on "{planningCtNode.GetName()}", which is under another transform than '
                f'"{frame.anchorNode.GetName()}". Make the plan on the latter.'
            )
    return plan_source(plan)


def plan_source(plan: Any) -> Path | str:
    if isinstance(plan, (str, Path)):
        return absolute(plan)
    if isinstance(plan, slicer.vtkMRMLTextNode) and plan.GetAttribute(CONTENT_ATTRIBUTE) == PLAN:
        return plan.GetText()
    if not (isinstance(plan, slicer.vtkMRMLNode) and plan.IsA(SLICER_RT_PLAN)):
        raise InputError(f"The plan has to be a plan node or the path of a DICOM plan, not {described(plan)}.")
    return _source_file(plan)


def aims_of(plan: Any, dose: sitk.Image, frame: Frame) -> PlanAims:
    """The prescription and isocentre of a photon or ion plan, if one is given."""
    if not plan:
        return PlanAims()
    with scratch_folder() as folder:
        return plan_aims(dose, [], plan_file(plan_for_task(plan, frame), Path(folder)))


def _source_file(planNode: Any) -> Path:
    """Among several plans of one series, it is the one whose label SlicerRT named the node after."""
    name, files = planNode.GetName(), hierarchy.series_files(planNode)
    if not files:
        raise InputError(
            f'Plan "{name}" has no file in the DICOM database, and its node lacks what dose needs. '
            "Import the plan again, or give its file."
        )
    if len(files) > 1:
        files = [file for file in files if name.endswith(f"RTPLAN: {_title_in_slicer_rt(file)}")]
    if len(files) != 1:
        raise InputError(
            f'Plan "{name}" is one of several in its DICOM series, and cannot be told from them. Give its file.'
        )
    return files[0]


def _title_in_slicer_rt(file: Path) -> str:
    dataset = read_dataset(file)
    with parsing(file):
        label, name = (str(dataset.get(keyword) or "") for keyword in ("RTPlanLabel", "RTPlanName"))
    return f"{label} ({name})" if label and name and label != name else label or name
