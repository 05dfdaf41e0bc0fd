"""Two CTs along lines through a point: profiles of CT number, and water-equivalent path lengths by gantry angle."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.engines.calibration import Calibration
from DoseEvaluationLib.image_results import PathLengths, Profile
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.body import SKIN_HU, ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    AIR_HU,
    bounding_box,
    corners_mm,
    index_to_patient,
    mask_of,
    patient_to_index,
    spacing_zyx_mm,
    transform_points,
)
from DoseReadyLib.provenance import provenance_of, with_provenance

GANTRY_ANGLES_DEG = np.arange(0.0, 360.0, 5.0)
SLAB_MARGIN_MM = 20.0
"""Enough slices round the rays to tell body from couch."""
MOST_UNSEEN_MM = 10.0
"""Where the test is empty over more tissue than this outside the mask, the mask is its field of view."""
_COARSE_VOXELS_ACROSS = 48


@dataclass(frozen=True, eq=False)
class CtPair:
    """Both CTs on the reference's grid."""

    grid: sitk.Image
    reference_hu: FloatArray
    test_hu: FloatArray
    known: BoolArray
    """Where both have values of their own."""

    def indices(self, points_mm: FloatArray) -> FloatArray:
        """With z, y and x along the first axis."""
        return np.moveaxis(transform_points(patient_to_index(self.grid), points_mm)[..., ::-1], -1, 0)

    def on_grid(self, indices: FloatArray) -> BoolArray:
        sizes = np.array(self.known.shape)
        return np.all(np.abs(indices.T - (sizes - 1) / 2) <= sizes / 2, axis=-1).T

    def is_known(self, indices: FloatArray) -> BoolArray:
        """Within the grid, and interpolated from known voxels alone."""
        return self.on_grid(indices) & (_linear(self.known, indices) > 1 - 1e-6)

    def bodies(self, box: tuple[slice, ...]) -> list[BoolArray]:
        """Each CT's own outline within a box of the grid. Empty where it shows no body."""
        bodies = []
        for hu in (self.reference_hu, self.test_hu):
            part = sitk.GetImageFromArray(hu[box])
            part.SetSpacing(self.grid.GetSpacing())
            part.SetDirection(self.grid.GetDirection())
            try:
                bodies.append(mask_of(ct_body(with_provenance(part, provenance_of(self.grid)))))
            except InputError:
                bodies.append(np.zeros(hu[box].shape, bool))
        return bodies


def middle_mm(region: BoolArray, grid: sitk.Image) -> FloatArray:
    """The centroid; or a point well inside and near to it, where it lies at the edge or between two legs."""
    box = bounding_box(region)
    inside = region[box]
    sums = [inside.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    centre = np.array([np.average(np.arange(len(voxels)), weights=voxels) for voxels in sums])
    strides = np.maximum(np.array(inside.shape) // _COARSE_VOXELS_ACROSS, 1)
    coarse = np.pad(inside[:: strides[0], :: strides[1], :: strides[2]], 1)
    depth_mm = ndimage.distance_transform_edt(coarse, strides * spacing_zyx_mm(grid))[1:-1, 1:-1, 1:-1]
    deep = np.argwhere(depth_mm > depth_mm.max() / 2) * strides if coarse.any() else np.argwhere(inside)
    nearest = deep[np.linalg.norm((deep - centre) * spacing_zyx_mm(grid), axis=1).argmin()]
    if np.any(np.abs(nearest - centre) > strides / 2) or not inside[tuple(np.rint(centre).astype(int))]:
        centre = nearest
    return transform_points(index_to_patient(grid), (centre + [side.start for side in box])[::-1])


def profiles(pair: CtPair, point_mm: FloatArray) -> dict[str, Profile]:
    corners, found = corners_mm(pair.grid), {}
    for axis, name in enumerate("xyz"):
        step_mm = 1 / np.linalg.norm(patient_to_index(pair.grid)[:3, axis])
        positions_mm = np.arange(corners[:, axis].min() + step_mm / 2, corners[:, axis].max(), step_mm)
        indices = pair.indices(np.where(np.arange(3) == axis, positions_mm[:, None], point_mm))
        known = pair.is_known(indices)
        values_hu = (np.where(known, _linear(hu, indices), np.nan) for hu in (pair.reference_hu, pair.test_hu))
        found[name] = Profile(positions_mm, *values_hu)
    return found


def path_lengths(pair: CtPair, region: BoolArray, point_mm: FloatArray, calibration: Calibration) -> PathLengths:
    """One ray an angle, through each CT's own body and not its couch. NaN where a body is cut off on the ray."""
    step_mm = min(pair.grid.GetSpacing()) / 4
    reach_mm = np.linalg.norm(corners_mm(pair.grid) - point_mm, axis=1).max()
    distances_mm = np.arange(step_mm / 2, reach_mm + 2 * step_mm, step_mm)
    indices = pair.indices(point_mm + _towards_source(pair.grid, point_mm)[:, None] * distances_mm[:, None])
    known = pair.is_known(indices)
    lengths_mm = np.full((2, len(GANTRY_ANGLES_DEG)), np.nan)
    if known.any():
        box = _slab(pair, indices[:, known])
        in_slab = indices - np.reshape([side.start for side in box], (3, 1, 1))
        bodies = pair.bodies(box)
        unseen = bodies[0] & ~region[box] & (pair.test_hu[box] < AIR_HU + 1) & (pair.reference_hu[box] > SKIN_HU)
        cut = ~known[:, 0] | (step_mm * np.sum(_linear(unseen, in_slab), axis=1, where=known) > MOST_UNSEEN_MM)
        for lengths, hu, body in zip(lengths_mm, (pair.reference_hu, pair.test_hu), bodies, strict=True):
            # The skin's partial volume holds part of the patient, as in the dose engine.
            skin = ndimage.maximum_filter(body, 3)
            power = np.where(skin, calibration(hu[box]), 0)
            lengths[:] = step_mm * np.sum(_linear(power, in_slab), axis=1, where=known)
            in_body = (_linear(body, in_slab) > 0.5) & pair.on_grid(indices)
            cut |= np.any(in_body[:, :-1] & ~known[:, 1:], axis=1) | ~in_body.any(axis=1)
        lengths_mm[:, cut] = np.nan
    return PathLengths(GANTRY_ANGLES_DEG, lengths_mm[0], lengths_mm[1], lengths_mm[1] - lengths_mm[0])


def _towards_source(grid: sitk.Image, point_mm: FloatArray) -> FloatArray:
    stated = provenance_of(grid).patient_position
    position = stated if stated in PATIENT_POSITIONS else "HFS"
    beams = (BeamGeometry(tuple(point_mm), angle, 0.0, position) for angle in GANTRY_ANGLES_DEG)
    return -np.array([beam.beam_to_patient()[:3, 2] for beam in beams])


def _slab(pair: CtPair, indices: FloatArray) -> tuple[slice, ...]:
    margins = SLAB_MARGIN_MM / spacing_zyx_mm(pair.grid) + 1
    lows, highs = np.maximum(indices.min(axis=1) - margins, 0), indices.max(axis=1) + margins
    return tuple(slice(int(low), int(high) + 1) for low, high in zip(lows, highs, strict=True))


def _linear(values: np.ndarray, indices: FloatArray) -> FloatArray:
    return ndimage.map_coordinates(values, indices, float, order=1, mode="nearest")
