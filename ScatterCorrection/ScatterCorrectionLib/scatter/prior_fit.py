"""The scatter that explains a scan, given a prior that is right in most places but not in all.

The signal less the prior's primary is the scatter, plus whatever has changed in the patient. Three things keep such
changes out of the estimate. What is smoothed is the ratio to the kernels' scatter, which is far smoother than the
scatter itself. Rays that disagree with their surroundings lose their weight. And the changes that the corrected scan
then shows are given to the prior, so that those rays agree in the next round.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scatter.coarse import CoarseScan, evenly_chosen, resized
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.preview import Preview
from ScatterCorrectionLib.scatter.prior_projections import PriorProjections
from ScatterCorrectionLib.scatter.removal import primary_line_integrals
from ScatterCorrectionLib.scatter.settings import PriorSettings
from ScatterCorrectionLib.scatter.smoothing import Smoother
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_of_primary

FIT_SHAPE = (64, 64)
PRIOR_ERROR = 0.04
"""What a good prior's line integrals are wrong by: 2 mm of water."""
RATIO_ERROR = 0.03
"""What smoothing cannot follow of the ratio to the kernels' scatter."""
OUTLIER_SIGMAS, REWEIGHTINGS = 2.0, 3
UNCOVERED_WEIGHT = 1e-3
CHANGE_HU = (80.0, 160.0)
"""Differences from the prior count as changes in the patient from the first, and in full from the second."""
CHANGE_FRAMES = 180
DEGREES = (-0.2, 2.0)
BEAM_FRAMES, BEAM_STEPS, AIR_KNOTS = 48, 4, 12


@dataclass(frozen=True, eq=False)
class Fit:
    scan: CoarseScan
    """With the fitted air scan, where that was unknown."""
    hardening: Hardening
    prior: FloatArray
    """Its line integrals."""
    bone: FloatArray
    depths_mm: FloatArray
    trust: FloatArray
    """[frame, row, 1]."""
    scatter: FloatArray | None = None

    @classmethod
    def of(cls, detail: CoarseScan, hardening: Hardening, prior: PriorProjections) -> "Fit":
        scan = detail.resized(FIT_SHAPE)
        # A large pixel measures the mean transmission, not the mean line integral.
        line_integrals = -np.log(np.maximum(resized(np.exp(-prior.line_integrals), FIT_SHAPE), 1e-9))
        trust = np.maximum(prior.covered_rows(scan.geometry), UNCOVERED_WEIGHT)
        bone, depths_mm = resized(prior.bone, FIT_SHAPE), resized(prior.depths_mm, KERNEL_SHAPE)
        return cls(scan, hardening.resized(FIT_SHAPE[1]), line_integrals, bone, depths_mm, trust)

    def thinned(self, most_frames: int) -> "Fit":
        frames = evenly_chosen(len(self.prior), most_frames)
        arrays = {name: value[frames] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, scan=self.scan.thinned(most_frames), **arrays)

    def primary(self) -> FloatArray:
        """What the detector would measure of the prior without scatter."""
        return self.scan.air * np.exp(-self.hardening.measured(self.prior, self.bone))

    def by_kernels(self) -> FloatArray:
        primary = self.primary() if self.scatter is None else self.scan.signal - self.scatter
        small = replace(self.scan, signal=primary).resized(KERNEL_SHAPE)
        return resized(scatter_of_primary(small.signal, small.air, small.geometry, self.depths_mm), FIT_SHAPE).clip(
            1e-6
        )

    def corrected(self) -> FloatArray:
        measured = primary_line_integrals(self.scan, self.scatter)
        return self.hardening.linearised(measured) - self.bone * self.hardening.bone_excess(measured)


def fitted(fit: Fit, settings: PriorSettings, knows_air: bool, knows_beam: bool) -> Fit:
    smoother, original = Smoother(fit.scan.geometry, settings.scatter_smoothing_mm), fit.prior
    for update in progress.each(range(settings.prior_updates + 1)):
        if update:
            fit = replace(fit, prior=original + _changes(fit, original))
        fit = _with_fitted_beam(fit, settings, knows_air, knows_beam)
        by_kernels = fit.by_kernels()
        ratio, _ = _robust_ratio(fit, fit.primary(), by_kernels, smoother)
        fit = replace(fit, scatter=by_kernels * ratio)
    return fit


