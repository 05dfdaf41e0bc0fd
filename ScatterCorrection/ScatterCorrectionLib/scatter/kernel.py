"""The correction that needs neither a prior CT nor a model: scatter kernels, and the hardening of water and bone.

How much scatter reaches a detector depends on its grid, which no export tells. So the kernels give the scatter's shape,
and its strength is what makes the scan's own deep soft tissue read as soft tissue does.
"""

import functools
from dataclasses import replace

import numpy as np
from scipy import optimize

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import one_blas_thread
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scatter.coarse import CoarseScan, detail_shape, evenly_chosen, resized
from ScatterCorrectionLib.scatter.hardening import Hardening, beam_notes, bone_in
from ScatterCorrectionLib.scatter.preview import Preview, deep_tissue, depths_in
from ScatterCorrectionLib.scatter.removal import corrected, primary_line_integrals, require_uncorrected
from ScatterCorrectionLib.scatter.settings import KernelSettings
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_in

CALIBRATION_FRAMES, CALIBRATION_SHAPE = 90, (48, 48)
BONE_FRAMES = 180
MOST_STRENGTH, STRENGTH_TOLERANCE = 3.0, 0.005


@one_blas_thread()
def correct_by_kernels(scan: Scan, settings: KernelSettings | None = None) -> Scan:
    settings = settings or KernelSettings()
    require_uncorrected(scan)
    hardening = Hardening.of(scan)
    with progress.stage("Estimating scatter", 0.0, 0.7):
        detail = CoarseScan.of(scan, detail_shape(scan.geometry))
        small = detail.resized(KERNEL_SHAPE)
        depths_mm = depths_in(small)
        if settings.scatter_strength is None:
            strength, scale, note = _calibrated(detail, depths_mm, hardening, settings.deep_tissue_hu)
        else:
            strength, scale, note = settings.scatter_strength, 1.0, "It was given."
        progress.report(0.5)
        hardening, scatter = replace(hardening, scale=scale), scatter_in(small, depths_mm, strength)
        bone = _bone(detail, scatter, hardening)
    with progress.stage("Removing scatter", 0.7, 1.0):
        return corrected(scan, scatter, hardening, bone).noted(
            f"Scatter was estimated by kernels, at a strength of {strength:.2f}. {note}",
            *beam_notes(scan),
        )


def _calibrated(
    scan: CoarseScan, depths_mm: FloatArray, hardening: Hardening, tissue_hu: float
) -> tuple[float, float, str]:
    """The kernels' strength, a factor for the line integrals, and a sentence on how they were found."""
    few = scan.thinned(CALIBRATION_FRAMES).resized(CALIBRATION_SHAPE)
    small, depths_mm = few.resized(KERNEL_SHAPE), depths_mm[evenly_chosen(len(depths_mm), CALIBRATION_FRAMES)]
    preview, hardening = Preview(few.geometry), hardening.resized(CALIBRATION_SHAPE[1])

    @functools.cache
    def volume(strength: float) -> FloatArray:
        scatter = resized(scatter_in(small, depths_mm, strength), CALIBRATION_SHAPE)
        return preview.reconstructed(hardening.linearised(primary_line_integrals(few, scatter)))

    tissue = deep_tissue(volume(1.0))
    if tissue is None:
        return 1.0, 1.0, "The scan shows no soft tissue to set that by, so check its HU."

    def excess(strength: float) -> float:
        return float(np.median(volume(strength)[tissue])) / (WATER_MU_PER_MM * (1 + tissue_hu / 1000)) - 1

    assumption = f"deep soft tissue was taken to be {tissue_hu:g} HU"
    if excess(0.0) >= 0:
        return 0.0, 1 / (1 + excess(0.0)), f"None was evident, and {assumption} to set the scale."
    strongest = next((strength for strength in (1.0, 2.0, MOST_STRENGTH) if excess(strength) >= 0), None)
    if strongest is None:
        return 1.0, 1 / (1 + excess(1.0)), f"No strength fits, so check the air scan and the HU: {assumption}."
    return optimize.brentq(excess, 0.0, strongest, xtol=STRENGTH_TOLERANCE), 1.0, f"To set that, {assumption}."


def _bone(scan: CoarseScan, scatter: FloatArray, hardening: Hardening) -> FloatArray:
    """From the bone of a first reconstruction (Joseph and Spital, 1978)."""
    hardening = hardening.resized(scan.geometry.shape[1])
    measured = primary_line_integrals(scan, resized(scatter, scan.geometry.shape))
    frames = evenly_chosen(len(measured), BONE_FRAMES)
    preview = Preview(scan.geometry.of_frames(frames))
    bone = bone_in(preview.reconstructed(hardening.linearised(measured[frames])))
    excess = hardening.bone_excess(measured)
    # The first reconstruction's bone holds the excess too.
    return project(bone, preview.grid, scan.geometry) * excess / (1 + excess)
