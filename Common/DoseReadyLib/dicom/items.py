"""Items of DICOM sequences: a new one, and those of a plan that several readers want."""

from typing import Any

from pydicom import Dataset

from DoseReadyLib.dicom.datasets import numbers


def item(**values: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def beams_of(plan: Dataset) -> list[Dataset]:
    return list(plan.get("BeamSequence") or plan.get("IonBeamSequence") or [])


def delivery_type_of(beam: Dataset) -> str:
    return beam.get("TreatmentDeliveryType") or "TREATMENT"


def prescriptions_of(plan: Dataset) -> list[tuple[float, str]]:
    """Each target's dose in Gy, and its description. A dose at a point is no prescription for a volume."""
    return [
        (float(dose_gy), str(reference.get("DoseReferenceDescription") or ""))
        for reference in plan.get("DoseReferenceSequence", [])
        if reference.get("DoseReferenceType") == "TARGET"
        and reference.get("DoseReferenceStructureType") in ("SITE", "VOLUME")
        for dose_gy in numbers(reference, "TargetPrescriptionDose")
        if dose_gy > 0
    ]
