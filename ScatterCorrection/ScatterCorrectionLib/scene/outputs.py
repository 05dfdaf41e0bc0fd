"""This module's results as nodes."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import new_output
from DoseReadyLib.scene.charts import Chart
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.labels import figure_columns
from DoseReadyLib.scene.results import CHART_ROLE, Outputs, Result
from DoseReadyLib.scene.sequences import add_sequence

SUMMARY_ATTRIBUTE = "DoseReady.Reconstruction"
COMPANIONS = ("field_of_view", "breathing")


def add_ct(outputs: Outputs, role: str, name: str, phases: Sequence[sitk.Image]) -> Any:
    """A volume, or for several phases a sequence, whose volume in the scene is filed under `role`."""
    volumeNode = outputs.volume(role, name, phases[0], Look.CT)
    return add_sequence(volumeNode, phases) if len(phases) > 1 else volumeNode


def add_companions(outputs: Outputs, name: str, found: Mapping[str, Any]) -> None:
    if found.get("field_of_view") is not None:
        outputs.mask("field_of_view", f"{name} field of view", found["field_of_view"])
    if curves := found["breathing"]:
        chart = Chart(outputs, "breathing", f"{name} breathing", "Frame", "Depth, and phase from inhalation")
        chart.add(range(len(curves["Depth"])), curves, dashed=(False, True))


def add_figures(outputs: Outputs, name: str, summary: Mapping[str, Any]) -> None:
    def shown(value: Any) -> str:
        if isinstance(value, (list, tuple)):
            return ", ".join(map(shown, value))
        return f"{value:z.4g}" if isinstance(value, float) else str(value)

    figures = {key: shown(value) for key, value in summary.items() if value not in (None, "")}
    outputs.table("figures", f"{name} figures", figure_columns(figures))


def add_reconstruction(outputs: Outputs, name: str, found: Mapping[str, Any]) -> Any:
    """The CT's node, which knows its summary and the nodes that came with it."""
    ctNode = add_ct(outputs, "ct", name, found["phases"])
    add_companions(outputs, name, found)
    add_figures(outputs, name, found["summary"])
    result = outputs.result(found["summary"])
    ctNode.SetAttribute(SUMMARY_ATTRIBUTE, json.dumps(result.summary | {"notes": result.notes}))
    for role in (role for role in COMPANIONS if role in result.nodes):
        ctNode.SetNodeReferenceID(f"DoseReady.{role}", result.nodes[role].GetID())
    if "breathing" in result.nodes:
        result.nodes["ct"].SetNodeReferenceID(CHART_ROLE, result.nodes["breathing"].GetID())
    return ctNode


def details_of(ctNode: Any) -> dict[str, Any]:
    if not (stored := ctNode.GetAttribute(SUMMARY_ATTRIBUTE)):
        raise InputError(f'"{ctNode.GetName()}" has no details. Give a CT that reconstruct or virtualCt made.')
    return json.loads(stored) | {role: ctNode.GetNodeReference(f"DoseReady.{role}") for role in COMPANIONS}


def keep_scan(outputs: Outputs, found: Mapping[str, Any], folder: Path, overwrite: bool) -> Result:
    """Copies a job's scan to where the user wants it. Projections are too large to be saved with every scene."""
    with new_output(folder, overwrite) as draft:
        shutil.copytree(found["scan"], draft)  # On Windows, a moved file would stay private.
    add_figures(outputs, folder.name, found["summary"])
    return outputs.result({"scan": str(folder)} | found["summary"])
