"""The generated thorax at any depth of breath, with its true motion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like
from DoseReadyLib.phantom_settings import PhantomSettings
from DoseReadyLib.phantoms.patient import centred_grid, simulated_frame, structures_of
from DoseReadyLib.phantoms.repositioning import voxel_centres_mm
from DoseReadyLib.phantoms.scanners import as_scanned_by_ct
from DoseReadyLib.phantoms.site import Individual
from DoseReadyLib.phantoms.thorax import THORAX
from DoseReadyLib.phantoms.thorax_anatomy import APEX_Z_MM, CAGE, spine_y_mm
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.structures import StructureSet

DEEPEST_BREATH_MM = 30.0
SLIDING_LAYER_MM = 12.0
"""The shear in this layer stands for the sliding of the pleura."""
SQUARINGS = 2
CHEST_RISE = 0.2
"""Of the sternum, as a share of the diaphragm's descent."""


@dataclass(frozen=True, eq=False)
class BreathingState:
    ct: sitk.Image
    structures: StructureSet
    to_exhale: sitk.Transform
    """From points of this state to the same tissue at the end of exhalation."""


def breathe(
    seed: int, depths_mm: Sequence[float], spacing_mm: ArrayLike = PhantomSettings.spacing_mm
) -> Iterator[BreathingState]:
    """The thorax of that seed with its diaphragm lowered by each depth. At 0 it is `generate`'s `ct`, noise apart."""
    if not all(0 <= depth_mm <= DEEPEST_BREATH_MM for depth_mm in depths_mm):
        raise InputError(f"A breath is given as {list(depths_mm)} mm. Give depths from 0 to {DEEPEST_BREATH_MM:g} mm.")
    random, noise = np.random.default_rng(seed).spawn(2)
    individual = Individual(THORAX, seed, random)
    grid, frame = centred_grid(THORAX.mr_extent_mm, spacing_mm), simulated_frame(THORAX, seed, "MR")
    points_mm = np.ascontiguousarray(np.moveaxis(voxel_centres_mm(grid), -1, 0))
    velocity = _velocity(*individual.in_anatomy_mm(points_mm))
    _, step_y_mm, step_z_mm = grid.GetSpacing()

    def state(depth_mm: float) -> BreathingState:
        field = _flow_mm(depth_mm * velocity, grid)
        moves_mm = np.moveaxis(sitk.GetArrayFromImage(field), -1, 0).astype(np.float32, order="C")
        (y_by_z, y_by_y), (z_by_z, z_by_y) = (np.gradient(m, step_z_mm, step_y_mm, axis=(0, 1)) for m in moves_mm[1:])
        canvas = individual.canvas(points_mm + moves_mm, grid)
        canvas.compression = (1 + y_by_y) * (1 + z_by_z) - y_by_z * z_by_y
        painting = THORAX.paint(canvas, individual.anatomy)
        ct = with_provenance(as_scanned_by_ct(canvas.hu, grid, noise), frame, modality="CT")
        return BreathingState(ct, structures_of(painting, grid, frame), sitk.DisplacementFieldTransform(field))

    return (state(float(depth_mm)) for depth_mm in progress.each(depths_mm))


def _flow_mm(velocity_mm: FloatArray, grid: sitk.Image) -> sitk.Image:
    """The displacement after following the velocity for unit time, by scaling and squaring, so that nothing folds."""
    field = image_like(np.moveaxis(velocity_mm, 0, -1).astype(float) / 2**SQUARINGS, grid)
    for _ in range(SQUARINGS):
        step = sitk.DisplacementFieldTransform(sitk.Image(field))
        field = sitk.Add(field, sitk.Resample(field, step, useNearestNeighborExtrapolator=True))
    return field


def _velocity(x: FloatArray, y: FloatArray, z: FloatArray) -> FloatArray:
    """Back to exhalation, per mm of depth. Organs move inside the ribs and past the spine, and the sternum sinks."""
    inside_ribs = _smooth_step(-CAGE.distance_mm(x, y, z) / SLIDING_LAYER_MM)
    off_spine = _smooth_step((np.hypot(x, np.minimum(y - spine_y_mm(z), 0)) - 20) / SLIDING_LAYER_MM)
    below_apex = np.clip((APEX_Z_MM - z) / 185, 0, 1)
    towards_back = CHEST_RISE * _smooth_step((30 - y) / 130) * _smooth_step((APEX_Z_MM + 30 - z) / 120)
    return np.stack([np.zeros_like(x), towards_back, inside_ribs * off_spine * below_apex], dtype=np.float32)


def _smooth_step(values: FloatArray) -> FloatArray:
    within = np.clip(values, 0, 1)
    return within * within * (3 - 2 * within)
