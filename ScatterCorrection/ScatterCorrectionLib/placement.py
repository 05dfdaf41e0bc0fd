"""How the patient lies in the scanner: between images in patient coordinates and arrays on a scanner's grid."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from ScatterCorrectionLib.geometry import Grid


@dataclass(frozen=True)
class Placement:
    isocentre_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    patient_position: str = "HFS"

    def scanner_to_patient(self) -> FloatArray:
        """4 × 4. Its rotation only swaps and reverses axes."""
        lying, supine = (
            BeamGeometry(self.isocentre_mm, 0.0, 0.0, p).beam_to_patient() for p in (self.patient_position, "HFS")
        )
        lying[:3, :3] = np.rint(lying[:3, :3] @ supine[:3, :3].T)
        return lying

    def along_scanner_axes(self, along_patient_axes: ArrayLike) -> FloatArray:
        """Sizes or spacings."""
        return np.abs(self.scanner_to_patient()[:3, :3].T) @ np.asarray(along_patient_axes, float)

    def grid_round(self, image: sitk.Image, spacing_mm: ArrayLike | None = None) -> Grid:
        """The grid that holds the whole image. By default an upright image keeps its own voxels."""
        to_scanner = np.linalg.inv(self.scanner_to_patient()) @ images.index_to_patient(image)
        steps_mm = np.abs(to_scanner[:3, :3])
        spacing = np.broadcast_to(steps_mm.max(axis=1) if spacing_mm is None else spacing_mm, 3).astype(float)
        size = np.ceil(steps_mm @ image.GetSize() / spacing - 1e-3).astype(int)
        centre_mm = images.transform_points(to_scanner, (np.array(image.GetSize()) - 1) / 2)
        return Grid(tuple(size.tolist()), tuple(spacing.tolist()), tuple(centre_mm.tolist()))

    def image_on(self, grid: Grid, values: NDArray[np.generic]) -> sitk.Image:
        """The array at its place in the patient, still indexed along the scanner's axes."""
        image, matrix = sitk.GetImageFromArray(values, isVector=values.ndim == 4), self.scanner_to_patient()
        image.SetSpacing(grid.spacing_mm)
        image.SetOrigin(images.transform_points(matrix, [axis[0] for axis in grid.axes_mm()]).tolist())
        image.SetDirection(matrix[:3, :3].ravel().tolist())
        return image

    def to_patient(self, grid: Grid, values: NDArray[np.generic]) -> sitk.Image:
        """The same voxels, indexed along the patient's axes."""
        return sitk.DICOMOrient(self.image_on(grid, values), "LPS")

    def to_scanner(self, image: sitk.Image, grid: Grid, outside: float = images.AIR_HU) -> FloatArray:
        """The image's values on the grid, by linear interpolation."""
        reference = self.image_on(grid, np.zeros(grid.shape, np.uint8))
        return sitk.GetArrayFromImage(
            sitk.Resample(image, reference, sitk.Transform(), sitk.sitkLinear, outside, sitk.sitkFloat32)
        )
