"""A test target for a case that has none."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.beam_angles import CANDIDATE_ANGLES_DEG, CLEARANCES_MM, Survey, best_approaches, merit_of
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.engines.proton_machine import GENERIC
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.proton_range import BONE_PATH_MM
from DoseEvaluationLib.spot_placement import Reach
from DoseEvaluationLib.treated_volume import points_filling
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    corners_mm,
    image_like,
    index_to_patient,
    patient_to_index,
    spacing_zyx_mm,
    transform_points,
    values_of,
)
from DoseReadyLib.ray_tracing import entry_voxels, path_integrals
from DoseReadyLib.structures import Structure

NAME = "Test target"
RADIUS_MERITS = {20.0: 0.0, 14.0: -0.2, 8.0: -0.5}
"""A smaller sphere is taken only for a clearly better beam."""
GOOD_MERIT = 1.2
TISSUE_AROUND_MM = 10.0
"""Tissue on every side of the target, so that the protons stop in the body."""
LEAST_STOPPING_POWER = 0.7
SEARCH_SPACING_MM = 4.0
CANDIDATES, SURVEYED = 150, 3
LAST_RESORT = {6.0: 0.0}, 3.0, 1500, 30
"""Where the image shows skin only in a corner: a small sphere, close to the edge, sought among many centres.

The quick estimate often misjudges those, so more of them are surveyed until one is reached.
"""
FIELD_REACH_MM = 30.0
"""How far a field, with its penumbra, reaches beyond the target."""


def choose_target(ct: sitk.Image, body: sitk.Image | None = None) -> Structure:
    """A sphere in solid tissue that a beam can reach through the skin, behind bone where that is possible."""
    medium = medium_of(ct, body, DoseSettings())
    survey = Survey(medium, Reach(GENERIC))
    options = _options(survey, RADIUS_MERITS, TISSUE_AROUND_MM, CANDIDATES) or _options(survey, *LAST_RESORT)
    if not options:
        raise InputError(
            f"No test target was found in the {medium.name}: it needs a few centimetres of solid tissue, and skin "
            "that the image's edge does not cut. Give a target, a plan or a larger image."
        )
    _, centre_mm, radius_mm = max(options, key=lambda option: option[0])
    return Structure(NAME, mask=image_like(_sphere(ct, centre_mm, radius_mm), ct), kind="PTV")


def _options(
    survey: Survey, radius_merits: dict[float, float], around_mm: float, candidates: int, most_surveyed: int = SURVEYED
) -> list[tuple[float, FloatArray, float]]:
    """The merit, centre and radius of spheres that a beam reaches."""
    ct, (points_mm, room_mm) = survey.medium.stopping_power, _room_mm(survey.medium)
    options: list[tuple[float, FloatArray, float]] = []
    for radius_mm, size_merit in radius_merits.items():
        centres_mm = points_mm[room_mm >= radius_mm + around_mm]
        if not len(centres_mm) or any(merit >= GOOD_MERIT + size_merit for merit, _, _ in options):
            continue
        centres_mm = np.random.default_rng(0).permutation(centres_mm)[:candidates]
        ranked = np.argsort(-_merits(survey, centres_mm, radius_mm), kind="stable")
        for rank, centre_mm in enumerate(centres_mm[ranked[:most_surveyed]]):
            if options and rank >= SURVEYED:
                break
            treated_mm = points_filling(_sphere(ct, centre_mm, radius_mm + PlanSettings().margin_mm), ct)
            approaches = [survey.approach(BeamGeometry(tuple(centre_mm), a), treated_mm) for a in CANDIDATE_ANGLES_DEG]
            options += [(best.merit + size_merit, centre_mm, radius_mm) for best in best_approaches(approaches, 1)]
            if any(merit >= GOOD_MERIT + size_merit for merit, _, _ in options):
                break
    return options


def _room_mm(medium: Medium) -> tuple[FloatArray, FloatArray]:
    """Points in soft tissue, and how far each is from gas, lung, the skin and the image's edge."""
    grid = medium.stopping_power
    strides = np.maximum(np.rint(SEARCH_SPACING_MM / spacing_zyx_mm(grid)), 1).astype(int)
    coarse, spacing_mm = tuple(slice(None, None, stride) for stride in strides), strides * spacing_zyx_mm(grid)
    solid = medium.body[coarse] & (values_of(grid)[coarse] >= LEAST_STOPPING_POWER)
    room_mm = ndimage.distance_transform_edt(np.pad(solid, 1), spacing_mm)[1:-1, 1:-1, 1:-1] - spacing_mm.max() / 2
    soft = solid & ~medium.bone[coarse]
    return transform_points(index_to_patient(grid), (np.argwhere(soft) * strides)[:, ::-1]), room_mm[soft]


def _merits(survey: Survey, centres_mm: FloatArray, radius_mm: float) -> FloatArray:
    """A quick estimate of each centre's best beam, from a few parallel rays."""
    best = np.full(len(centres_mm), -np.inf)
    for angle_deg in CANDIDATE_ANGLES_DEG[::2]:
        across, along, forward = BeamGeometry((0, 0, 0), angle_deg).beam_to_patient()[:3, :3].T
        ring = [across * np.cos(turn) + along * np.sin(turn) for turn in np.arange(8) * np.pi / 4]
        edges_mm = (centres_mm[:, None] + (radius_mm + FIELD_REACH_MM) * np.array([0 * across, *ring])).reshape(-1, 3)
        meets, voxels = entry_voxels(survey.clearance, edges_mm, np.broadcast_to(forward, edges_mm.shape))
        air_mm = np.full(len(edges_mm), CLEARANCES_MM[0])
        air_mm[meets] = np.minimum(sitk.GetArrayViewFromImage(survey.clearance)[voxels], CLEARANCES_MM[0])
        if (cut := survey.medium.cut_surface) is not None:
            backwards_mm = np.tile(-forward * np.linalg.norm(np.ptp(corners_mm(cut), axis=0)), (len(edges_mm), 1))
            air_mm[path_integrals(cut, edges_mm, backwards_mm, 2, survey.medium.device)[1] > 0] = 0
        air_mm = air_mm.reshape(len(centres_mm), -1).min(axis=1)
        if not (is_open := air_mm > 0).any():
            continue
        # At the target's front, so that only bone before it counts.
        fronts_mm = centres_mm[is_open, None] + radius_mm * (np.outer([-0.6, 0, 0.6], across) - forward)
        paths_mm = survey.paths_mm(fronts_mm.reshape(-1, 3), np.tile(-forward, (fronts_mm.size // 3, 1)))
        water_mm, bone_mm = (path_mm.reshape(-1, 3) for path_mm in paths_mm)
        bone_share = (bone_mm >= 2 * BONE_PATH_MM).mean(axis=1)
        merit = merit_of(air_mm[is_open], 100 * bone_share, water_mm.max(axis=1)) + bone_share / 4
        best[is_open] = np.maximum(best[is_open], merit)
    return best


def _sphere(grid: sitk.Image, centre_mm: FloatArray, radius_mm: float) -> BoolArray:
    centre = transform_points(patient_to_index(grid), centre_mm)[::-1]
    axes = zip(grid.GetSize()[::-1], centre, spacing_zyx_mm(grid), strict=True)
    z, y, x = np.ix_(*(np.square((np.arange(size) - middle) * mm, dtype=np.float32) for size, middle, mm in axes))
    return z + y + x <= radius_mm**2
