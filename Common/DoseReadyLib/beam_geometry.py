"""IEC 61217 machine coordinates.

Beam coordinates are (x, y, depth) in mm from the isocentre: x and y are those of the IEC BEAM LIMITING DEVICE system,
which at a collimator angle of 0 is IEC GANTRY, and depth grows away from the source, so it is that system's -z.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray

SAME_ISOCENTRE_MM = 0.1
_TOWARDS_GANTRY = {"HF": (0, 0, 1), "FF": (0, 0, -1)}
_UPWARDS = {"S": (0, -1, 0), "P": (0, 1, 0), "DL": (-1, 0, 0), "DR": (1, 0, 0)}
PATIENT_POSITIONS = tuple(end + side for end in _TOWARDS_GANTRY for side in _UPWARDS)


@dataclass(frozen=True)
class BeamGeometry:
    isocentre_mm: tuple[float, ...]
    gantry_deg: float
    couch_deg: float = 0.0
    patient_position: str = "HFS"
    collimator_deg: float = 0.0
    """Anticlockwise as seen from the source."""

    def beam_to_patient(self) -> FloatArray:
        """The 4 × 4 matrix from beam coordinates to patient coordinates."""
        along, up = _TOWARDS_GANTRY[self.patient_position[:2]], _UPWARDS[self.patient_position[2:]]
        table_to_patient = np.column_stack([np.cross(along, up), along, up])
        cos, sin = np.cos(np.radians(self.couch_deg)), np.sin(np.radians(self.couch_deg))
        room_to_table = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        cos, sin = np.cos(np.radians(self.gantry_deg)), np.sin(np.radians(self.gantry_deg))
        gantry_to_room = np.array([[cos, 0, -sin], [0, 1, 0], [-sin, 0, -cos]])
        cos, sin = np.cos(np.radians(self.collimator_deg)), np.sin(np.radians(self.collimator_deg))
        beam_to_gantry = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        matrix = np.eye(4)
        matrix[:3, :3] = table_to_patient @ room_to_table @ gantry_to_room @ beam_to_gantry
        matrix[:3, 3] = self.isocentre_mm
        return matrix

    def patient_to_beam(self) -> FloatArray:
        return np.linalg.inv(self.beam_to_patient())


def is_one_isocentre(points_mm: ArrayLike) -> bool:
    return bool(np.ptp(np.asarray(points_mm), axis=0).max() <= SAME_ISOCENTRE_MM)
