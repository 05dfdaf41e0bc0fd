"""The weights, angles and isocentres at the control points of one beam of an RT Plan."""

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.photon_plan import ControlPoints
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.errors import InputError

ROTATIONS = {
    "gantry": ("GantryAngle", "GantryRotationDirection", "CW"),
    "collimator": ("BeamLimitingDeviceAngle", "BeamLimitingDeviceRotationDirection", "CC"),
    "couch": ("PatientSupportAngle", "PatientSupportRotationDirection", "CC"),
}
"""The keywords of angle and direction, and the direction in which the angle grows (IEC 61217)."""
SMALL_STEP_DEG = 10.0
_MOST_POINTS_OF_PLAIN_ARCS = 4
_ROUNDING = 1e-4


def read_control_points(beam: Dataset, subject: str) -> ControlPoints:
    points = list(beam.ControlPointSequence)
    if len(points) != int(beam.NumberOfControlPoints) or len(points) < 2:
        raise ValueError("control points are missing")
    if (np.diff([int(point.ControlPointIndex) for point in points]) != 1).any():
        raise ValueError("control points are out of order")
    if len(numbers(points[0], "IsocenterPosition")) != 3:
        raise InputError(f"{subject} has no isocentre. Export the plan with its patient geometry.")
    weights = _weights(beam, points, subject)
    gantry_deg, collimator_deg, couch_deg = (_angles_deg(beam, part, weights, subject) for part in ROTATIONS)
    return ControlPoints(weights, gantry_deg, collimator_deg, couch_deg, _held(points, "IsocenterPosition"))


def _held(points: list[Dataset], keyword: str) -> FloatArray:
    """One row a control point. What is left out stays as it was."""
    rows = [numbers(points[0], keyword)]
    for point in points[1:]:
        rows.append(values if len(values := numbers(point, keyword)) else rows[-1])
    return np.array(rows)


def _weights(beam: Dataset, points: list[Dataset], subject: str) -> FloatArray:
    weights = np.concatenate([numbers(point, "CumulativeMetersetWeight") for point in points])
    if len(points) == 2 and not len(weights):
        return np.array([0.0, 1.0])
    if len(weights) != len(points):
        raise InputError(f"{subject} has control points without a weight. Calculate the plan, then export it.")
    final = float(next(iter(numbers(beam, "FinalCumulativeMetersetWeight")), weights[-1]))
    errors = (abs(weights[0]), abs(weights[-1] - final), -np.diff(weights).min())
    if not final > 0 or max(errors) > _ROUNDING * final:
        raise InputError(
            f"{subject} has control point weights that do not rise from 0 to {final:g}, its final weight. "
            "Export it again."
        )
    weights = np.maximum.accumulate(weights) - weights[0]
    return weights / weights[-1]


def _angles_deg(beam: Dataset, part: str, weights: FloatArray, subject: str) -> FloatArray:
    """Unwrapped along the stated direction, which holds for the segment after its control point."""
    angle_word, direction_word, rising = ROTATIONS[part]
    points = list(beam.ControlPointSequence)
    if not len(numbers(points[0], angle_word)):
        raise InputError(f"{subject} gives no {part} angle. Export it again.")
    stated_deg = _held(points, angle_word)[:, 0]
    is_plain_arc = len(points) <= _MOST_POINTS_OF_PLAIN_ARCS and beam.get("BeamType") != "STATIC"
    steps_deg, direction = [], "NONE"
    for point, change_deg, weight in zip(points, np.diff(stated_deg), np.diff(weights), strict=False):
        direction = point.get(direction_word) or direction
        shortest_deg = (change_deg + 180) % 360 - 180
        is_small = abs(shortest_deg) <= SMALL_STEP_DEG
        if direction in ("CW", "CC") and ((is_plain_arc and weight > 0) or not is_small):
            sign = 1 if direction == rising else -1
            steps_deg.append(sign * (sign * change_deg % 360 or 360))
        elif is_small or weight == 0:
            # Modulated arcs pause and turn back without always saying so. No machine goes the long way round there.
            steps_deg.append(shortest_deg)
        else:
            raise InputError(
                f"{subject} turns its {part} with the beam on, and does not say which way. Check the export."
            )
    return stated_deg[0] + np.concatenate([[0.0], np.cumsum(steps_deg)])
