"""A plan's dose from RT Dose objects that may each hold only some beams, one fraction group or one fraction."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import RTDoseStorage, RTIonPlanStorage, RTPlanStorage

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import numbers, parsing, read_dataset
from DoseReadyLib.dicom.dose import dose_image
from DoseReadyLib.dicom.items import beams_of, delivery_type_of
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import corners_mm, coverage, image_like, resample, same_grid, values_of
from DoseReadyLib.provenance import provenance_of, with_provenance

PLAN_CLASSES = (RTPlanStorage, RTIonPlanStorage, "1.2.246.352.70.1.70")
"""The last is Varian's own, for Halcyon and Ethos."""
_PARTS_OF_A_PLAN = ("BEAM", "BEAM_SESSION", "FRACTION", "FRACTION_SESSION")


@dataclass(frozen=True, eq=False)
class _Part:
    """One RT Dose file and what it says that it covers. No beams means all those of its fraction group."""

    header: Header
    dataset: Dataset
    summation: str
    dose_type: str
    plan_uid: str
    group: int | None
    beams: frozenset[int]


@dataclass(frozen=True)
class _FractionGroup:
    fractions: int
    beams: frozenset[int]
    """Those that deliver dose."""
    course_gy: tuple[float, ...]
    """What the plan means to give in all these fractions, by its prescription and its beam doses, where it has them."""


def read_rt_dose(path: Path, headers: list[Header]) -> sitk.Image:
    """A named file's own dose; or the whole dose of a named plan, or of the one plan that a folder has doses for."""
    if path.is_file() and len(headers) == 1 and headers[0].sop_class_uid in PLAN_CLASSES:
        return _summed(_chosen(_parts_for_plan(headers[0]), path.parent), path, search.beside(path), True)
    parts = [_part(header) for header in search.distinct(search.find(path, [RTDoseStorage], "RT Dose", headers))]
    is_named = parts[0].header.path == path
    parts = _chosen(parts, path)
    if parts[0].summation not in _PARTS_OF_A_PLAN:
        return _summed(parts, path, [], False)
    return _summed(parts, path, search.beside(path) if is_named else headers, not is_named)


def _part(header: Header) -> _Part:
    dataset = read_dataset(header.path)
    with parsing(header.path):
        plan = (dataset.get("ReferencedRTPlanSequence") or [Dataset()])[0]
        group = (plan.get("ReferencedFractionGroupSequence") or [Dataset()])[0]
        summation = str(dataset.get("DoseSummationType") or "").upper()
        beams = group.get("ReferencedBeamSequence", []) if summation.startswith("BEAM") else []
        number = group.get("ReferencedFractionGroupNumber")
        return _Part(
            header,
            dataset,
            summation,
            str(dataset.get("DoseType")),
            str(plan.get("ReferencedSOPInstanceUID") or ""),
            None if number is None else int(number),
            frozenset(int(beam.ReferencedBeamNumber) for beam in beams),
        )


def _parts_for_plan(plan: Header) -> list[_Part]:
    doses = [header for header in search.beside(plan.path) if header.sop_class_uid == RTDoseStorage]
    parts = [part for part in map(_part, search.distinct(doses)) if part.plan_uid == plan.instance_uid]
    if not parts:
        raise InputError(f'"{plan.path}" is a plan, not a dose, and no RT Dose of it lies beside it. Give the dose.')
    return parts


def _chosen(parts: list[_Part], path: Path) -> list[_Part]:
    """The files of the one dose. A plan's own total makes its beams' doses redundant."""
    parts = [part for part in parts if "Rows" in part.dataset] or parts
    totals = {part.plan_uid for part in parts if part.summation == "PLAN"}
    doses = [[part] for part in parts if part.summation not in _PARTS_OF_A_PLAN]
    by_plan = defaultdict(list)
    for part in parts:
        if part.summation in _PARTS_OF_A_PLAN and not (part.plan_uid and part.plan_uid in totals):
            by_plan[part.plan_uid or part.header.path, part.summation, part.dose_type].append(part)
    for same_plan in by_plan.values():
        covered = [(part.group, beam) for part in same_plan for beam in part.beams or [None]]
        doses += [same_plan] if len(set(covered)) == len(covered) else [[part] for part in same_plan]
    if len(doses) > 1:
        listed = [
            search.described(dose[0].header, path, f"with {len(dose) - 1} more of its plan" if dose[1:] else "")
            for dose in doses
        ]
        way_out = "Name the file that you mean, or the RT Plan whose beam doses are to be summed."
        raise search.several(path, "dose", listed, way_out)
    return doses[0]


