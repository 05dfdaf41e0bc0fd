"""Breathing as the mid-position image and each phase's displacement from it (Wolthaus et al. 2008)."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import provenance_of, with_provenance
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.virtual import mid_position
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume, volume_of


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


def motion_of(phases: list[sitk.Image], spacing_mm: float = VirtualCtSettings.registration_spacing_mm) -> Motion:
    """Of a 4DCT or a 4D reconstruction, registered at that spacing. Voxels without data take no part."""
    first = phases[0]
    grid = PATIENT_AXES.grid_round(first)
    volumes = [volume_of(images.image_like(images.finite_hu(phase, "phase"), phase), grid) for phase in phases]
    missing = volume_of(images.image_like(no_data(first), first), grid).mask
    breathing = mid_position.breathing_of(volumes, ~missing, spacing_mm)
    hu = np.where(missing, np.float32(NO_DATA_HU), breathing.mid.values)
    mid = with_provenance(PATIENT_AXES.image_on(grid, hu), provenance_of(first).derived(modality="CT"))
    return Motion.of_fields(mid, breathing.to_mid, breathing.from_mid, PATIENT_AXES)
