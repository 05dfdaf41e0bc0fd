"""A synthetic CT checked against the first day's cone-beam CT, which is all that an MR-only patient has of X-rays.

The synthetic CT is the evaluation's reference, since the plan and structures are its own and it has the whole body.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.calibration import Calibration
from DoseEvaluationLib.engines.calibration_tables import calibration_for
from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_inputs import Inputs
from DoseEvaluationLib.placement import Outlined, Placement, place
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.shared_anatomy import outlined
from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import labelled, named, provenance_of
from DoseReadyLib.registration.stored import Registration
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.mr_only.cone_beam_levels import levelled
from SyntheticCTLib.mr_only.depths import GANTRY_DEG, depth_rows
from SyntheticCTLib.mr_only.findings import Findings
from SyntheticCTLib.mr_only.hounsfield import hu_for, in_hu
from SyntheticCTLib.mr_only.settings import ConeBeamSettings

RIM_MM = 4.0
"""The edge of the field of view is bright where the body goes on beyond it."""
MOST_TRUSTED_SHADING_HU = 250.0
ROLES = (
    "The reference is the synthetic CT, and the test CT is the cone-beam CT: differences are cone-beam minus synthetic."
)
LEVELLED = (
    "The cone-beam CT's shading ({lowest_shading_hu:+.0f} to {highest_shading_hu:+.0f} HU) and its contrast of bone "
    "(× {bone_gain:.2f}) and lung (× {lung_gain:.2f}) were levelled to the synthetic CT. So this checks the outline "
    "and where bone, gas and lung lie, but the level of the synthetic CT's numbers only where no patient has it."
)
OFFSET = (
    "The synthetic CT's soft tissue lies {offset_hu:+.0f} HU from a living patient's. The cone-beam CT was levelled to "
    "the usual values instead, so that this counts as error."
)
LOST = "In {lost_percent:.2g}% of its soft tissue the scan is too shaded to judge by. That counts as having no data."


def check_against_cone_beam(
    synthetic: sitk.Image,
    cone_beam: sitk.Image,
    settings: ConeBeamSettings,
    *,
    plan: Plan | None = None,
    structures: StructureSet | None = None,
    curve: Calibration | None = None,
    registration: Registration | None = None,
    field_of_view: sitk.Image | None = None,
    prescription_gy: float | None = None,
) -> Findings:
    """`curve` is the cone-beam scanner's own, and like `trust_hu` it lets the scan judge the synthetic CT's numbers."""
    align = "none" if registration else settings.alike.align
    given = Inputs(synthetic, cone_beam, plan, None, structures, None, registration, field_of_view, None)
    given.require_usable(replace(settings, alike=replace(settings.alike, align=align)))
    if settings.stopping_power_image != "auto" or provenance_of(cone_beam).is_stopping_power:
        raise InputError(
            "The cone-beam CT has to be in HU, and a synthetic CT of stopping power has to say so itself. "
            "Mark it with `doseready convert --modality stopping-power`."
        )
    calibration = calibration_for(settings.plan.dose)
    cone_beam = morphology.upright(cone_beam)
    with progress.stage("Aligning the cone-beam CT", 0.0, 0.25):
        guide = outlined(in_hu(synthetic, calibration), "synthetic CT")
        placement = place(guide, outlined(cone_beam, "cone-beam CT"), align, registration, field_of_view)
    with progress.stage("Levelling the cone-beam CT", 0.25, 0.35):
        has_data, hu = _data_in(placement), images.hu_of(cone_beam)
        if curve:
            quantity = curve.curves[0].quantity
            hu = hu_for(curve(hu, quantity), quantity, calibration).astype(np.float32)
        level = levelled(_like(hu, cone_beam), has_data, _guide_hu(guide, placement))
        if is_trusted := bool(curve or settings.trust_hu):
            _require_even(level.figures, cone_beam)
        has_data &= ~level.lost
        test = _like(np.where(has_data, hu if is_trusted else level.hu, np.float32(NO_DATA_HU)), cone_beam)
    with progress.stage("", 0.35, 0.98):
        evaluation = evaluate(
            synthetic,
            test,
            replace(settings, alike=replace(settings.alike, align="none")),
            plan=plan,
            structures=structures,
            registration=placement.registration,
            field_of_view=images.image_like(has_data, cone_beam),
            prescription_gy=prescription_gy,
        )
    rows = depth_rows(evaluation)
    numbers = "own curve" if curve else "trusted" if is_trusted else "levelled"
    figures = {"numbers": numbers} | ({} if is_trusted else level.figures) | _depth_figures(rows)
    trusted = f"The cone-beam CT's numbers were taken as true{', through its own curve' * bool(curve)}."
    sentences = [ROLES, _depth_sentence(figures), trusted if is_trusted else LEVELLED.format(**figures)]
    sentences += [OFFSET.format(**figures)] if figures.get("offset_hu") else []
    sentences += [LOST.format(**level.figures)] * bool(level.figures["lost_percent"])
    sentences += ["The registration was found by DoseReady, and is rigid."] * (align == "rigid")
    return Findings.of(evaluation, {"cone_beam": figures, "depths": rows}, sentences)


def _like(hu: FloatArray, scan: sitk.Image) -> sitk.Image:
    return labelled(images.image_like(hu, scan), provenance_of(scan))


def _data_in(placement: Placement) -> BoolArray:
    scan = placement.test.ct
    if placement.field_of_view is None:
        return np.ones(scan.GetSize()[::-1], bool)
    beyond = ~images.resample_mask(placement.field_of_view, scan)
    return ~morphology.dilated(beyond, RIM_MM, images.spacing_zyx_mm(scan))


def _guide_hu(guide: Outlined, placement: Placement) -> FloatArray:
    if placement.transform and not placement.transform.IsLinear():
        raise InputError("The registration deforms, which would hide what this check looks for. Give a rigid one.")
    to_guide = placement.transform.GetInverse() if placement.transform else None
    patient = without_couch(guide.ct, guide.body)
    return images.hu_of(images.resample(patient, placement.test.ct, images.AIR_HU, to_guide))


def _require_even(figures: dict[str, float], cone_beam: sitk.Image) -> None:
    if (spread_hu := figures["highest_shading_hu"] - figures["lowest_shading_hu"]) > MOST_TRUSTED_SHADING_HU:
        raise InputError(
            f"Soft tissue in the {named(cone_beam, 'cone-beam CT')} is shaded over {spread_hu:.0f} HU, so no one "
            "curve holds for it. Leave out --trust-hu and --cone-beam-curve, and it is levelled."
        )


def _depth_figures(rows: list[dict[str, Any]]) -> dict[str, Any]:
    figures: dict[str, Any] = {"angles_seen": len(rows)}
    for key in ("outline_difference_mm", "water_depth_difference_mm"):
        values = [row[key] for row in rows]
        figures[f"mean_{key}"] = float(np.mean(values)) if rows else None
        figures[f"largest_{key}"] = max(values, key=abs, default=None)
    return figures


def _depth_sentence(figures: dict[str, Any]) -> str:
    if not figures["angles_seen"]:
        return "From no gantry angle does the cone-beam CT show both skin and target, so no depth is compared."
    return (
        "From {angles_seen} of {all} gantry angles the cone-beam CT shows both skin and target. There its skin lies "
        "{mean_outline_difference_mm:+z.1f} mm further out on average ({largest_outline_difference_mm:+z.1f} at most), "
        "and the target {mean_water_depth_difference_mm:+z.1f} mm of water deeper "
        "({largest_water_depth_difference_mm:+z.1f} at most)."
    ).format(all=len(GANTRY_DEG), **figures)
