"""What a photon plan sees of two CTs: rays from every source position to the treated volume, weighted by meterset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.photon_plan import PhotonBeam, PhotonPlan
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import image_like, index_to_patient, mask_of, resample_mask, transform_points, values_of
from DoseReadyLib.ray_tracing import entry_voxels, path_integrals

TREATED_LEVEL = 0.5
SOURCE_POSITIONS, POINTS_EACH = 36, 60


@dataclass(frozen=True)
class Paths:
    """Means over the rays of one beam, or of a whole plan."""

    water_depth_mm: float
    water_depth_change_mm: float
    untested_percent: float
    """Of the way through the body, the share in tissue that is not the test CT's own."""
    cut_percent: float
    """Of the rays, those that enter where an image ends, and not through the skin."""


@dataclass(frozen=True)
class PhotonPaths:
    whole: Paths
    beams: tuple[Paths | None, ...]
    """None for a beam whose jaws shut out all of the treated volume."""

    def summary(self) -> dict[str, Any]:
        return vars(self.whole) | {"beams": [beam and dict(vars(beam)) for beam in self.beams]}


def photon_paths(
    plan: PhotonPlan, anatomy: SharedAnatomy, media: tuple[Medium, Medium], untested: BoolArray, dose: sitk.Image
) -> PhotonPaths | None:
    """`dose` is the reference's. None if no beam is open towards the part of the body that it treats."""
    dose_gy = np.where(resample_mask(anatomy.reference_body, dose), values_of(dose), 0)
    treated = np.flatnonzero(dose_gy >= TREATED_LEVEL * dose_gy.max())
    chosen = np.random.default_rng(0).choice(treated, (SOURCE_POSITIONS, POINTS_EACH))
    points_mm = transform_points(index_to_patient(dose), np.stack(np.unravel_index(chosen, dose_gy.shape)[::-1], -1))

    grid, body, reference = anatomy.reference, mask_of(anatomy.reference_body), media[0]
    masks = [image_like(mask.astype(np.float32), grid) for mask in (body, body & untested)]
    images = [*(medium.electron_density for medium in media), *masks]
    either_body = body | mask_of(anatomy.test_body)
    sums = np.zeros((len(plan.beams), len(images) + 2))
    for beam, row in zip(plan.beams, sums, strict=True):
        ends_mm, back_mm = _rays(beam, points_mm)
        if len(ends_mm):
            along = [path_integrals(image, ends_mm, back_mm, 2, reference.device)[1].sum() for image in images]
            cut = _through_cut(ends_mm, back_mm, either_body, grid, reference)
            row[:] = beam.monitor_units * np.array([*along, cut.sum(), len(ends_mm)])
    whole = _means(sums.sum(axis=0))
    return PhotonPaths(whole, tuple(map(_means, sums))) if whole else None


def _rays(beam: PhotonBeam, points_mm: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Those of the points that lie between the jaws, and the way from each back to the source."""
    weights, distance_mm = beam.control_points.cumulative_weights, beam.source_axis_distance_mm
    indices = np.arange(len(weights))
    ends_mm, back_mm = [], []
    for number, own_mm in enumerate(points_mm):
        at = float(np.interp((number + 0.5) / len(points_mm), weights, indices))
        geometry = beam.geometry_at(at)
        in_beam_mm = transform_points(geometry.patient_to_beam(), own_mm)
        projected_mm = in_beam_mm[:, :2] * distance_mm / (distance_mm + in_beam_mm[:, 2:])
        is_open = np.ones(len(own_mm), bool)
        for across_mm, jaws_mm in zip(projected_mm.T, (beam.jaws_x_mm, beam.jaws_y_mm), strict=True):
            if jaws_mm is not None:
                low_mm, high_mm = (np.interp(at, indices, jaw_mm) for jaw_mm in jaws_mm.T)
                is_open &= (low_mm <= across_mm) & (across_mm <= high_mm)
        ends_mm.append(own_mm[is_open])
        back_mm.append(transform_points(geometry.beam_to_patient(), (0, 0, -distance_mm)) - own_mm[is_open])
    return np.concatenate(ends_mm), np.concatenate(back_mm)


def _through_cut(
    ends_mm: FloatArray, back_mm: FloatArray, body: BoolArray, grid: sitk.Image, reference: Medium
) -> BoolArray:
    meets, voxels = entry_voxels(grid, ends_mm + back_mm, -back_mm)
    cut = np.zeros(len(ends_mm), bool)
    cut[meets] = body[voxels]
    if reference.cut_surface is not None:
        crossed_mm = path_integrals(reference.cut_surface, ends_mm, back_mm, 2, reference.device)[1]
        cut |= crossed_mm > min(grid.GetSpacing()) / 2
    return cut


def _means(sums: FloatArray) -> Paths | None:
    reference_mm, test_mm, body_mm, untested_mm, cut, rays = sums.tolist()
    if not body_mm:
        return None
    return Paths(reference_mm / rays, (test_mm - reference_mm) / rays, 100 * untested_mm / body_mm, 100 * cut / rays)
