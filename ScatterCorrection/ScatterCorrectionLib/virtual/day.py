"""The patient on the day, on the grid that is registered."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance, named, provenance_of
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.virtual import flow
from ScatterCorrectionLib.virtual.prior import require_one_volume
from ScatterCorrectionLib.virtual.scanned_region import scanned_region
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume, box_mm, grid_over, mean_of, volume_of

MARGIN_MM = 12.0
"""Round the field of view, for the deformation to even out in before it is carried on unchanged."""
LEAST_SEEN_MM = 24.0
RIM_MM = 4.0
"""The edge of a field of view is blurred, and bright where it cuts the body."""


@dataclass(frozen=True, eq=False)
class Day:
    """Along the scanner's axes."""

    image: Volume
    """3D. Its values rise with density, but need not be HU."""
    seen: BoolArray
    placement: Placement
    provenance: Provenance
    name: str
    position: str = "HFS"
    """Says on which side the couch is. In a scanner's frame that is always as for a supine patient."""

    def __post_init__(self) -> None:
        length_mm = self.seen.max(axis=(1, 2)).sum() * self.image.grid.spacing_mm[2]
        if length_mm < LEAST_SEEN_MM:
            raise InputError(
                f"The {self.name} shows only {length_mm:.0f} mm of the patient's length inside its rim, and a "
                f"registration needs {LEAST_SEEN_MM:.0f} mm. Give a longer scan."
            )


def grid_round(field_of_view_mm: FloatArray, spacing_mm: float) -> Grid:
    return grid_over(field_of_view_mm + np.array([[-MARGIN_MM], [MARGIN_MM]]), spacing_mm, flow.GRID_MULTIPLE)


def without_rim(field_of_view: BoolArray, grid: Grid) -> BoolArray:
    return ~morphology.grown(~field_of_view, [max(round(RIM_MM / grid.spacing_mm[0]), 1)] * 3)


def day_of_images(phases: list[sitk.Image], spacing_mm: float) -> tuple[Day, list[Volume]]:
    """The mean of the phases, and each of them."""
    first, name = phases[0], named(phases[0], "cone-beam CT")
    require_one_volume(phases, "cone-beam CT")
    for phase in phases:
        images.finite_hu(phase, "cone-beam CT")
    region = scanned_region(first)
    if not images.mask_of(region).any():
        raise InputError(f"The {name} is empty: all of its voxels have one value. Export it again.")
    own = PATIENT_AXES.grid_round(region)
    grid = grid_round(box_mm(own, volume_of(region, own).mask), spacing_mm)
    seen = without_rim(PATIENT_AXES.to_scanner(region, grid, outside=0.0) > 0.5, grid)
    volumes = [volume_of(phase, grid) for phase in phases]
    known = provenance_of(first)
    return Day(mean_of(volumes), seen, PATIENT_AXES, known, name, known.patient_position), volumes
