"""The generated patient, as a study in the scene."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import slicer

from DoseReadyLib.contrasts import file_stem
from DoseReadyLib.phantom_settings import PhantomSettings
from DoseReadyLib.scene import display, hierarchy
from DoseReadyLib.scene.jobs import Call, Cancelled, Job, Steps
from DoseReadyLib.scene.results import add_volume
from DoseReadyLib.scene.segments import add_segmentation
from DoseReadyLib.worker.task import Task

GENERATE = Task("DoseReadyLib.worker.generate_patient")


def generated_patient(
    seed: int = PhantomSettings.seed,
    spacing_mm: float | Sequence[float] = PhantomSettings.spacing_mm,
    site: str = PhantomSettings.site,
    contrasts: Sequence[str] = PhantomSettings.contrasts,
) -> Steps[dict[str, Any]]:
    patient = yield Call(GENERATE, {"seed": seed, "spacing_mm": spacing_mm, "site": site, "contrasts": contrasts})
    title, mrs = site.capitalize(), patient["mrs"]
    nodes = {
        file_stem(name): add_volume(mr, f"{title} MR {name}" if len(mrs) > 1 else f"{title} MR")
        for name, mr in mrs.items()
    }
    for node in nodes.values():
        display.style(node, display.Look.PLAIN)
    nodes["mr"] = next(iter(nodes.values()))
    for role, name in (("ct", "CT"), ("planning_ct", "CT in another pose")):
        nodes[role] = add_volume(patient[role], f"{title} {name}")
        display.style(nodes[role], display.Look.CT)
    name = slicer.mrmlScene.GenerateUniqueName(f"{title} structures")
    nodes["structures"] = add_segmentation(patient["structures"], name)
    nodes["structures"].SetReferenceImageGeometryParameterFromVolumeNode(nodes["mr"])
    nodes["structures"].CreateDefaultDisplayNodes()
    nodes["structures"].GetDisplayNode().SetVisibility2DFill(False)
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    study = tree.CreateStudyItem(tree.CreateSubjectItem(tree.GetSceneItemID(), "Simulated patient"), title)
    for node in nodes.values():
        hierarchy.put_under(study, node)
    return nodes


def show_generated_patient(site: str) -> None:
    with slicer.util.tryWithErrorDisplay("The patient could not be generated."), suppress(Cancelled):
        display.show(Job(generated_patient(site=site)).wait()["mr"])
