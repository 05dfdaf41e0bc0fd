"""Which beams a DICOM plan delivers, how often and with what meterset."""

import copy
from dataclasses import dataclass

from pydicom import Dataset

from DoseEvaluationLib.beam_items import decimal
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.dicom.items import delivery_type_of
from DoseReadyLib.errors import InputError

_TREATING = ("TREATMENT", "CONTINUATION")


@dataclass(frozen=True)
class Delivery:
    beam: Dataset
    reference: Dataset
    """The beam's item in the fraction group. Its meterset and dose are those of one of the scheme's fractions."""
    set_up: Dataset


@dataclass(frozen=True)
class FractionScheme:
    """The whole course. Several fraction groups become one, with as many fractions as the longest."""

    deliveries: tuple[Delivery, ...]
    fractions: int
    notes: tuple[str, ...]


def fraction_scheme(dataset: Dataset, source: str) -> FractionScheme:
    groups = dataset.get("FractionGroupSequence") or []
    counts = [int(group.get("NumberOfFractionsPlanned") or 0) for group in groups]
    if not counts or min(counts) < 1:
        raise InputError(
            f'Plan "{source}" must have at least one fraction group, and each must give its number of fractions. Set '
            "that in the planning system, and export the plan again."
        )
    listed = dataset.get("IonBeamSequence") or dataset.BeamSequence
    beams = {int(beam.BeamNumber): beam for beam in listed}
    if len(beams) != len(listed):
        raise ValueError("two beams have one number")
    uses: dict[int, list[tuple[Dataset, float]]] = {}
    for group, count in zip(groups, counts, strict=True):
        references = group.get("ReferencedBeamSequence") or []
        if len(references) < int(group.get("NumberOfBeams") or 0):
            raise ValueError("a fraction group lacks some of its beams")
        for reference in references:
            if (number := int(reference.ReferencedBeamNumber)) not in beams:
                raise ValueError(f"beam {number} is missing")
            uses.setdefault(number, []).append((reference, count / max(counts)))
    deliveries, notes = [], []
    if len(groups) > 1:
        notes.append(
            f"The plan has {len(groups)} fraction groups ({', '.join(map(str, counts))} fractions). The dose is their "
            f"sum, and figures for one fraction are averages over {max(counts)}."
        )
    for number, beam in beams.items():
        reference = _summed(uses[number]) if number in uses else None
        is_delivered, remark = _is_delivered(beam, reference)
        notes += [f"Beam {number} {remark}."] if remark else []
        if is_delivered and reference is not None:
            deliveries.append(Delivery(beam, reference, _set_up(dataset, beam)))
    if not deliveries:
        raise InputError(
            f'Plan "{source}" delivers no treatment beam with a meterset. Check that it is the treatment plan, and '
            "that it was calculated before it was exported."
        )
    return FractionScheme(tuple(deliveries), max(counts), tuple(notes))


def _summed(uses: list[tuple[Dataset, float]]) -> Dataset:
    """One item for a beam, from its items in the fraction groups and each group's share of the fractions."""
    if len(uses) == 1 and uses[0][1] == 1:
        return uses[0][0]
    total = copy.deepcopy(uses[0][0])
    for keyword in ("BeamMeterset", "BeamDose"):
        parts = [share * value for reference, share in uses for value in numbers(reference, keyword)]
        if parts and len(parts) != len(uses) and keyword == "BeamMeterset":
            raise ValueError("a beam has a meterset in only some of its fraction groups")
        setattr(total, keyword, decimal(sum(parts)) if len(parts) == len(uses) else None)
    return total


def _is_delivered(beam: Dataset, reference: Dataset | None) -> tuple[bool, str]:
    """And what a reader of the dose must know about that."""
    kind = delivery_type_of(beam)
    if reference is None:
        return False, "is in no fraction group, and gives no dose" if kind in _TREATING else ""
    meterset = numbers(reference, "BeamMeterset")
    if kind == "SETUP":
        return False, "is a set-up beam, whose meterset is not counted" if meterset.any() else ""
    if kind not in _TREATING:
        return (True, "is an imaging beam with a meterset, and its dose is included") if meterset.any() else (False, "")
    if len(meterset) and not meterset.any():
        return False, "has a meterset of zero, and gives no dose"
    if not len(meterset) and _is_plain_field(beam) and not numbers(reference, "BeamDose").any():
        # Older versions of Eclipse call their set-up fields treatment beams.
        return False, "is an open field with no meterset, and is taken for a set-up field"
    return True, ""


def _is_plain_field(beam: Dataset) -> bool:
    devices = beam.get("BeamLimitingDeviceSequence") or []
    return (
        beam.get("BeamType") == "STATIC"
        and len(beam.get("ControlPointSequence") or []) == 2
        and not any(beam.get(word) for word in ("NumberOfWedges", "NumberOfBlocks", "NumberOfBoli"))
        and [int(device.NumberOfLeafJawPairs) for device in devices] == [1, 1]
    )


def _set_up(dataset: Dataset, beam: Dataset) -> Dataset:
    """Empty if the beam names none and the plan's set-ups differ in the patient's position."""
    set_ups = {int(one.PatientSetupNumber): one for one in dataset.get("PatientSetupSequence") or []}
    if (number := beam.get("ReferencedPatientSetupNumber")) in set_ups:
        return set_ups[number]
    positions = {one.get("PatientPosition") for one in set_ups.values()}
    return next(iter(set_ups.values())) if len(positions) == 1 else Dataset()
