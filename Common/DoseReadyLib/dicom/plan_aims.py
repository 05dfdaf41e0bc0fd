"""The prescription and isocentre of a dose, from its photon or ion plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import RTIonPlanStorage

from DoseReadyLib.beam_geometry import is_one_isocentre
from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import numbers, parsing, read_dataset
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.items import beams_of, delivery_type_of, prescriptions_of
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of

MAXIMUM_OVER_PRESCRIPTION = (0.95, 2.1)
"""Radiosurgery prescribes to as little as half the maximum."""


@dataclass(frozen=True)
class PlanAims:
    """What the plan says beyond doubt. A note tells where each value came from, or why there is none."""

    prescription_gy: float | None = None
    prescription_notes: tuple[str, ...] = ()
    isocentre_mm: tuple[float, ...] = ()
    isocentre_notes: tuple[str, ...] = ()


def plan_aims(dose: sitk.Image, places: Iterable[Path | None], given: Path | None = None) -> PlanAims:
    """From the `given` plan, or else the one that the dose refers to, if it is in or beside one of the `places`."""
    plan = _given_plan(dose, given) if given else _plan_referred_to(dose, places)
    if plan is None:
        return PlanAims()
    with parsing(str(plan.filename)):
        prescription_gy, prescription_note = _prescription_gy(plan, dose)
        isocentre_mm, isocentre_note = _isocentre_mm(plan)
        is_other = provenance_of(dose).plan_uid not in ("", plan.get("SOPInstanceUID"))
    other = ("The dose refers to another plan than the one given. Check that it is the one you mean.",) * is_other
    return PlanAims(prescription_gy, (*other, prescription_note), isocentre_mm, (*other, isocentre_note))


def _given_plan(dose: sitk.Image, path: Path) -> Dataset:
    headers = search.scan(path)
    plan = search.read_object(path, PLAN_CLASSES, "RT Plan", _referred_to(dose, headers) or headers)
    require_same_frame(provenance_of(dose), "dose", provenance_from(plan, path), "plan")
    return plan


def _plan_referred_to(dose: sitk.Image, places: Iterable[Path | None]) -> Dataset | None:
    for place in filter(None, places) if provenance_of(dose).plan_uid else ():
        if found := _referred_to(dose, search.around(place)):
            return read_dataset(found[0].path) if len(found) == 1 else None
    return None


def _referred_to(dose: sitk.Image, headers: list[search.Header]) -> list[search.Header]:
    uid = provenance_of(dose).plan_uid
    plans = (header for header in headers if header.is_whole and header.sop_class_uid in PLAN_CLASSES)
    return [header for header in search.distinct(plans) if header.instance_uid == uid]


def _prescription_gy(plan: Dataset, dose: sitk.Image) -> tuple[float | None, str]:
    levels_gy = {gy for gy, _ in prescriptions_of(plan)}
    if not levels_gy:
        return None, "The plan prescribes no dose to a volume. Give the prescription with --prescription-gy."
    listed, maximum_gy = " and ".join(f"{gy:g}" for gy in sorted(levels_gy)), sitk.GetArrayViewFromImage(dose).max()
    least, most = np.multiply(MAXIMUM_OVER_PRESCRIPTION, max(levels_gy))
    if len(levels_gy) > 1:
        doubt = "it has several levels"
    elif provenance_of(dose).is_partial_dose:
        doubt = "the dose lacks some of its beams"
    elif plan.get("SOPClassUID") == RTIonPlanStorage and provenance_of(dose).dose_type == "PHYSICAL":
        doubt = "it may be RBE-weighted, and the dose is physical"
    elif not least <= maximum_gy <= most:
        doubt = f"it does not fit the dose's maximum of {maximum_gy:.4g} Gy"
    else:
        return max(levels_gy), f"The prescription is the plan's: {listed} Gy."
    return None, f"The plan's prescription of {listed} Gy is not used, since {doubt}. Give one with --prescription-gy."


def _isocentre_mm(plan: Dataset) -> tuple[tuple[float, ...], str]:
    stated = (
        numbers(point, "IsocenterPosition")
        for beam in beams_of(plan)
        if delivery_type_of(beam) == "TREATMENT"
        for point in (beam.get("ControlPointSequence") or beam.get("IonControlPointSequence") or [])[:1]
    )
    points_mm = [point_mm for point_mm in stated if len(point_mm) == 3]
    if not points_mm or not is_one_isocentre(points_mm):
        return (), "The plan has no single isocentre. For gamma in the three planes, give one with --isocentre-mm."
    listed = ", ".join(f"{mm:z.1f}" for mm in points_mm[0])
    return tuple(points_mm[0].tolist()), f"The isocentre is the plan's: {listed} mm."
