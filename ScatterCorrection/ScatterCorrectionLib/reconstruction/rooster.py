"""4D reconstruction: ROOSTER (Mory et al. 2014), and its motion-aware form (Mory et al. 2016).

Each round fits every phase to its own frames, clears negative values, and lowers the total variation between the
phases and in space. With motion, the phases are compared along the paths of the tissue.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.separable import along_axes
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.frame_fit import FrameFit, Level
from ScatterCorrectionLib.reconstruction.motion_fit import MovingImage
from ScatterCorrectionLib.reconstruction.phase_threads import each_phase
from ScatterCorrectionLib.reconstruction.projectors import to_native
from ScatterCorrectionLib.reconstruction.rooster_settings import RoosterSettings
from ScatterCorrectionLib.reconstruction.surroundings import NATIVE, surroundings_of
from ScatterCorrectionLib.reconstruction.total_variation import denoise_in_space, to_temporal_corrections
from ScatterCorrectionLib.reconstruction.warping import resized, smoothing, warped
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual.motion import Motion

DEFAULTS = RoosterSettings()
MOTION_VOXEL_MM = 4.5
"""Of the image on which the motion is fitted."""
FIELD_VOXEL_MM = 7.0
MOTION_SMOOTHING_MM = (20.0, 8.0)
"""In the first round and the last."""
IMAGE_ROUNDS = 2
PHASE_TV_SHARE = 0.3
"""A phase's own frames add less noise in a round than all the frames add to the common image."""
DENSITY_MM = 18.0
"""Phases may differ freely in what is this smooth: lung thins as it fills, and a phase's own frames do measure that."""
FEWEST_FRAMES_A_PHASE = 4
MOST_VOXELS = 600_000_000
"""In all phases together. Each takes 8 bytes."""


def rooster(
    scan: Scan,
    grid: Grid,
    weights: FloatArray,
    settings: RoosterSettings = DEFAULTS,
    motion: Motion | None = None,
    device: str = "auto",
) -> list[FloatArray]:
    """Attenuation per mm [z, y, x] in each bin of `weights` [frame, bin]. A frame counts for its heaviest bin.

    `motion`, in the scan's patient coordinates, is the first guess of the motion and of what the scan did not see.
    """
    bins = _frames_by_bin(weights, len(scan.geometry), motion)
    per_hu = scan.assumed_water_mu_per_mm / 1000
    with one_blas_thread():
        with progress.stage("Finding the body and couch", 0, 0.05):
            around = surroundings_of(scan, motion.mid_position if motion else None, device)
        box = around.box_on(grid, scan.geometry)
        _require_room(box, grid, len(bins))
        fine, coarse_grid = Level(scan, box, around.support_on(box), device), _coarser(box, MOTION_VOXEL_MM)
        coarse = Level(fine.scan, coarse_grid, around.support_on(coarse_grid), device)
        fields = _first_fields(motion, len(bins), _coarser(box, FIELD_VOXEL_MM), scan)
        moving = MovingImage(around.mu_on(coarse_grid), fields, _spacing_mm(box) * _shape(box))
        with progress.stage("Fitting the motion", 0.05, 0.4):
            smoothings_mm = [None, *np.geomspace(*MOTION_SMOOTHING_MM, settings.motion_iterations)]
            _fit_together(moving, coarse, bins, smoothings_mm, settings.spatial_tv_hu * per_hu)
        with progress.stage("Reconstructing along the motion", 0.4, 0.6):
            moving.image = resized(moving.image, _shape(box))
            _fit_together(moving, fine, bins, [None] * IMAGE_ROUNDS, settings.spatial_tv_hu * per_hu)
        with progress.stage("Reconstructing each phase", 0.6, 1):
            phases = _fit_apart(moving, fine, bins, settings, per_hu)
    return [_cut(phases.pop(0), box, grid) for _ in bins]


def _fit_together(
    moving: MovingImage, level: Level, bins: list[IntArray], smoothings_mm: list[float | None], tv_weight: float
) -> None:
    fits = list(in_threads(partial(FrameFit, level, alone=False), bins))
    for smoothing_mm in progress.each(smoothings_mm):
        moving.improve(fits, smoothing_mm)
        np.maximum(moving.image, 0, out=moving.image)
        denoise_in_space(moving.image, tv_weight, _spacing_mm(level.grid))