def _robust_ratio(
    fit: Fit, primary: FloatArray, by_kernels: FloatArray, smoother: Smoother
) -> tuple[FloatArray, FloatArray]:
    """The scatter over the kernels', and each ray's weight. Rays with little primary show the scatter best."""
    ratios = (fit.scan.signal - primary) / by_kernels
    precisions = 1 / (np.square(PRIOR_ERROR * primary / by_kernels) + RATIO_ERROR**2)
    weights = plain = precisions * fit.trust
    for _ in range(REWEIGHTINGS):
        deviations = np.square(ratios - smoother(ratios, weights)) * precisions
        weights = plain / np.square(1 + deviations / OUTLIER_SIGMAS**2)
    return smoother(ratios, weights), weights


def _changes(fit: Fit, original: FloatArray) -> FloatArray:
    """The line integrals of what differs clearly between the corrected scan and the prior."""
    frames = evenly_chosen(len(original), CHANGE_FRAMES)
    preview = Preview(fit.scan.geometry.of_frames(frames))
    difference = preview.reconstructed(fit.thinned(CHANGE_FRAMES).corrected() - original[frames], is_body=False)
    clear_hu = np.abs(ndimage.uniform_filter(difference, 2)) * (1000 / WATER_MU_PER_MM)
    share = np.clip((ndimage.maximum_filter(clear_hu, 3) - CHANGE_HU[0]) / (CHANGE_HU[1] - CHANGE_HU[0]), 0, 1)
    return project(difference * share, preview.grid, fit.scan.geometry)


def _with_fitted_beam(fit: Fit, settings: PriorSettings, knows_air: bool, knows_beam: bool) -> Fit:
    """Fits the scale of the line integrals and, where unknown, their hardening and the air scan's profile.

    Each changes the primary's fine contrast, which no smooth scatter can make up for.
    """
    knots = np.linspace(0, FIT_SHAPE[1] - 1, AIR_KNOTS)
    profiles = np.stack([np.interp(np.arange(FIT_SHAPE[1]), knots, one) for one in np.eye(AIR_KNOTS)], dtype=np.float32)

    def moved(fit: Fit, step: FloatArray) -> Fit:
        hardening = replace(
            fit.hardening,
            scale=fit.hardening.scale * math.exp(step[0]),
            degree=float(np.clip(fit.hardening.degree + step[1], *DEGREES)),
        )
        air = fit.scan.air * np.exp(step[2:].astype(np.float32) @ profiles)
        return replace(fit, hardening=hardening, scan=replace(fit.scan, air=air))

    few = fit.thinned(BEAM_FRAMES)
    smoother = Smoother(few.scan.geometry, settings.scatter_smoothing_mm)
    directions = np.eye(2 + AIR_KNOTS)[[True, not knows_beam, *[not knows_air] * AIR_KNOTS]]
    for _ in range(BEAM_STEPS):
        primary, by_kernels = few.primary(), few.by_kernels()
        ratio, weights = _robust_ratio(few, primary, by_kernels, smoother)
        slopes = [(moved(few, 0.01 * direction).primary() - primary) / (0.01 * by_kernels) for direction in directions]
        columns = np.stack([(slope - smoother(slope, weights)).ravel() for slope in slopes], dtype=float)
        residuals = ((few.scan.signal - primary) / by_kernels - ratio).ravel()
        weighted = columns * weights.ravel()
        step = (
            np.clip(np.linalg.lstsq(weighted @ columns.T, weighted @ residuals, rcond=1e-6)[0], -0.5, 0.5) @ directions
        )
        few = moved(few, step)
    return replace(fit, hardening=few.hardening, scan=replace(fit.scan, air=few.scan.air))
