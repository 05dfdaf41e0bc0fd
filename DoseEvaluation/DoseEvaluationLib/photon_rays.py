"""Rays from a photon plan's source positions to the volume that it treats, and whether the image shows their entry."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.photon_plan import PhotonBeam, PhotonPlan
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, index_to_patient, resample_mask, transform_points, values_of
from DoseReadyLib.ray_tracing import entry_voxels, path_integrals

TREATED_LEVEL = 0.5
SOURCE_POSITIONS, POINTS_EACH = 36, 60
MOST_CUT_PERCENT = 10.0
"""Were 30 mm of tissue missing on all of these rays, the treated volume's dose would be about 1% too high."""


def treated_points_mm(dose: sitk.Image, body: sitk.Image) -> FloatArray:
    """[source position, point, 3], drawn from the body's high dose."""
    dose_gy = np.where(resample_mask(body, dose), values_of(dose), 0)
    treated = np.flatnonzero(dose_gy >= TREATED_LEVEL * dose_gy.max())
    chosen = np.random.default_rng(0).choice(treated, (SOURCE_POSITIONS, POINTS_EACH))
    return transform_points(index_to_patient(dose), np.stack(np.unravel_index(chosen, dose_gy.shape)[::-1], -1))


def rays_of(beam: PhotonBeam, points_mm: FloatArray) -> tuple[FloatArray, FloatArray]:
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


def through_cut(ends_mm: FloatArray, back_mm: FloatArray, body: BoolArray, medium: Medium) -> BoolArray:
    """The rays that meet `body` at the image's edge, or next to voxels without data."""
    grid = medium.grid
    meets, voxels = entry_voxels(grid, ends_mm + back_mm, -back_mm)
    cut = np.zeros(len(ends_mm), bool)
    cut[meets] = body[voxels]
    if medium.cut_surface is not None:
        crossed_mm = path_integrals(medium.cut_surface, ends_mm, back_mm, 2, medium.device)[1]
        cut |= crossed_mm > min(grid.GetSpacing()) / 2
    return cut


def cut_notes(plan: PhotonPlan, medium: Medium, dose: sitk.Image) -> tuple[str, ...]:
    """Refuses a plan of which much enters where the image cuts the body. Beams count by their monitor units."""
    points_mm = treated_points_mm(dose, image_like(medium.body, medium.grid))
    cut, whole = np.zeros((2, len(plan.beams)))
    for index, beam in enumerate(plan.beams):
        ends_mm, back_mm = rays_of(beam, points_mm)
        if len(ends_mm):
            cut[index] = beam.monitor_units * through_cut(ends_mm, back_mm, medium.body, medium).sum()
            whole[index] = beam.monitor_units * len(ends_mm)
    if not cut.any():
        return ()
    percent = 100 * cut.sum() / whole.sum()
    where = f"{percent:.1f}% of the plan's rays enter, most of all {plan.beams[int(cut.argmax())].name}'s"
    if percent > MOST_CUT_PERCENT:
        raise InputError(
            f"The edge of the {medium.name} cuts the body where {where}, so the tissue in front of them is unknown. "
            "Use an image that shows the skin there. A phantom needs air in front of it."
        )
    return (f"The image's edge cuts the body where {where}. Dose along those rays is uncertain.",)
