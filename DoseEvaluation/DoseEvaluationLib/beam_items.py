"""What reading and writing the beams of photon and ion plans have in common."""

from collections.abc import Sequence

from pydicom import Dataset

from DoseReadyLib.errors import InputError

_TILTS = {
    "TableTopPitchAngle": "couch pitch",
    "TableTopRollAngle": "couch roll",
    "TableTopEccentricAngle": "an eccentric couch rotation",
    "GantryPitchAngle": "gantry pitch",
}


def decimal(value: float) -> str:
    """Within the 16 characters of a DICOM decimal string."""
    return f"{value + 0.0:.9g}" if value < 0 else f"{value + 0.0:.10g}"


def tilts(points: Sequence[Dataset]) -> list[str]:
    """The rotations, other than those of gantry, collimator and turntable, that some control point uses."""
    return [
        feature
        for word, feature in _TILTS.items()
        if any(abs((float(point.get(word) or 0) + 180) % 360 - 180) > 0.01 for point in points)
    ]


def refuse_unmodelled(subject: str, features: Sequence[str]) -> None:
    if features:
        raise InputError(
            f"{subject} has {' and '.join(features)}, which the dose engine does not model. Calculate both doses in "
            "the planning system, and compare those."
        )
