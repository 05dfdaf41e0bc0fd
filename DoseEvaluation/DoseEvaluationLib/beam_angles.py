"""Which gantry angles make a good test: open to the skin, within reach, and through bone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from DoseEvaluationLib.engines.fan import fan_through, projected_mm
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.traced_beam import MOST_CUT_PERCENT
from DoseEvaluationLib.proton_range import BONE_PATH_MM
from DoseEvaluationLib.spot_placement import Reach
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import corners_mm, image_like, spacing_zyx_mm, transform_points
from DoseReadyLib.ray_tracing import path_integrals

CANDIDATE_ANGLES_DEG = tuple(float(angle) for angle in range(0, 360, 10))
CLEARANCES_MM = (6.0, 3.0, 1.5, 0.0)
"""Air between the skin and the image's edge. It lets a CT with a larger outline take the same beam."""
CLEARANCE_MERITS = (0.5, 0.0, -1.5, -3.0)
"""Against 1 for bone: a beam gives up some clearance to cross bone, but never the last 3 mm."""
SAFE_CUT_PERCENT = MOST_CUT_PERCENT / 4
SPOT_OVERHANG_MM, PENUMBRA_SIGMA_MM = 8.0, 8.0
RAY_SPACING_MM = 4.0
PHOTON_SOURCE_MM = 1000.0
TRACED_POINTS = 400
ENOUGH_BONE_PERCENT = 30.0
LEAST_SEPARATION_DEG = 30.0


@dataclass(frozen=True)
class Approach:
    """How a beam from one angle would get to a target."""

    geometry: BeamGeometry
    cut_percent: float
    clearance_mm: float
    bone_percent: float
    deepest_mm: float
    is_within_reach: bool

    @property
    def is_usable(self) -> bool:
        return self.cut_percent <= SAFE_CUT_PERCENT and self.is_within_reach

    @property
    def merit(self) -> float:
        return float(merit_of(self.clearance_mm, self.bone_percent, self.deepest_mm))


def merit_of(clearance_mm: ArrayLike, bone_percent: ArrayLike, water_depth_mm: ArrayLike) -> FloatArray:
    """Room at the skin and bone in the way come first, then a short path."""
    bone = np.minimum(np.divide(bone_percent, ENOUGH_BONE_PERCENT), 1)
    room = np.interp(np.asarray(clearance_mm), CLEARANCES_MM[::-1], CLEARANCE_MERITS[::-1])
    return room + bone - np.divide(water_depth_mm, 1000)


class Survey:
    """Tries beams on one patient."""

    def __init__(self, medium: Medium, reach: Reach | None, shift_mm: float = 0.0) -> None:
        """Photons have no `reach`. A field that must withstand a set-up error is `shift_mm` wider."""
        self.medium, self._reach, self._overhang_mm = medium, reach, SPOT_OVERHANG_MM + shift_mm
        self._distances_mm = reach.machine.source_distances_mm if reach else (PHOTON_SOURCE_MM,) * 2
        self.bone = image_like(medium.bone.astype(np.float32), medium.stopping_power)
        self.clearance = image_like(_edge_clearance_mm(medium), medium.stopping_power)
        self._corners_mm = corners_mm(medium.stopping_power)

    def approach(self, geometry: BeamGeometry, target_mm: FloatArray) -> Approach:
        """`target_mm` are points that fill the target, no further apart than the rays."""
        field_mm = projected_mm(geometry, self._distances_mm, target_mm)
        margin_mm = self._overhang_mm + 3 * PENUMBRA_SIGMA_MM
        fan = fan_through(
            geometry, self._distances_mm, field_mm, margin_mm, self._corners_mm, RAY_SPACING_MM, RAY_SPACING_MM
        )
        protons = np.zeros(fan.shape[1:])
        protons[fan.nearest_rays(field_mm)] = 1
        protons = ndimage.maximum_filter(protons, 2 * round(self._overhang_mm / RAY_SPACING_MM) + 1)
        protons = ndimage.gaussian_filter(protons, PENUMBRA_SIGMA_MM / RAY_SPACING_MM)
        protons *= 100 / protons.sum()
        air_mm = fan.at_entry(self.clearance, np.inf)
        if self.medium.cut_surface is not None:
            air_mm[self.medium.enters_through_cut(fan)] = 0
        clearance_mm = next(mm for mm in CLEARANCES_MM if protons[air_mm < mm].sum() <= SAFE_CUT_PERCENT)

        points_mm = target_mm[np.linspace(0, len(target_mm) - 1, min(TRACED_POINTS, len(target_mm))).astype(int)]
        source_mm = transform_points(geometry.beam_to_patient(), (0, 0, -self._distances_mm[0]))
        water_mm, bone_mm = self.paths_mm(points_mm, source_mm - points_mm)
        return Approach(
            geometry,
            float(protons[air_mm == 0].sum()),
            clearance_mm,
            100 * float(np.mean(bone_mm >= BONE_PATH_MM)),
            float(water_mm.max()),
            # The points are a sample, so the target may reach a little further both ways.
            not (self._reach and self._reach.fault(float(water_mm.min()) - 10, float(water_mm.max()) + 10)),
        )

    def paths_mm(self, points_mm: FloatArray, towards_source: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The water depth of each point, and the bone in front of it."""
        length_mm = np.linalg.norm(np.ptp(self.medium.corners_mm, axis=0))
        steps_mm = towards_source * (length_mm / np.linalg.norm(towards_source, axis=1, keepdims=True))
        water_mm, bone_mm = (
            path_integrals(image, points_mm, steps_mm, 2, self.medium.device)[1]
            for image in (self.medium.stopping_power, self.bone)
        )
        return water_mm, bone_mm


def best_approaches(approaches: Sequence[Approach], count: int) -> list[Approach]:
    """Up to `count` usable ones, well apart from each other."""
    chosen: list[Approach] = []
    for approach in sorted((a for a in approaches if a.is_usable), key=lambda a: a.merit, reverse=True):
        apart_deg = (abs((approach.geometry.gantry_deg - c.geometry.gantry_deg + 180) % 360 - 180) for c in chosen)
        if len(chosen) < count and all(angle >= LEAST_SEPARATION_DEG for angle in apart_deg):
            chosen.append(approach)
    return chosen


def _edge_clearance_mm(medium: Medium) -> FloatArray:
    """For voxels on the image's faces, the distance to the body, as far as it matters."""
    spacing_mm = spacing_zyx_mm(medium.stopping_power)
    clearance_mm = np.full(medium.body.shape, np.inf, np.float32)
    for axis in range(3):
        thickness = int(CLEARANCES_MM[0] / spacing_mm[axis]) + 2
        sampling = [spacing_mm[axis], *np.delete(spacing_mm, axis)]
        for way in (1, -1):
            slab, face = (
                np.moveaxis(medium.body, axis, 0)[::way][:thickness],
                np.moveaxis(clearance_mm, axis, 0)[::way][0],
            )
            if slab.any():
                np.minimum(face, ndimage.distance_transform_edt(~slab, sampling)[0], out=face)
    return clearance_mm
