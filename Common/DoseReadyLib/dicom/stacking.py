"""From planes with DICOM's position, orientation and pixel spacing to a volume."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.provenance import METADATA_KEY, Provenance
from DoseReadyLib.regridding import evenly_spaced, is_sheared, without_shear


@dataclass(frozen=True, eq=False)
class PlaneGeometry:
    axes: FloatArray
    """Columns: along a row, down a column, and their right-handed normal."""
    pixel_mm: FloatArray
    """Along a row and down a column, which is the reverse of DICOM's Pixel Spacing."""

    @classmethod
    def of(cls, orientation: Dataset, measures: Dataset) -> "PlaneGeometry":
        cosines, spacing = numbers(orientation, "ImageOrientationPatient"), numbers(measures, "PixelSpacing")
        return cls._checked(tuple(cosines.tolist()), tuple(spacing.tolist()))

    @classmethod
    @functools.lru_cache(1)  # The slices of a series are nearly always alike.
    def _checked(cls, cosines: tuple[float, ...], spacing: tuple[float, ...]) -> "PlaneGeometry":
        if len(cosines) != 6 or len(spacing) != 2 or min(spacing) <= 0:
            raise ValueError("it lacks its orientation or pixel spacing")
        given = np.reshape(cosines, (2, 3))
        if np.abs(given @ given.T - np.eye(2)).max() > 0.01:
            raise ValueError("its rows and columns are not at right angles")
        row = given[0] / np.linalg.norm(given[0])
        column = given[1] - row * (row @ given[1])
        column /= np.linalg.norm(column)
        return cls(np.stack([row, column, np.cross(row, column)], axis=1) + 0.0, np.array(spacing[::-1]))

    @property
    def normal(self) -> FloatArray:
        return self.axes[:, 2]


def position_mm(dataset: Dataset) -> FloatArray:
    position = numbers(dataset, "ImagePositionPatient")
    if len(position) != 3:
        raise ValueError("it lacks its position")
    return position


def is_even(heights_mm: FloatArray) -> bool:
    """Evenly spaced, but for the rounding of positions in the header."""
    even = np.linspace(heights_mm[0], heights_mm[-1], len(heights_mm))
    return len(even) < 3 or bool(np.abs(heights_mm - even).max() <= min(0.101, 0.2 * (even[1] - even[0])))


def stacked(
    planes: np.ndarray | sitk.Image,
    positions_mm: FloatArray,
    geometry: PlaneGeometry,
    thickness_mm: float,
    provenance: Provenance,
) -> sitk.Image:
    """Planes in ascending order along the normal as a regular volume. The thickness serves a lone plane.

    An image of them is changed in place.
    """
    image = planes if isinstance(planes, sitk.Image) else sitk.GetImageFromArray(planes)
    heights = positions_mm @ geometry.normal
    span = positions_mm[-1] - positions_mm[0]
    notes = provenance.notes
    if not is_even(heights):
        even, step_mm = evenly_spaced(sitk.GetArrayViewFromImage(image), heights, provenance.source)
        image = sitk.GetImageFromArray(even)
        notes += (f"Unevenly spaced planes were interpolated to {step_mm:.3g} mm.",)
    axes = geometry.axes.copy()
    if image.GetDepth() == 1:
        step_mm = thickness_mm if thickness_mm > 0 else 1.0
    elif np.linalg.norm(span @ axes[:, :2]) > 0.15:
        step_mm = float(np.linalg.norm(span)) / (image.GetDepth() - 1)
        axes[:, 2] = span / np.linalg.norm(span)
    else:
        step_mm = (heights[-1] - heights[0]) / (image.GetDepth() - 1)
    image.SetOrigin(positions_mm[0].tolist())
    image.SetSpacing([*geometry.pixel_mm.tolist(), float(step_mm)])
    image.SetDirection(axes.ravel().tolist())
    image.SetMetaData(METADATA_KEY, replace(provenance, notes=notes).to_json())
    return without_shear(image, -1000.0 if provenance.modality == "CT" else 0.0) if is_sheared(image) else image
