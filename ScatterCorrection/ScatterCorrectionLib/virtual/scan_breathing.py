"""The day's breathing from the projections.

A phase has too few projections for an image of its own. So each is the mid-position image, moved, plus the filtered
back projection of what that fails to explain (McKinnon and Bates 1981). Registering these phases improves the motion
and the mid-position image, and as both improve the residual and its streaks vanish.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.images import AIR_HU
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.filtering import FilteredFrames
from ScatterCorrectionLib.reconstruction.phase_threads import each_phase
from ScatterCorrectionLib.reconstruction.projectors import Projector, from_native, project, to_native
from ScatterCorrectionLib.scan import FRAMES_PER_BLOCK, Scan
from ScatterCorrectionLib.virtual import fields, flow, folds
from ScatterCorrectionLib.virtual.carried_motion import best_mixtures, edges_in
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.mid_position import from_mid_position, in_mid_position
from ScatterCorrectionLib.virtual.scan_day import binned_for
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, halved_grid, within

COARSE_ROUNDS = ((3, 3), (3,), (3,), (3,), (3,))
FINE_ROUNDS = ((2,), (2,))
"""The registration's steps in each round, with voxels of twice the size and then of their own."""
SCANNED_BREATHING = flow.Model(noise_hu=30.0, stiffness=1.5, yield_strain=0.1)
OVERSHOOT = 1.6
"""Each round finds only about half of the motion that is still missing."""
MODES = 3
"""The phases' fields are mixtures of this many, so that each draws on the projections of the others."""
EVEN_OVER_DEG = 15.0
SMOOTH_RESIDUAL_MM = 20.0
RESIDUAL_FILTER = FdkSettings(extend_truncated=False)


def breathing_in(
    scan: Scan, weights: FloatArray, day: Day, surroundings: Volume, of_prior: list[Volume]
) -> tuple[Volume, list[Volume]]:
    """The mid-position image, and the fields from it to each bin of `weights` [frame, bin].

    `surroundings` is a CT of the whole patient and couch, for what the rays cross outside the field of view.
    `of_prior` is the breathing of a planning 4DCT, if there is one.
    """
    grid = day.image.grid
    mid = day.image.with_values(np.where(day.seen, day.image.values, fields.warped(surroundings, grid).values))
    beyond = surroundings.with_values(np.where(within(surroundings.grid, box_mm(grid)), AIR_HU, surroundings.values))
    outer = project(_attenuation(beyond, scan), beyond.grid, scan.geometry)
    scan = replace(scan, line_integrals=scan.line_integrals - outer)
    seen = day.image.with_values(day.seen)
    with progress.stage("", 0.0, 0.25):
        coarse_seen = seen.halved().with_values(seen.halved().values == 1)
        coarse_scan = binned_for(scan, coarse_seen.grid.spacing_mm[0])
        _, from_mid = _refined(coarse_scan, weights, mid.halved(), coarse_seen, None, of_prior, COARSE_ROUNDS)
    with progress.stage("", 0.25, 1.0):
        return _refined(scan, weights, mid, seen, from_mid, of_prior, FINE_ROUNDS)


def _refined(
    scan: Scan,
    weights: FloatArray,
    mid: Volume,
    seen: Volume,
    start: list[Volume] | None,
    of_prior: list[Volume],
    rounds: Sequence[Sequence[int]],
) -> tuple[Volume, list[Volume]]:
    from_mid = start or [fields.no_displacement(halved_grid(mid.grid))] * weights.shape[1]
    edges = edges_in(mid, seen.mask)
    for steps in progress.each(rounds):
        likely = best_mixtures(from_mid, of_prior, edges) if of_prior else None
        expected = list(in_threads(partial(_in_phase, mid), from_mid))
        with progress.stage("", 0.0, 0.6):
            phases = _corrected(expected, scan, weights, seen)
        with progress.stage("", 0.6, 1.0):
            found = from_mid_position(phases, seen, from_mid, steps, SCANNED_BREATHING, likely)
        mid = mid.with_values(np.where(seen.mask, in_mid_position(phases, found).values, mid.values))
        before = [fields.on_nodes(field, found[0].grid).values for field in from_mid]
        ahead = [new.with_values(old + OVERSHOOT * (new.values - old)) for old, new in zip(before, found, strict=True)]
        from_mid = _main_modes(ahead, edges)
    return mid, from_mid


