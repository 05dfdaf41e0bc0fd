"""Structures as masks on any grid."""

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.contour_planes import ContourPlanes
from DoseReadyLib.images import index_to_patient, mask_of, patient_to_index, resample_mask, transform_points
from DoseReadyLib.structures import Structure

_NUDGE_MM = 1e-4
"""Moves voxel centres off outlines that run exactly through them, so that each counts on one side only."""


def structure_mask(structure: Structure, grid: sitk.Image) -> BoolArray:
    """Which voxel centres of `grid` lie in the structure. One that slips between them gets the voxel it is in."""
    mask = centres_inside(structure, grid)
    if not mask.any() and len(points := _points_mm(structure)):
        voxel = np.rint(transform_points(patient_to_index(grid), points.mean(axis=0))).astype(int)
        if np.all((voxel >= 0) & (voxel < grid.GetSize())):
            mask[tuple(voxel[::-1])] = True
    return mask


def centres_inside(structure: Structure, grid: sitk.Image) -> BoolArray:
    if structure.mask is not None:
        return resample_mask(structure.mask, grid)
    mask = np.zeros(grid.GetSize()[::-1], bool)
    if structure.contours_mm:
        _fill_contours(mask, structure, index_to_patient(grid))
    return mask


def _points_mm(structure: Structure) -> FloatArray:
    if structure.mask is None:
        return np.concatenate([np.empty((0, 3)), *structure.contours_mm])
    return transform_points(index_to_patient(structure.mask), np.argwhere(mask_of(structure.mask))[:, ::-1])


def _fill_contours(mask: BoolArray, structure: Structure, to_patient: FloatArray) -> None:
    """Scan-line filling. Seen along the contours' normal, the grid's rows are parallel lines, however it is turned."""
    planes = ContourPlanes.of(structure.contours_mm)
    reach = planes.normal * structure.slice_thickness_mm
    points = _points_mm(structure)
    indices = transform_points(np.linalg.inv(to_patient), np.concatenate([points - reach, points + reach]))
    low = np.clip(np.floor(indices.min(axis=0)), 0, mask.shape[::-1]).astype(int)
    high = np.clip(np.ceil(indices.max(axis=0)) + 1, 0, mask.shape[::-1]).astype(int)
    if np.any(high <= low):
        return

    steps = to_patient[:3, :3].T
    along, second, third = np.argsort(np.round(np.abs(steps @ planes.normal), 6), kind="stable")
    across = np.cross(planes.normal, steps[along])
    across /= np.linalg.norm(across)
    basis = np.stack([np.cross(across, planes.normal), across, planes.normal], axis=1)
    box = mask.T[tuple(map(slice, low, high))].transpose(third, second, along)
    outer, inner = np.indices(box.shape[:2]).reshape(2, -1)
    corner = transform_points(to_patient, low)
    row_starts = (corner + np.outer(outer, steps[third]) + np.outer(inner, steps[second])) @ basis + _NUDGE_MM
    step_along, _, step_up = steps[along] @ basis
    rise = step_up * np.arange(box.shape[2])

    lowest, highest = row_starts[:, 2] + rise.min(), row_starts[:, 2] + rise.max()
    for polygons, start, end in zip(planes.polygons, *planes.slabs_mm(structure.slice_thickness_mm), strict=True):
        rows = np.flatnonzero((highest >= start) & (lowest < end))
        rows = rows[np.argsort(row_starts[rows, 1])]
        inside = _inside([polygon @ basis for polygon in polygons], row_starts[rows], step_along, len(rise))
        if np.any(lowest[rows] < start) or np.any(highest[rows] >= end):
            heights = row_starts[rows, 2:] + rise
            inside &= (heights >= start) & (heights < end)
        box[outer[rows], inner[rows]] |= inside


def _inside(polygons: list[FloatArray], row_starts: FloatArray, step_mm: float, length: int) -> BoolArray:
    """Even-odd filling of rows that run along the first coordinate and are sorted by the second."""
    tails = np.concatenate(polygons)
    heads = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    first, last = np.sort(np.searchsorted(row_starts[:, 1], [tails[:, 1], heads[:, 1]]), axis=0)
    counts = last - first
    edges = np.repeat(np.arange(len(tails)), counts)
    rows = np.arange(len(edges)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    tail, run = tails[edges], (heads - tails)[edges]
    crossing_mm = tail[:, 0] + (row_starts[rows, 1] - tail[:, 1]) / run[:, 1] * run[:, 0]
    columns = np.clip(np.ceil((crossing_mm - row_starts[rows, 0]) / step_mm), 0, length).astype(int)
    flips = np.zeros((len(row_starts), length + 1), bool)
    np.logical_xor.at(flips, (rows, columns), True)
    return np.logical_xor.accumulate(flips[:, :length], axis=1)
