"""One beam of an RT Plan. Whatever would shape the dose and is not modelled is refused by name."""

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.beam_items import refuse_unmodelled
from DoseEvaluationLib.collimator_reading import read_collimator
from DoseEvaluationLib.control_point_reading import read_control_points
from DoseEvaluationLib.fraction_scheme import Delivery
from DoseEvaluationLib.photon_plan import PhotonBeam, Wedge
from DoseEvaluationLib.photon_refusals import unmodelled_in_beam
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.errors import InputError

MOTORIZED_WEDGE_DEG = 60.0
FASTEST_FLATTENED_MU_PER_MIN, FASTEST_SRS_MU_PER_MIN = 700.0, 1000.0


def read_photon_beam(delivery: Delivery, source: str) -> tuple[PhotonBeam, list[str]]:
    """The beam, and notes on what was assumed."""
    beam = delivery.beam
    name = f"Beam {beam.BeamNumber}"
    subject = f'{name} of plan "{source}"'
    refuse_unmodelled(subject, unmodelled_in_beam(beam, delivery.set_up))
    points = read_control_points(beam, subject)
    jaws_x_mm, jaws_y_mm, layers = read_collimator(beam, subject)
    energy_mv = numbers(beam.ControlPointSequence[0], "NominalBeamEnergy")
    if not (len(energy_mv) and energy_mv[0] > 0):
        raise InputError(f"{subject} gives no energy. Export it again.")
    meterset = numbers(delivery.reference, "BeamMeterset")
    if not (len(meterset) and meterset[0] > 0):
        raise InputError(f"{subject} has no meterset. Calculate the plan in the planning system, then export it.")
    boluses = beam.get("ReferencedBolusSequence") or []
    if len(boluses) < int(beam.get("NumberOfBoli") or 0):
        raise InputError(f"{subject} has a bolus, and does not say which structure it is. Export it again.")
    wedge = _wedge(beam, points.cumulative_weights, subject)
    jaws_move = any(jaws is not None and np.ptp(jaws, axis=0).any() for jaws in (jaws_x_mm, jaws_y_mm))
    if wedge and wedge.kind == "DYNAMIC" and jaws_move:
        refuse_unmodelled(subject, ["a dynamic wedge together with moving jaws"])
    is_unflattened, notes = _filter(beam)
    photon_beam = PhotonBeam(
        name,
        float(energy_mv[0]),
        float(meterset[0]),
        points,
        jaws_x_mm,
        jaws_y_mm,
        layers,
        is_unflattened=is_unflattened,
        patient_position=delivery.set_up.PatientPosition,
        wedge=wedge,
        bolus_roi_numbers=tuple(int(bolus.ReferencedROINumber) for bolus in boluses),
    )
    return photon_beam, notes


def _filter(beam: Dataset) -> tuple[bool, list[str]]:
    """Whether the beam is unflattened, and a note if that is in doubt.

    FFF in a machine's name does not settle it, since such a machine often has flattened beams too.
    """
    if modes := beam.get("PrimaryFluenceModeSequence"):
        return modes[0].FluenceMode != "STANDARD", []
    rate = max((value for point in beam.ControlPointSequence for value in numbers(point, "DoseRateSet")), default=0)
    if "FFF" in str(beam.get("TreatmentMachineName") or "").upper():
        is_unflattened = not 0 < rate <= FASTEST_FLATTENED_MU_PER_MIN
    elif not (is_unflattened := rate > FASTEST_SRS_MU_PER_MIN):
        return False, []
    which = f"Beams of {rate:g} MU/min" if rate else "Beams on a machine with FFF in its name"
    return bool(is_unflattened), [
        f"The plan states no fluence mode. {which} are taken as {'un' * bool(is_unflattened)}flattened."
    ]


def _wedge(beam: Dataset, weights: FloatArray, subject: str) -> Wedge | None:
    if not beam.get("WedgeSequence"):
        if beam.get("NumberOfWedges"):
            raise InputError(f"{subject} has a wedge that it does not describe. Export it again.")
        return None
    wedge = beam.WedgeSequence[0]
    if (kind := wedge.get("WedgeType")) not in ("STANDARD", "MOTORIZED", "DYNAMIC"):
        refuse_unmodelled(subject, [f"a wedge of the type {kind}" if kind else "a wedge of no stated type"])
    states: list[str | None] = [None if kind == "MOTORIZED" else "IN"]
    for point in beam.ControlPointSequence:
        positions = point.get("WedgePositionSequence")
        states.append(positions[0].WedgePosition if positions else states[-1])
    inserted, irradiates = np.array([state == "IN" for state in states[1:]]), np.diff(weights) > 0
    if not set(states[1:]) <= {"IN", "OUT"} or (inserted[1:] != inserted[:-1])[irradiates].any():
        raise InputError(f"{subject} does not say for how many of its monitor units the wedge is in. Check the export.")
    if not inserted[:-1][irradiates].any():
        return None
    angle_deg, orientation_deg, factor = (numbers(wedge, f"Wedge{word}") for word in ("Angle", "Orientation", "Factor"))
    if not (len(angle_deg) and len(orientation_deg) and 0 < angle_deg[0] < 90):
        raise InputError(f"{subject} has a wedge without an angle or an orientation. Export it with both.")
    if kind == "MOTORIZED" and angle_deg[0] != MOTORIZED_WEDGE_DEG:
        # That is the angle of the mixture with the open field, which says nothing of the filter.
        refuse_unmodelled(
            subject, [f"a motorized wedge of {angle_deg[0]:g} rather than {MOTORIZED_WEDGE_DEG:g} degrees"]
        )
    return Wedge(
        kind,
        float(angle_deg[0]),
        float(orientation_deg[0]),
        tuple(inserted.tolist()),
        str(wedge.get("WedgeID") or ""),
        float(factor[0]) if len(factor) and 0 < factor[0] < 1 else None,
    )
