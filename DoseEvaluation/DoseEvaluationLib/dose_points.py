"""The interpolated dose at points and along lines, in patient coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import corners_mm, patient_to_index, transform_points

PROFILE_STEP_MM = 0.5


@dataclass(frozen=True, eq=False)
class Profile:
    start_mm: FloatArray
    end_mm: FloatArray
    distance_mm: FloatArray
    """From the start."""
    dose_gy: list[float | None]

    def summary(self) -> dict[str, Any]:
        places = {key: getattr(self, key).tolist() for key in ("start_mm", "end_mm", "distance_mm")}
        return places | {"dose_gy": self.dose_gy}


def have_planes(doses: Sequence[sitk.Image], point_mm: Sequence[float]) -> bool:
    """Whether all the doses are volumes that hold the point."""
    return all(min(dose.GetSize()) > 1 and point_doses_gy(dose, point_mm) != [None] for dose in doses)


def point_doses_gy(dose: sitk.Image, points_mm: ArrayLike) -> list[float | None]:
    """Trilinear, and constant over the outer half of the outermost voxels, as in a DVH. None off the grid."""
    size = np.array(dose.GetSize())
    indices = transform_points(patient_to_index(dose), np.reshape(points_mm, (-1, 3)))
    held = np.clip(indices, 0, size - 1)
    return [
        float(dose.EvaluateAtContinuousIndex(index.tolist(), sitk.sitkLinear)) if is_inside else None
        for index, is_inside in zip(held, np.all(abs(indices - held) <= 0.5 + 1e-4, axis=1), strict=True)
    ]


def dose_profile(dose: sitk.Image, start_mm: ArrayLike, end_mm: ArrayLike) -> Profile:
    start, end = np.asarray(start_mm, float), np.asarray(end_mm, float)
    length_mm = float(np.linalg.norm(end - start))
    count = math.ceil(length_mm / PROFILE_STEP_MM) + 1
    return Profile(start, end, np.linspace(0, length_mm, count), point_doses_gy(dose, np.linspace(start, end, count)))


def lines_through(dose: sitk.Image, point_mm: Sequence[float]) -> list[FloatArray]:
    """The ends of lines along the patient's x, y and z, right across the dose grid."""
    corners = corners_mm(dose)
    return [np.where(along, [corners.min(axis=0), corners.max(axis=0)], point_mm) for along in np.eye(3, dtype=bool)]
