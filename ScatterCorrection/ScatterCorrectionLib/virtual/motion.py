"""Breathing as the mid-position image and each phase's displacement from it (Wolthaus et al. 2008)."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.virtual.volumes import Volume


@dataclass(frozen=True, eq=False)
class Motion:
    """Displacements are vector images in LPS millimetres. Beyond their grid they keep the value at its edge."""

    mid_position: sitk.Image
    """In HU, with all tissue at its mean place over the phases."""
    to_mid: tuple[sitk.Image, ...]
    """From points of each phase to the same tissue in mid-position: phase(x) = mid_position(x + to_mid(x))."""
    from_mid: tuple[sitk.Image, ...]
    """Their inverses: mid_position(x) = phase(x + from_mid(x))."""

    @classmethod
    def of_fields(cls, mid: sitk.Image, to_mid: list[Volume], from_mid: list[Volume], placement: Placement) -> "Motion":
        """From fields along the scanner's axes."""
        to_patient = placement.scanner_to_patient()[:3, 2::-1].T.astype(np.float32)
        there, back = (
            tuple(placement.to_patient(field.grid, field.values @ to_patient) for field in fields)
            for fields in (to_mid, from_mid)
        )
        return cls(mid, there, back)

    def __len__(self) -> int:
        return len(self.to_mid)

    def in_voxels(self, phase: int, grid: Grid, placement: Placement) -> FloatArray:
        """`to_mid` as float32 [(z, y, x), z, y, x], in voxels of the grid."""
        reference = placement.image_on(grid, np.zeros(grid.shape, np.uint8))
        to_voxels = (placement.scanner_to_patient()[:3, :3] / grid.spacing_mm)[:, ::-1].astype(np.float32)
        to_mid = sitk.Resample(self.to_mid[phase], reference, useNearestNeighborExtrapolator=True)
        return np.moveaxis(sitk.GetArrayFromImage(to_mid) @ to_voxels, -1, 0).astype(np.float32, order="C")
