"""The correction that needs neither a prior CT nor a model: scatter kernels, and the hardening of water and bone.

How much scatter reaches a detector depends on its grid, which no export tells. So the kernels give the scatter's shape,
and its strength is what makes the scan's own deep soft tissue read as soft tissue does.
"""

from dataclasses import replace

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import one_blas_thread
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.elekta_filter import knows_air
from ScatterCorrectionLib.scatter.coarse import CoarseScan, detail_shape, evenly_chosen, resized
from ScatterCorrectionLib.scatter.hardening import Hardening, beam_notes, bone_in
from ScatterCorrectionLib.scatter.preview import Preview, depths_in
from ScatterCorrectionLib.scatter.removal import corrected, primary_line_integrals, require_uncorrected
from ScatterCorrectionLib.scatter.settings import KernelSettings
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_in
from ScatterCorrectionLib.scatter.tissue_level import calibrated, shading_notes

BONE_FRAMES = 180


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
            strength, scale, note = calibrated(detail, depths_mm, hardening, settings.deep_tissue_hu)
        else:
            strength, scale, note = settings.scatter_strength, 1.0, "It was given."
        progress.report(0.5)
        hardening, scatter = replace(hardening, scale=scale), scatter_in(small, depths_mm, strength)
        bone = _bone(detail, scatter, hardening)
    with progress.stage("Removing scatter", 0.7, 1.0):
        with progress.stage("", 0.0, 0.9):
            result = corrected(scan, scatter, hardening, bone)
        with progress.stage("", 0.9, 1.0):
            shading = [] if knows_air(scan) else shading_notes(result)
    note = f"Scatter was estimated by kernels, at a strength of {strength:.2f}. {note}"
    return result.noted(note, *beam_notes(scan), *shading)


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
