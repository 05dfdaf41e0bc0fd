"""From where DRRs are seen: named views, gantry angles, or a plan's beams."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry, is_one_isocentre
from DoseReadyLib.dicom.datasets import numbers, parsing
from DoseReadyLib.dicom.dose_summation import PLAN_CLASSES
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.search import read_object
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance
from SyntheticCTLib.mr_only.settings import DIRECTIONS, VIEW_SOURCES, DrrSettings

_TILTS = ("TableTopEccentricAngle", "TableTopPitchAngle", "TableTopRollAngle", "GantryPitchAngle")


@dataclass(frozen=True)
class View:
    """As seen from the source, with the gantry at the top. The collimator does not turn the image."""

    name: str
    geometry: BeamGeometry
    source_distance_mm: float | None
    beam_number: int | None = None

    @property
    def axes(self) -> FloatArray:
        """Columns: along the image's rows, down its columns, and away from the source, in patient coordinates."""
        return replace(self.geometry, collimator_deg=0.0).beam_to_patient()[:3, :3] * (1, -1, 1)

    @property
    def sides(self) -> tuple[str, ...]:
        """DICOM's letters for the sides of the patient at the image's right, bottom, left and top."""
        right, down = self.axes.T[:2]
        return tuple(
            "".join(("RL", "AP", "FH")[n][int(axis[n] > 0)] for n in np.argsort(-np.abs(axis)) if abs(axis[n]) > 0.2)
            for axis in (right, down, -right, -down)
        )


@dataclass(frozen=True)
class PlanViews:
    views: tuple[View, ...]
    provenance: Provenance


def read_plan_views(path: Path) -> PlanViews:
    """Every beam at its first control point, set-up beams included. Any plan will do, as no dose is needed."""
    plan = read_object(path, PLAN_CLASSES, "plan")
    with parsing(path):
        beams = plan.get("BeamSequence") or plan.get("IonBeamSequence") or []
        views = [view for beam in beams if (view := _view_of(beam, plan, path))]
        if not views:
            raise InputError(f'Plan "{path}" has no beam with an isocentre. Give the views and isocentre instead.')
        lacking = len(beams) - len(views)
        notes = (f"{lacking} of the plan's beams state no isocentre, and have no DRR.",) * bool(lacking)
        known = replace(provenance_from(plan, path), plan_uid=str(plan.SOPInstanceUID), notes=notes)
    return PlanViews(tuple(views), known)


def _view_of(beam: Dataset, plan: Dataset, path: Path) -> View | None:
    point = (beam.get("ControlPointSequence") or beam.IonControlPointSequence)[0]
    number, isocentre_mm = int(beam.BeamNumber), numbers(point, "IsocenterPosition")
    if len(isocentre_mm) != 3:
        return None
    if any(abs((angle + 180) % 360 - 180) > 0.05 for keyword in _TILTS for angle in numbers(point, keyword)):
        raise InputError(
            f'Beam {number} of plan "{path}" tilts the table top or gantry, which DRRs cannot follow. '
            "Give the views and isocentre instead."
        )
    set_ups, wanted = plan.get("PatientSetupSequence") or [], beam.get("ReferencedPatientSetupNumber")
    positions = {str(one.get("PatientPosition")) for one in set_ups if wanted in (None, one.get("PatientSetupNumber"))}
    position = positions.pop() if len(positions) == 1 else ""
    couch_deg, collimator_deg = (
        float(numbers(point, keyword).sum()) for keyword in ("PatientSupportAngle", "BeamLimitingDeviceAngle")
    )
    geometry = BeamGeometry(
        tuple(isocentre_mm.tolist()),
        float(point.GantryAngle),
        couch_deg,
        position if position in PATIENT_POSITIONS else "",
        collimator_deg,
    )
    # A beam's own name is free text, which can name the patient.
    return View(f"beam-{number}", geometry, float(numbers(beam, "SourceAxisDistance").sum()) or None, number)


def chosen_views(
    settings: DrrSettings, plan: PlanViews | None, scanned_position: str, middle_mm: tuple[float, ...]
) -> tuple[list[View], list[str]]:
    """With notes on what was assumed. `middle_mm` is the isocentre where nothing states one."""
    beams = plan.views if plan else ()
    position, notes = _position(settings, beams, scanned_position)
    if beams and not settings.views:
        if settings.isocentre_mm:
            raise InputError("A plan's beams have their own isocentre. Leave that out, or name the views.")
        views = [replace(beam, geometry=replace(beam.geometry, patient_position=position)) for beam in beams]
    else:
        isocentre_mm = settings.isocentre_mm or (_only_isocentre_mm(beams) if beams else middle_mm)
        if not (settings.isocentre_mm or beams):
            notes.append("No isocentre was given, so it is the middle of the body. These DRRs cannot set up a patient.")
        named = (_named(name.lower(), isocentre_mm, position) for name in settings.views or ("ap", "left"))
        views = list({view.name: view for view in named}.values())
    return [replace(v, source_distance_mm=v.source_distance_mm or settings.source_distance_mm) for v in views], notes


def _position(settings: DrrSettings, beams: tuple[View, ...], scanned: str) -> tuple[str, list[str]]:
    stated = {settings.patient_position, *(beam.geometry.patient_position for beam in beams)} - {"auto", ""}
    if len(stated) > 1:
        raise InputError(
            f"The patient's position is given as {' and '.join(sorted(stated))}. "
            "Give a plan with one position, and leave the setting at auto."
        )
    if stated or scanned in PATIENT_POSITIONS:
        return (stated.pop() if stated else scanned), []
    return "HFS", ["The CT states no patient position, so gantry angles are for one who lies head first and supine."]


def _only_isocentre_mm(beams: tuple[View, ...]) -> tuple[float, ...]:
    if not is_one_isocentre([beam.geometry.isocentre_mm for beam in beams]):
        raise InputError("The plan has several isocentres. Give the one for these views with --isocentre-mm.")
    return beams[0].geometry.isocentre_mm


def _named(name: str, isocentre_mm: tuple[float, ...], position: str) -> View:
    if name not in VIEW_SOURCES:
        gantry_deg = float(name) % 360
        return View(f"gantry-{gantry_deg:g}", BeamGeometry(isocentre_mm, gantry_deg, 0.0, position), None)
    square = (View(name, BeamGeometry(isocentre_mm, deg, 0.0, position), None) for deg in (0.0, 90.0, 180.0, 270.0))
    return min(square, key=lambda view: view.axes[:, 2] @ DIRECTIONS[VIEW_SOURCES[name]])