def _summed(parts: list[_Part], path: Path, nearby: list[Header], must_be_whole: bool) -> sitk.Image:
    images = [dose_image(part.dataset, part.header.path) for part in parts]
    provenance, summation = provenance_of(images[0]), parts[0].summation
    if summation in ("PLAN", "MULTI_PLAN"):
        return images[0]
    if summation not in _PARTS_OF_A_PLAN:
        note = f"The dose is marked {summation or 'with no summation type'}, so it may not be a whole plan's."
        return with_provenance(images[0], notes=(*provenance.notes, note))

    grid = min(images, key=lambda image: np.prod(image.GetSpacing()))
    if not all(same_grid(image, grid) or _covers_the_same(image, grid) for image in images):
        raise InputError(
            f'The doses in "{path}" cover different regions and cannot be summed. Export the plan\'s dose.'
        )
    doses_gy = [values_of(resample(image, grid, 0.0)) for image in images]
    notes = [f"The dose is the sum of {len(parts)} files, each marked {summation}."] if len(parts) > 1 else []
    missing = ""
    groups = _fraction_groups(parts[0].plan_uid, nearby)
    if groups:
        dose_gy, plan_notes, missing = _by_the_plan(parts, doses_gy, groups, path)
        notes += plan_notes
    elif summation.endswith("SESSION"):
        raise InputError(
            f'"{path}" holds the dose of a single fraction, and its plan, which gives the number of fractions, is '
            "not beside it. Put the RT Plan in the same folder, or export the dose of the whole plan."
        )
    else:
        dose_gy = np.sum(doses_gy, axis=0)
        beams = _listed({beam for part in parts for beam in part.beams})
        covers = "one fraction group" if summation == "FRACTION" else f"beam {beams}" if beams else "single beams"
        notes.append(
            f"The dose is marked {summation} ({covers}) and is taken as stored. Its plan is not beside it, so it "
            "could not be checked to hold all beams and fractions."
        )
    if missing and must_be_whole:
        raise InputError(
            f'"{path}" lacks the dose of {missing} of its plan. Export all doses or the plan\'s total; '
            "to study one part alone, name its file."
        )
    if missing:
        notes.append(f"This is not the whole plan's dose: it lacks {missing}. Name the folder to get the sum.")
    instances = tuple(uid for image in images for uid in provenance_of(image).instance_uids)
    return with_provenance(
        image_like(dose_gy, grid),
        provenance,
        source=str(path),
        instance_uids=instances,
        is_partial_dose=bool(missing),
        notes=(*provenance.notes, *notes),
    )


def _covers_the_same(image: sitk.Image, grid: sitk.Image) -> bool:
    centres_apart_mm = np.linalg.norm(corners_mm(image).mean(axis=0) - corners_mm(grid).mean(axis=0))
    return bool(centres_apart_mm < max(image.GetSpacing()) and coverage(image, grid).all())


def _fraction_groups(plan_uid: str, nearby: list[Header]) -> dict[int, _FractionGroup]:
    plans = [h for h in nearby if h.sop_class_uid in PLAN_CLASSES and h.instance_uid == plan_uid]
    if not plans:
        return {}
    plan = read_dataset(plans[0].path)
    with parsing(plans[0].path):
        idle = {beam.BeamNumber for beam in beams_of(plan) if delivery_type_of(beam) != "TREATMENT"}
        targets = plan.get("DoseReferenceSequence", [])
        prescribed_gy = max((numbers(target, "TargetPrescriptionDose").sum() for target in targets), default=0.0)
        items = plan.get("FractionGroupSequence", [])
        groups = {}
        for item in items:
            beams = [
                beam
                for beam in item.get("ReferencedBeamSequence", [])
                if beam.ReferencedBeamNumber not in idle and numbers(beam, "BeamMeterset").all()
            ]
            fractions = int(item.get("NumberOfFractionsPlanned") or 0)
            beams_gy = fractions * sum(numbers(beam, "BeamDose").sum() for beam in beams)
            groups[int(item.FractionGroupNumber)] = _FractionGroup(
                fractions,
                frozenset(int(beam.ReferencedBeamNumber) for beam in beams),
                tuple(float(gy) for gy in (prescribed_gy if len(items) == 1 else 0, beams_gy) if gy > 0),
            )
        return groups


def _by_the_plan(
    parts: list[_Part], doses_gy: list[np.ndarray], groups: dict[int, _FractionGroup], path: Path
) -> tuple[np.ndarray, list[str], str]:
    """The sum over all fractions, notes on how it was scaled, and what of the plan is missing from it."""
    total_gy, notes, missing = np.zeros_like(doses_gy[0]), [], []
    owners = [part.group if len(groups) > 1 else next(iter(groups)) for part in parts]
    if not set(owners) <= set(groups):
        raise InputError(f'"{path}" does not say which fraction group of its plan it is for. Export the plan\'s dose.')
    for number, group in groups.items():
        own = [index for index, owner in enumerate(owners) if owner == number]
        is_per_beam = parts[0].summation.startswith("BEAM") and len(group.beams) > 1
        lacking = group.beams.difference(*(parts[index].beams for index in own)) if is_per_beam or not own else set()
        if lacking:
            missing.append(f"beam {_listed(lacking)}" if own else f"fraction group {number}")
        if own:
            dose_gy = np.sum([doses_gy[index] for index in own], axis=0)
            peak_gy = 0.0 if lacking else float(dose_gy.max())
            factor, note = _fractions_to_apply(parts[0].summation, peak_gy, group, path)
            total_gy += factor * dose_gy
            notes += [note] if note else []
    return total_gy, notes, " and ".join(missing)


def _fractions_to_apply(summation: str, peak_gy: float, group: _FractionGroup, path: Path) -> tuple[int, str]:
    """By the standard only a SESSION dose is of one fraction, but systems differ, so the plan's own dose decides."""
    fractions, is_session = group.fractions, summation.endswith("SESSION")
    if is_session and not fractions:
        raise InputError(f'"{path}" is one fraction of a plan that gives no number of them. Export the plan\'s dose.')
    if fractions == 1:
        return 1, ""
    shares = [peak_gy / gy for gy in group.course_gy]
    is_course = any(share >= 0.85 for share in shares)
    if not is_course and (is_session or any(0.85 <= share * fractions <= 1.6 for share in shares)):
        return fractions, f"The stored dose is of one fraction, and was multiplied by the plan's {fractions} fractions."
    if is_course:
        return 1, f"The dose is marked {summation}; its size shows that it holds all {fractions} fractions of the plan."
    return 1, f"The dose is marked {summation} and is taken as stored. Check that it holds all of the plan's fractions."


def _listed(beams: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(beams)))