def _fit_apart(
    moving: MovingImage, level: Level, bins: list[IntArray], settings: RoosterSettings, per_hu: float
) -> list[FloatArray]:
    fits = list(in_threads(partial(FrameFit, level), bins))
    in_phases = partial(each_phase, level.projector, len(bins))
    phases = list(in_phases(moving.phase))
    shape = moving.image.shape
    aligned = np.empty((len(bins), *shape), np.float32)
    blur = smoothing(
        shape, _shape(_coarser(level.grid, DENSITY_MM / 2)), DENSITY_MM / (_spacing_mm(level.grid) * shape)
    )

    def fit_and_align(index: int) -> None:
        fits[index].improve(phases[index])
        aligned[index] = warped(phases[index], moving.inverses[index])

    def regularise(index: int) -> None:
        phase, correction = phases[index], aligned[index]
        correction -= resized(along_axes(blur, correction), shape)
        # Only the corrections are warped back, so that interpolation does not blur the phases round after round.
        phase += warped(correction, moving.fields[index])
        denoise_in_space(phase, PHASE_TV_SHARE * settings.spatial_tv_hu * per_hu, _spacing_mm(level.grid))
        np.maximum(phase, 0, out=phase)

    for _ in progress.each(range(settings.rooster_iterations)):
        list(in_phases(fit_and_align))
        to_temporal_corrections(aligned, settings.temporal_tv_hu * per_hu)
        list(in_phases(regularise))
    return phases


def _frames_by_bin(weights: FloatArray, frames: int, motion: Motion | None) -> list[IntArray]:
    if len(weights) != frames:
        raise InputError(f"The breathing bins are for {len(weights)} frames, and the scan has {frames}.")
    bins: list[IntArray] = [np.flatnonzero(weights.argmax(axis=1) == index) for index in range(weights.shape[1])]
    if (fewest := min(map(len, bins))) < FEWEST_FRAMES_A_PHASE:
        raise InputError(
            f"One of the {len(bins)} breathing phases has {fewest} frames, and each needs {FEWEST_FRAMES_A_PHASE}. "
            "Choose fewer phases, or bin by amplitude."
        )
    if motion and len(motion) != len(bins):
        raise InputError(f"The motion has {len(motion)} phases and the scan {len(bins)}. Choose {len(motion)} phases.")
    return bins


def _require_room(box: Grid, grid: Grid, phases: int) -> None:
    if (voxels := phases * max(math.prod(box.size), math.prod(grid.size))) > MOST_VOXELS:
        raise InputError(
            f"{phases} phases of the whole body at this spacing are {voxels / 1e6:.0f} million voxels, and at most "
            f"{MOST_VOXELS / 1e6:.0f} million can be reconstructed. Choose larger voxels or fewer phases."
        )


def _first_fields(motion: Motion | None, count: int, grid: Grid, scan: Scan) -> FloatArray:
    fields = np.zeros((count, 3, *_shape(grid)), np.float32)
    if motion:
        for index, field in enumerate(fields):
            along_z, along_y, along_x = motion.in_voxels(index, grid, scan.placement)
            field[:] = [to_native(part) / n for part, n in zip((along_y, along_x, along_z), _shape(grid), strict=True)]
    return fields


def _shape(grid: Grid) -> tuple[int, ...]:
    return tuple(grid.size[axis] for axis in NATIVE)


def _spacing_mm(grid: Grid) -> FloatArray:
    return np.array(grid.spacing_mm)[NATIVE]


def _coarser(box: Grid, spacing_mm: float) -> Grid:
    """The same box, in voxels of about that size unless its own are larger."""
    extent_mm = np.multiply(box.size, box.spacing_mm)
    size = np.clip(np.rint(extent_mm / spacing_mm), 2, box.size).astype(int)
    return replace(box, size=tuple(size.tolist()), spacing_mm=tuple((extent_mm / size).tolist()))


def _cut(volume: FloatArray, box: Grid, grid: Grid) -> FloatArray:
    """From the projector's layout on the box to [z, y, x] on the grid, which shares its lattice."""
    source, target = [], []
    for old, new, step_mm in zip(box.axes_mm()[::-1], grid.axes_mm()[::-1], grid.spacing_mm[::-1], strict=True):
        offset = round((new[0] - old[0]) / step_mm)
        source.append(slice(*np.clip([offset, offset + len(new)], 0, len(old))))
        target.append(slice(*np.clip([-offset, len(old) - offset], 0, len(new))))
    result = np.zeros(grid.shape, np.float32)
    result[tuple(target)] = volume.transpose(2, 0, 1)[tuple(source)]
    return result
