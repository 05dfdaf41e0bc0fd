"""Breathing as the mid-position image and each phase's displacement from it (Wolthaus et al. 2008)."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement


@dataclass(frozen=True, eq=False)
class Motion:
    """Displacements are vector images in LPS millimetres. Beyond their grid they keep the value at its edge."""

    mid_position: sitk.Image
    """In HU, with all tissue at its mean place over the phases."""
    to_mid: tuple[sitk.Image, ...]
    """From points of each phase to the same tissue in mid-position: phase(x) = mid_position(x + to_mid(x))."""
    from_mid: tuple[sitk.Image, ...]
    """Their inverses: mid_position(x) = phase(x + from_mid(x))."""

    def __len__(self) -> int:
        return len(self.to_mid)

    def in_voxels(self, phase: int, grid: Grid, placement: Placement) -> tuple[FloatArray, FloatArray]:
        """`to_mid` and `from_mid` as float32 [(z, y, x), z, y, x], in voxels of the grid."""
        reference = placement.image_on(grid, np.zeros(grid.shape, np.uint8))
        to_voxels = (placement.scanner_to_patient()[:3, :3] / grid.spacing_mm)[:, ::-1].astype(np.float32)
        to_mid, from_mid = (
            np.moveaxis(
                sitk.GetArrayFromImage(sitk.Resample(field[phase], reference, useNearestNeighborExtrapolator=True))
                @ to_voxels,
                -1,
                0,
            ).astype(np.float32, order="C")
            for field in (self.to_mid, self.from_mid)
        )
        return to_mid, from_mid
