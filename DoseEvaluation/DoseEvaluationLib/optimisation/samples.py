"""The points of the patient at which an optimisation sees the dose."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.dvh import doses_in
from DoseEvaluationLib.solids import solid_of
from DoseEvaluationLib.treated_volume import TreatedVolume
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import (
    bounding_box,
    corners_mm,
    empty_grid,
    grid_with_spacing,
    image_like,
    index_to_patient,
    patient_to_index,
    resample_mask,
    transform_points,
    voxel_volume_cc,
)
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure

GRID_MM = 2.0
CC_PER_POINT = 0.012
FEWEST_POINTS, MOST_POINTS = 3000, 60_000
NEAR_MM, FAR_MM = 8.0, 40.0
"""Outside the target, points thin out between these distances from it."""
BESIDE_FIELD_MM = 25.0


@dataclass(frozen=True, eq=False)
class Samples:
    """Points in order: the target, its margin, normal tissue, then each organ."""

    points_mm: FloatArray
    volumes_cc: FloatArray
    """What each point stands for."""
    distances_mm: FloatArray
    """From the target and its margin, up to `FAR_MM`."""
    target: slice
    treated: slice
    """The target and its margin."""
    tissue: slice
    structures: dict[str, slice]
    """The target and the organs, as far as they lie in the image."""

    @property
    def treated_cc(self) -> float:
        return float(self.volumes_cc[self.treated].sum())

    def values_in(self, image: sitk.Image) -> FloatArray:
        indices = transform_points(patient_to_index(image), self.points_mm)
        values = sitk.GetArrayViewFromImage(image)
        return ndimage.map_coordinates(values, indices.T[::-1], np.float64, order=1, mode="nearest")


def samples_of(volume: TreatedVolume, organs: Sequence[Structure], beams: Sequence[BeamGeometry]) -> Samples:
    target, body = volume.target, image_like(volume.medium.body, volume.medium.grid)
    grid, random = grid_with_spacing(body[bounding_box(volume.medium.body)[::-1]], GRID_MM), np.random.default_rng(0)
    in_target, with_margin = structure_mask(target, grid), resample_mask(volume.image, grid) & volume.has_margin
    in_body, in_treated = resample_mask(body, grid), in_target | with_margin
    box = bounding_box(in_treated, FAR_MM / GRID_MM)
    distances_mm = np.full(in_body.shape, FAR_MM, np.float32)
    distances_mm[box] = np.minimum(ndimage.distance_transform_edt(~in_treated[box], GRID_MM), FAR_MM)

    def drawn(mask: BoolArray, count: int) -> FloatArray:
        return _drawn(mask, distances_mm, grid, count, random)

    count = int(np.clip(in_treated.sum() * voxel_volume_cc(grid) / CC_PER_POINT, FEWEST_POINTS, MOST_POINTS))
    in_margin = with_margin & ~in_target
    margin = drawn(in_margin, int(count * in_margin.sum() / in_treated.sum()))
    inner = _in_target(volume, max(count - len(margin), FEWEST_POINTS // 3))
    tissue = drawn(in_body & ~in_treated, 8 * count)
    tissue = tissue[_is_near_a_beam(tissue[:, :3], np.vstack([inner, margin])[:, :3], beams)]
    stride = max(len(tissue) // (2 * count), 1)
    parts = [inner, margin, tissue[::stride] * (1, 1, 1, stride, 1)]
    parts += [drawn(structure_mask(organ, grid), max(count // 4, FEWEST_POINTS)) for organ in organs]
    spans = list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *map(len, parts)]).tolist())))
    named = {organ.name: span for organ, span in zip(organs, spans[3:], strict=True) if span.stop > span.start}
    rows, structures = np.vstack(parts), named | {target.name: spans[0]}
    return Samples(rows[:, :3], rows[:, 3], rows[:, 4], spans[0], slice(0, spans[1].stop), spans[2], structures)


def _in_target(volume: TreatedVolume, count: int) -> FloatArray:
    """Rows as `_drawn` gives. They fill the very solid that a DVH measures: its samples of x, y and z as doses."""
    solid, corners = solid_of(volume.target, False), corners_mm(volume.medium.grid)
    box = empty_grid((2, 2, 2), corners.min(axis=0), np.ptp(corners, axis=0))
    ramps = transform_points(index_to_patient(box), np.moveaxis(np.indices((2, 2, 2))[::-1], 0, -1)).astype(np.float32)
    points_mm = np.column_stack([doses_in(box, ramps[..., axis].copy(), solid, count) for axis in range(3)])
    points_mm = points_mm[np.isfinite(points_mm).all(axis=1)]
    indices = transform_points(patient_to_index(volume.medium.grid), points_mm).T[::-1]
    points_mm = points_mm[ndimage.map_coordinates(volume.treatable, indices, order=0, mode="grid-constant")]
    return np.column_stack([points_mm, np.tile((solid.volume_cc / count, 0.0), (len(points_mm), 1))])


def _drawn(
    mask: BoolArray, distances_mm: FloatArray, grid: sitk.Image, count: int, random: np.random.Generator
) -> FloatArray:
    """Rows of x, y, z, volume and distance. No lattice, which could hide a ripple of the dose."""
    voxels = np.flatnonzero(mask)
    if not (voxels.size and count):
        return np.empty((0, 5))
    densities = 1 / (1 + np.square(distances_mm.ravel()[voxels] / NEAR_MM))
    ends = np.cumsum(densities, dtype=float)
    chosen = np.searchsorted(ends, (np.arange(count) + random.random(count)) * ends[-1] / count)
    indices = np.column_stack(np.unravel_index(voxels[chosen], mask.shape)[::-1])
    points_mm = transform_points(index_to_patient(grid), indices + random.uniform(-0.5, 0.5, indices.shape))
    volumes_cc = voxel_volume_cc(grid) * ends[-1] / count / densities[chosen]
    return np.column_stack([points_mm, volumes_cc, distances_mm.ravel()[voxels[chosen]]])


def _is_near_a_beam(points_mm: FloatArray, treated_mm: FloatArray, beams: Sequence[BeamGeometry]) -> BoolArray:
    is_near = np.zeros(len(points_mm), bool)
    for beam in beams:
        across_mm, field_mm = (transform_points(beam.patient_to_beam(), mm)[:, :2] for mm in (points_mm, treated_mm))
        low_mm, high_mm = field_mm.min(axis=0) - BESIDE_FIELD_MM, field_mm.max(axis=0) + BESIDE_FIELD_MM
        is_near |= ((across_mm > low_mm) & (across_mm < high_mm)).all(axis=1)
    return is_near
