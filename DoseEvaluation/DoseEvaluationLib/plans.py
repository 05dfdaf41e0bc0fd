"""Plans of either radiation, and their DICOM files."""

import dataclasses
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from DoseEvaluationLib.beam_items import refuse_unmodelled
from DoseEvaluationLib.fraction_scheme import fraction_scheme
from DoseEvaluationLib.ion_beam_reading import read_beam
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.photon_beam_reading import read_photon_beam
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.photon_refusals import unmodelled_in_plan
from DoseEvaluationLib.plan_writing import plan_dataset
from DoseReadyLib.dicom.datasets import parsing, quietly
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES
from DoseReadyLib.dicom.identity import MANUFACTURER, provenance_from
from DoseReadyLib.dicom.items import prescriptions_of
from DoseReadyLib.dicom.matching import frame_of_plan
from DoseReadyLib.dicom.search import read_object
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import MOST_BEAMS, MOST_CONTROL_POINTS, MOST_SPOTS, require_at_most
from DoseReadyLib.outputs import new_output

Plan = IonPlan | PhotonPlan

PLAN_FILE_NAME = "RP.dcm"


def read_plan(path: Path | str) -> Plan:
    """The photon or scanned proton plan in a file or folder."""
    dataset = read_object(path, PLAN_CLASSES, "plan")
    source = str(dataset.filename)
    with parsing(source):
        _require_within_limits(dataset, source)
        is_ion_plan = dataset.SOPClassUID == uid.RTIonPlanStorage
        if not is_ion_plan:
            refuse_unmodelled(f'Plan "{source}"', unmodelled_in_plan(dataset))
        scheme = fraction_scheme(dataset, source)
        if not is_ion_plan:
            photon_beams, notes = zip(*(read_photon_beam(one, source) for one in scheme.deliveries), strict=True)
            all_notes = scheme.notes + tuple(dict.fromkeys(note for some in notes for note in some))
            fields = _plan_fields(dataset, photon_beams[0].patient_position, all_notes)
            return PhotonPlan(photon_beams, scheme.fractions, **fields)
        beams = tuple(
            read_beam(one.beam, one.reference, one.set_up.get("PatientPosition", ""), source)
            for one in scheme.deliveries
        )
        units = {str(one.beam.get("PrimaryDosimeterUnit")) for one in scheme.deliveries}
        if units not in ({"MU"}, {"NP"}):
            raise InputError(
                f'Plan "{source}" counts in {" and ".join(sorted(units))}. Export it in MU or in NP alone.'
            )
        fields = _plan_fields(dataset, beams[0].geometry.patient_position, scheme.notes)
        return IonPlan(beams, scheme.fractions, meterset_unit=units.pop(), **fields)


def plan_file(path: Path) -> Path:
    """The file that a plan is written to: `path` itself, or a file in it if it is named like a folder."""
    if path.is_dir() or not (path.suffix or path.exists()):
        return path / PLAN_FILE_NAME
    if path.suffix.lower() != ".dcm":
        raise InputError(f"Output {path} is to hold a DICOM plan. End its name in .dcm, or name a folder.")
    return path


def write_plan(plan: Plan, path: Path | str, overwrite: bool = False) -> Path:
    """As an unapproved research plan. Returns the file."""
    file = plan_file(Path(path))
    with quietly(), new_output(file, overwrite) as draft:
        plan_dataset(plan).save_as(draft, enforce_file_format=True)
    return file


def _require_within_limits(dataset: Dataset, source: str) -> None:
    beams = dataset.get("IonBeamSequence") or dataset.get("BeamSequence") or []
    require_at_most(len(beams), MOST_BEAMS, "beams", source)
    points = sum(int(beam.get("NumberOfControlPoints") or 0) for beam in beams)
    require_at_most(points, MOST_CONTROL_POINTS, "control points", source)
    layers = (point for beam in beams for point in beam.get("IonControlPointSequence") or [])
    # Each spot is listed at the start of its layer, and again at the end.
    spots = sum(int(point.get("NumberOfScanSpotPositions") or 0) for point in layers) // 2
    require_at_most(spots, MOST_SPOTS, "spots", source)


def _plan_fields(dataset: Dataset, patient_position: str, notes: tuple[str, ...]) -> dict[str, Any]:
    # Others' descriptions are free text, which can name the patient.
    is_ours = dataset.get("Manufacturer") == MANUFACTURER
    own_notes = tuple(dataset.get("RTPlanDescription", "").splitlines()[1:]) if is_ours else ()
    target_name, prescription_gy = _prescription(dataset)
    structure_sets = dataset.get("ReferencedStructureSetSequence")
    return {
        "prescription_gy": prescription_gy,
        "target_name": target_name if is_ours else "",
        "structure_set_uid": str(structure_sets[0].ReferencedSOPInstanceUID) if structure_sets else "",
        "provenance": dataclasses.replace(
            provenance_from(dataset, dataset.filename),
            frame_of_reference_uid=frame_of_plan(dataset),
            plan_uid=str(dataset.SOPInstanceUID),
            patient_position=patient_position,
            notes=own_notes + notes,
        ),
    }


def _prescription(dataset: Dataset) -> tuple[str, float | None]:
    """The target with the highest prescribed dose.

    Those of several fraction groups may add up or not, as the targets overlap, so they give none.
    """
    targets = prescriptions_of(dataset)
    return max(targets)[::-1] if targets and len(dataset.FractionGroupSequence) == 1 else ("", None)