def _in_phase(mid: Volume, from_mid: Volume) -> Volume:
    return fields.warped(mid, mid.grid, fields.inverted(from_mid), cubic=True)


def _corrected(expected: list[Volume], scan: Scan, weights: FloatArray, seen: Volume) -> list[Volume]:
    grid, geometry = seen.grid, scan.geometry
    residual = _unexplained(expected, scan, weights)
    sigma_frames = np.radians(EVEN_OVER_DEG) / np.abs(np.diff(np.unwrap(geometry.angles_rad))).mean()
    sigma_pixels = SMOOTH_RESIDUAL_MM * geometry.magnification() / np.array(geometry.pixel_mm[::-1])
    residual -= _lasting_shading(residual, sigma_frames, sigma_pixels)
    filtered = FilteredFrames(replace(scan, line_integrals=residual), grid, RESIDUAL_FILTER)
    blocks = (slice(first, first + FRAMES_PER_BLOCK) for first in range(0, len(geometry), FRAMES_PER_BLOCK))
    frames = np.concatenate(list(in_threads(filtered, blocks)))
    # Irregular breathing fills a bin unevenly, and every direction must weigh alike.
    density = ndimage.gaussian_filter1d(weights, sigma_frames, axis=0)
    shares = (weights / np.maximum(density, 0.5 * weights.mean(axis=0))).astype(np.float32)
    projector = Projector(grid, filtered.geometry, support=seen.mask.max(axis=0))
    to_hu = seen.values * np.float32(-AIR_HU / scan.assumed_water_mu_per_mm)

    def corrected(n: int) -> Volume:
        own = np.flatnonzero(weights[:, n])
        missing = from_native(projector.smear((frames[own] * shares[own, n, None, None]).__getitem__, own))
        return seen.with_values(expected[n].values + to_hu * missing)

    return list(each_phase(projector, len(expected), corrected))


def _unexplained(expected: list[Volume], scan: Scan, weights: FloatArray) -> FloatArray:
    """Each frame less the projections of the phases that it lies between."""
    projector, residual = Projector(expected[0].grid, scan.geometry), scan.line_integrals.copy()

    def projected(n: int) -> tuple[IntArray, FloatArray]:
        own = np.flatnonzero(weights[:, n])
        frames = projector.forward(to_native(_attenuation(expected[n], scan)), own).transpose(0, 2, 1)
        return own, weights[own, n, None, None].astype(np.float32) * frames

    for own, frames in each_phase(projector, len(expected), projected):
        residual[own] -= frames
    return residual


def _lasting_shading(residual: FloatArray, sigma_frames: float, sigma_pixels: FloatArray) -> FloatArray:
    """What is smooth and outlasts a breath: scatter, and errors outside the field of view."""
    widths = np.maximum(np.rint(np.sqrt(12) * np.array([sigma_frames, *sigma_pixels])), 1).astype(int)
    return ndimage.uniform_filter(residual, widths, mode="nearest")


def _main_modes(from_mid: list[Volume], edges: Volume) -> list[Volume]:
    stacked = np.array([field.values for field in from_mid])
    observed = stacked[:, fields.warped(edges, from_mid[0].grid).mask].reshape(len(stacked), -1)
    modes = np.linalg.eigh(observed @ observed.T)[1][:, -MODES:]
    mixed = np.tensordot(modes @ modes.T, stacked, 1)
    return list(in_threads(folds.unfolded, map(from_mid[0].with_values, mixed)))


def _attenuation(volume: Volume, scan: Scan) -> FloatArray:
    return (1 - volume.values / np.float32(AIR_HU)) * np.float32(scan.assumed_water_mu_per_mm)
