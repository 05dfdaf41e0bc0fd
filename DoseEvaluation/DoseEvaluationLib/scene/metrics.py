"""The steps of the image metrics, the DVH and gamma, each alone, in the scene."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib import tasks
from DoseEvaluationLib.aimed_settings import aimed_gamma_settings, aimed_prescription
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.metric_settings import DvhSettings, GammaSettings, PrescriptionSettings
from DoseEvaluationLib.scene import figures, slicer_rt, slicer_rt_engine
from DoseEvaluationLib.scene.arguments import for_worker
from DoseEvaluationLib.scene.engine_settings import SLICER_RT, EngineSettings
from DoseEvaluationLib.scene.image_figures import add_image_figures
from DoseEvaluationLib.scene.plans import aims_of
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import notes_by_role, provenance_of
from DoseReadyLib.scene.display import BACKGROUND_ROLE, Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.structures import StructureSet


def compare_images(
    module: str, referenceNode: Any, testNode: Any, mask: Any, calibration: Path | None, values: dict[str, Any]
) -> Steps[Result]:
    frame = Frame(referenceNode)
    values = for_worker(values, frame)
    ImageSettings.from_values(values)
    reference, test = frame.image(referenceNode, "reference CT", "CT"), frame.image(testNode, "test CT", "CT")
    name = testNode.GetName()
    arguments = {"reference": reference, "test": test, "mask": frame.mask(mask, reference), "settings": values}
    found = yield Call(tasks.COMPARE_IMAGES, arguments | {"calibration": calibration})
    headline = f"Mean absolute error {found['figures']['mae_hu']:.1f} HU"
    notes = (*_notes(reference, test, ("Reference CT", "Test CT")), *found["notes"])
    outputs = Outputs(module, frame, headline, notes, f"{name} comparison")
    outputs.volume("ct_difference", f"CT difference of {name}", found["difference"], Look.CT_DIFFERENCE, referenceNode)
    add_image_figures(outputs, "figures", name, found["figures"], found["details"])
    return outputs.result(found["figures"] | found["details"])


def dvh(
    module: str,
    doseNodes: tuple[Any, Any],
    structuresNode: Any,
    plan: Any,
    engine: EngineSettings,
    values: dict[str, Any],
) -> Steps[Result]:
    doseNode, secondNode = doseNodes
    frame = Frame(doseNode)
    prescription_gy, values = _apart(for_worker(values, frame))
    wanted = {"target": values.pop("target", ""), "physical_dose_rbe": values.pop("physical_dose_rbe", None)}
    settings = DvhSettings.from_values(values)
    dose, structures = frame.image(doseNode, "dose", "RTDOSE"), frame.structures(structuresNode)
    second = secondNode and frame.image(secondNode, "second dose", "RTDOSE")
    prescription_gy, aim_notes = aimed_prescription(prescription_gy, aims_of(plan, dose, frame))
    name, comparison = (secondNode or doseNode).GetName(), None
    if engine.engine == SLICER_RT:
        slicer_rt_engine.require_offered(settings.values() | {"compare": secondNode})
        found = slicer_rt_engine.histograms(dose, structures, settings)
        found |= {"summary": {"structures": found["figures"]}, "curves": {"": found["curves"]}}
    else:
        arguments = {"dose": dose, "compare": second, "structures": structures, "prescription_gy": prescription_gy}
        found = yield Call(tasks.DVH, arguments | wanted | {"settings": values})
        if engine.cross_check and slicer_rt.is_installed() and not secondNode:
            comparison = _cross_checked_dvhs(dose, structures, found["summary"]["structures"])
    summary, of_doses = found["summary"], _notes(dose, second if secondNode else None, ("First dose", "Second dose"))
    notes = (*figures.cross_check_notes(comparison), *of_doses, *structures.provenance.notes, *found["notes"])
    notes += aim_notes
    headline = f"Dose-volume histograms by {engine.engine}"
    if not secondNode and (outcomes := [goal["outcome"] for goal in summary.get("goals", ())]):
        headline += f". Goals met: {outcomes.count('pass')} of {len(outcomes)}"
    outputs = Outputs(module, frame, headline, notes, f"{name} DVH")
    figures.add_dose_figures(outputs, name, summary)
    figures.add_dvh_charts(outputs, name, found["curves"], structures)
    if secondNode:
        background = doseNode.GetNodeReference(BACKGROUND_ROLE) or doseNode
        outputs.volume(
            "dose_difference", f"Dose difference of {name}", found["difference"], Look.DOSE_DIFFERENCE, background
        )
    figures.add_cross_check_table(outputs, name, comparison)
    return outputs.result(summary | {"prescription_gy": prescription_gy} | _if_checked(comparison))


def _cross_checked_dvhs(dose: sitk.Image, structures: StructureSet, ours: dict[str, Any]) -> dict[str, Any]:
    opinion = slicer_rt_engine.SecondOpinion()
    opinion.add_dvhs("reference", dose, structures, ours)
    as_reference = {structure: {"reference": row} for structure, row in ours.items()}
    return opinion.cross_check().beside({"structures": as_reference, "gamma": [{"pass_percent": None}]})


def gamma(
    module: str,
    doseNodes: tuple[Any, Any],
    mask: Any,
    structuresNode: Any,
    plan: Any,
    engine: EngineSettings,
    values: dict[str, Any],
) -> Steps[Result]:
    referenceNode, evaluatedNode = doseNodes
    frame = Frame(referenceNode)
    prescription_gy, values = _apart(for_worker(values, frame))
    if prescription_gy and values.get("normalise_to") != "prescription":
        raise InputError('A prescription would change nothing here. Set "normalise_to" to it, or leave it out.')
    settings = GammaSettings.from_values(values)
    reference = frame.image(referenceNode, "reference dose", "RTDOSE")
    evaluated = frame.image(evaluatedNode, "evaluated dose", "RTDOSE")
    aims = aims_of(plan, reference, frame)
    settings, aim_notes = aimed_gamma_settings(settings, prescription_gy, aims, [reference, evaluated])
    region, name, comparison = frame.mask(mask, reference), evaluatedNode.GetName(), None
    structures = structuresNode and frame.structures(structuresNode)
    background = referenceNode.GetNodeReference(BACKGROUND_ROLE) or referenceNode
    if engine.engine == SLICER_RT:
        slicer_rt_engine.require_offered(settings.values() | {"structures": structuresNode})
        found = slicer_rt_engine.gammas(reference, evaluated, region, settings)
    else:
        arguments = {"reference": reference, "evaluated": evaluated, "mask": region, "structures": structures}
        found = yield Call(tasks.GAMMA, arguments | {"settings": settings.values()})
        if engine.cross_check and slicer_rt.is_installed():
            opinion = slicer_rt_engine.SecondOpinion()
            opinion.add_gamma((reference, evaluated), found["maps"][0], found["figures"][0], **settings.values())
            comparison = opinion.cross_check().beside({"structures": {}, "gamma": found["figures"]})
    criteria = settings.parsed_criteria()
    rates = [
        f"{row['pass_percent']:.2f}% at {criterion}" for row, criterion in zip(found["figures"], criteria, strict=True)
    ]
    of_doses = _notes(reference, evaluated, ("Reference dose", "Evaluated dose"))
    notes = (*figures.cross_check_notes(comparison), *of_doses, *aim_notes, *found["notes"])
    notes += structures.provenance.notes if structures else ()
    outputs = Outputs(module, frame, f"Gamma by {engine.engine} passes {', '.join(rates)}", notes, f"{name} gamma")
    for number, (criterion, gamma_map) in enumerate(zip(criteria, found["maps"], strict=True), 1):
        role = f"gamma_{number}" if number > 1 else "gamma"
        outputs.volume(role, f"Gamma {criterion} of {name}", gamma_map, Look.GAMMA, over=background)
    figures.add_gamma_figures(outputs, "figures", name, found["figures"])
    figures.add_cross_check_table(outputs, name, comparison)
    summary = {"results": found["figures"], "isocentre_mm": settings.isocentre_mm or None}
    return outputs.result(summary | _if_checked(comparison))


def _apart(values: dict[str, Any]) -> tuple[float | None, dict[str, Any]]:
    """The prescription, and the other settings."""
    others = dict(values)
    return PrescriptionSettings(others.pop("prescription_gy", None)).prescription_gy, others


def _notes(first: sitk.Image, second: sitk.Image | None, roles: tuple[str, str]) -> list[str]:
    if second is None:
        return list(provenance_of(first).notes)
    return notes_by_role({roles[0]: provenance_of(first), roles[1]: provenance_of(second)})


def _if_checked(comparison: dict[str, Any] | None) -> dict[str, Any]:
    return {"cross_check": comparison} if comparison else {}
