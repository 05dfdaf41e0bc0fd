"""The virtual CT as the scan's rays see it, each frame through the phases that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named, provenance_of
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scatter.coarse import resized_geometry
from ScatterCorrectionLib.scatter.couch import underside_mm
from ScatterCorrectionLib.scatter.hardening import bone_in
from ScatterCorrectionLib.scatter.preview import DEPTH_SHAPE, depths_through

VOXELS_MM = (2.5, 4.0)
"""The smallest and the largest that are projected."""
WHOLE_SLICE_SHARE = 0.9
"""An end slice with less of the matter of those further in has been cut by the registration."""
END_MM = 24.0
BODY_RADIUS_MM = 150.0
"""A ray is covered if it stays within the CT's length while it is this close to the axis."""


@dataclass(frozen=True, eq=False)
class PriorProjections:
    line_integrals: FloatArray
    """[frame, row, column], on the CT's scale."""
    bone: FloatArray
    """The part of them that bone has above soft tissue."""
    depths_mm: FloatArray
    """On fewer pixels."""
    length_mm: tuple[float, float]
    """From where to where along z the CT reaches. Beyond, its end slices were repeated."""
    underside_mm: float

    def covered_rows(self, geometry: Geometry) -> FloatArray:
        """[frame, row, 1]: 1 or 0."""
        slopes = geometry.rows_mm() / geometry.source_detector_mm[:, None]
        reach_mm = geometry.source_axis_mm + np.array([-BODY_RADIUS_MM, BODY_RADIUS_MM])[:, None]
        z_mm = geometry.source_heights_mm[:, None] + slopes * reach_mm[..., None]
        return ((z_mm >= self.length_mm[0]) & (z_mm <= self.length_mm[1])).all(axis=0)[..., None].astype(np.float32)


def project_prior(
    phases: Sequence[sitk.Image], weights: FloatArray | None, placement: Placement, geometry: Geometry
) -> PriorProjections:
    """Without weights, every frame sees the phases' mean."""
    if weights is not None and weights.shape != (len(geometry), len(phases)):
        raise InputError(
            f"The breathing bins are for {weights.shape[0]} frames and {weights.shape[-1]} phases, but the scan has "
            f"{len(geometry)} frames and the virtual CT {len(phases)} phases. Make the virtual CT with the same bins."
        )
    grid = _grid_in_the_beam(phases[0], placement, geometry)
    line_integrals, bone = np.zeros((2, len(geometry), *geometry.shape), np.float32)
    mean, length_mm = np.zeros(grid.shape, np.float32), (-np.inf, np.inf)

    def add(mu: FloatArray, shares: FloatArray) -> None:
        frames = np.flatnonzero(shares)
        for total, values in ((line_integrals, mu), (bone, bone_in(mu))) if frames.size else ():
            total[frames] += shares[frames, None, None] * project(values, grid, geometry.of_frames(frames))

    for index, phase in enumerate(progress.each(phases)):
        mu, (low_mm, high_mm) = _lengthened(phase, placement, grid)
        mean += mu / len(phases)
        length_mm = max(length_mm[0], low_mm), min(length_mm[1], high_mm)
        if weights is not None:
            add(mu, weights[:, index].astype(np.float32))
    if weights is None:
        add(mean, np.ones(len(geometry), np.float32))
    depths_mm = depths_through(mean, grid, resized_geometry(geometry, DEPTH_SHAPE))
    return PriorProjections(line_integrals, bone, depths_mm, length_mm, underside_mm(mean, grid))


def _grid_in_the_beam(ct: sitk.Image, placement: Placement, geometry: Geometry) -> Grid:
    """As wide as the CT, and as long as the cone is where it leaves the CT."""
    step_mm = float(np.clip(max(geometry.pixel_mm) / geometry.magnification(), *VOXELS_MM))
    whole = placement.grid_round(ct, step_mm)
    reach_mm = max(np.abs(axis).max() for axis in whole.axes_mm()[:2])
    slopes = geometry.rows_mm() / geometry.source_detector_mm[:, None]
    far_mm = np.minimum(geometry.source_axis_mm + reach_mm, geometry.source_detector_mm)
    half_mm = np.abs(geometry.source_heights_mm[:, None] + slopes * far_mm[:, None]).max()
    return Grid((*whole.size[:2], 2 * int(half_mm / step_mm) + 5), whole.spacing_mm, (*whole.centre_mm[:2], 0.0))


def _lengthened(ct: sitk.Image, placement: Placement, grid: Grid) -> tuple[FloatArray, tuple[float, float]]:
    """Attenuation with the last whole slices repeated to the grid's ends, and where those slices are."""
    if provenance_of(ct).is_stopping_power:
        raise InputError(f"The {named(ct, 'virtual CT')} holds stopping powers, not HU. Give the planning CT in HU.")
    mu = np.maximum(placement.to_scanner(ct, grid) / 1000 + 1, 0) * WATER_MU_PER_MM
    if not np.isfinite(mu).all():
        raise InputError(f"The {named(ct, 'virtual CT')} has voxels that are not finite numbers. Export it again.")
    matter = np.where(mu > 0.1 * WATER_MU_PER_MM, mu, 0).sum(axis=(1, 2))
    filled = np.flatnonzero(matter)
    if not filled.size:
        raise InputError(
            f"The {named(ct, 'virtual CT')} lies outside the scan's beam. It must be in the scan's coordinates: "
            'make it with "doseready virtual-ct".'
        )
    count = max(min(int(END_MM / grid.spacing_mm[2]), len(filled) // 2), 1)
    first, last = (
        end[np.argmax(matter[end] >= WHOLE_SLICE_SHARE * matter[end].max())]
        for end in (filled[:count], filled[::-1][:count])
    )
    mu[:first], mu[last + 1 :] = mu[first], mu[last]
    z_mm, half_mm = grid.axes_mm()[2], grid.spacing_mm[2] / 2
    return mu, (z_mm[first] - half_mm, z_mm[last] + half_mm)
