"""The scatter that explains a scan, given a prior that is right in most places but not in all.

The signal less the prior's primary is the scatter, plus whatever has changed in the patient. Three things keep such
changes out of the estimate. What is smoothed is the ratio to the kernels' scatter, which is far smoother than the
scatter itself. Rays that disagree with their surroundings lose their weight. And the changes that the corrected scan
then shows, and what it shows of the couch, are given to the prior,
so that those rays agree in the next round.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.reconstruction.projectors import project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scatter.coarse import LEAST_SIGNAL, CoarseScan, evenly_chosen, resized
from ScatterCorrectionLib.scatter.couch import CELLS, Couch
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.preview import Preview
from ScatterCorrectionLib.scatter.prior_projections import PriorProjections
from ScatterCorrectionLib.scatter.removal import primary_line_integrals
from ScatterCorrectionLib.scatter.settings import PriorSettings
from ScatterCorrectionLib.scatter.smoothing import Smoother
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_in, scatter_of_primary

FIT_SHAPE = (64, 64)
PRIOR_ERROR = 0.06
"""What a good prior's line integrals are wrong by: 3 mm of water."""
AIR_ERROR = 0.01
RATIO_ERROR = 0.03
"""What smoothing cannot follow of the ratio to the kernels' scatter."""
OUTLIER_SIGMAS, REWEIGHTINGS = 2.0, 3
UNCOVERED_WEIGHT = 1e-3
CHANGE_HU = (120.0, 240.0)
"""Differences from the prior count as changes in the patient from the first, and in full from the second."""
CHANGE_FRAMES = 180
FIRST_WIDENING = 2.0
"""The first update's filter is wider by this many times the last's."""
NARROWNESSES = (0.0, 4.0)
SMALL_STEP, LONGEST_STEP = 0.01, 0.5
BEAM_FRAMES, BEAM_STEPS, AIR_KNOTS = 24, 3, 12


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
    underside_mm: float
    scatter: FloatArray
    narrowness: float = 1.0
    """Of the kernels. An anti-scatter grid raises it."""

    @classmethod
    def of(cls, detail: CoarseScan, hardening: Hardening, prior: PriorProjections) -> "Fit":
        scan = detail.resized(FIT_SHAPE)
        # A large pixel measures the mean transmission, not the mean line integral.
        line_integrals = -np.log(np.maximum(resized(np.exp(-prior.line_integrals), FIT_SHAPE), 1e-9))
        trust = np.maximum(prior.covered_rows(scan.geometry), UNCOVERED_WEIGHT)
        bone, depths_mm = resized(prior.bone, FIT_SHAPE), resized(prior.depths_mm, KERNEL_SHAPE)
        scatter = resized(scatter_in(scan.resized(KERNEL_SHAPE), depths_mm), FIT_SHAPE)
        return cls(
            scan, hardening.resized(FIT_SHAPE[1]), line_integrals, bone, depths_mm, trust, prior.underside_mm, scatter
        )

    def thinned(self, most_frames: int) -> "Fit":
        frames = evenly_chosen(len(self.prior), most_frames)
        arrays: dict[str, Any] = {
            name: value[frames] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, scan=self.scan.thinned(most_frames), **arrays)

    def primary(self) -> FloatArray:
        """What the detector would measure of the prior without scatter."""
        return self.scan.air * np.exp(-self.hardening.measured(self.prior, self.bone))

    def by_kernels(self) -> FloatArray:
        small = replace(self.scan, signal=self.scan.signal - self.scatter).resized(KERNEL_SHAPE)
        scatter = scatter_of_primary(small.signal, small.air, small.geometry, self.depths_mm, self.narrowness)
        return np.maximum(resized(scatter, FIT_SHAPE), LEAST_SIGNAL)

    def with_beam_of(self, other: "Fit") -> "Fit":
        scan = replace(self.scan, air=other.scan.air)
        return replace(self, scan=scan, hardening=other.hardening, narrowness=other.narrowness)

    def errors(self) -> FloatArray:
        """Of the corrected line integrals less the prior's: least for rays that miss the patient."""
        of_scatter = RATIO_ERROR * self.scatter / np.maximum(self.scan.signal - self.scatter, LEAST_SIGNAL)
        return (AIR_ERROR + np.abs(of_scatter) + PRIOR_ERROR * np.clip(self.prior, 0, 2)) / np.sqrt(self.trust)

    def corrected(self) -> FloatArray:
        measured = primary_line_integrals(self.scan, self.scatter)
        return self.hardening.linearised(measured) - self.bone * self.hardening.bone_excess(measured)


def fitted(fit: Fit, settings: PriorSettings, knows_air: bool, knows_beam: bool) -> Fit:
    """The changes and the beam are the same in every frame, so they are found from some. A known beam has known air."""
    sigma_mm, few = settings.scatter_smoothing_mm, fit.thinned(CHANGE_FRAMES)
    preview, original = Preview(few.scan.geometry), few.prior
    couch, changes = Couch(few.scan.geometry, fit.underside_mm), np.zeros(preview.grid.shape, np.float32)
    cells, of_changes = np.zeros(CELLS, np.float32), np.zeros_like(original)
    for update in progress.each(range(settings.prior_updates)):
        # While the prior lacks most of a change, only a wide filter leaves it in the scan.
        wider_mm = sigma_mm * (1 + FIRST_WIDENING * (1 - update / settings.prior_updates))
        few = _with_scatter(_with_fitted_beam(few, wider_mm, knows_air, knows_beam), wider_mm)
        residuals = few.corrected() - original
        cells = couch.cells(residuals - of_changes, few.errors())
        of_couch = couch.line_integrals(cells)
        changes = _clear_part(preview.reconstructed(residuals - of_couch, is_body=False))
        of_changes = project(changes, preview.grid, few.scan.geometry)
        few = replace(few, prior=original + of_couch + of_changes)
    few = _with_fitted_beam(few, sigma_mm, knows_air, knows_beam)
    prior = fit.prior + project(changes, preview.grid, fit.scan.geometry)
    prior += Couch(fit.scan.geometry, fit.underside_mm).line_integrals(cells)
    fit = replace(fit.with_beam_of(few), prior=prior)
    return _with_scatter(_with_scatter(fit, sigma_mm), sigma_mm)


def _with_scatter(fit: Fit, sigma_mm: float) -> Fit:
    by_kernels = fit.by_kernels()
    ratio, _ = _robust_ratio(fit, fit.primary(), by_kernels, Smoother(fit.scan.geometry, sigma_mm))
    return replace(fit, scatter=by_kernels * ratio)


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


def _clear_part(difference: FloatArray) -> FloatArray:
    """Of the corrected volume less the prior: what is too strong to be shading, with its blurred rim."""
    near_hu = ndimage.maximum_filter(np.abs(ndimage.gaussian_filter(difference, 0.6)), 3) * (1000 / WATER_MU_PER_MM)
    return difference * np.clip((near_hu - CHANGE_HU[0]) / (CHANGE_HU[1] - CHANGE_HU[0]), 0, 1)


def _with_fitted_beam(fit: Fit, sigma_mm: float, knows_air: bool, knows_beam: bool) -> Fit:
    """Fits the kernels' narrowness, the line integrals' scale and, where unknown, their hardening and the air scan.

    Each changes the signal's fine contrast, which no smooth ratio can make up for. These are Gauss–Newton steps.
    """
    knots = np.linspace(0, FIT_SHAPE[1] - 1, AIR_KNOTS)
    profiles = np.stack([np.interp(np.arange(FIT_SHAPE[1]), knots, one) for one in np.eye(AIR_KNOTS)], dtype=np.float32)

    def moved(fit: Fit, narrowness: float = 0.0, scale: float = 0.0, degree: float = 0.0, *air: float) -> Fit:
        before = fit.hardening
        return replace(
            fit,
            narrowness=float(np.clip(fit.narrowness + narrowness, *NARROWNESSES)),
            hardening=replace(before, scale=before.scale * math.exp(scale), degree=max(before.degree + degree, 0.0)),
            scan=replace(fit.scan, air=fit.scan.air * np.exp(np.array(air, np.float32) @ profiles))
            if air
            else fit.scan,
        )

    few = fit.thinned(BEAM_FRAMES)
    smoother = Smoother(few.scan.geometry, sigma_mm)
    for _ in range(BEAM_STEPS):
        primary, by_kernels = few.primary(), few.by_kernels()
        ratio, weights = _robust_ratio(few, primary, by_kernels, smoother)
        slopes = [
            ratio * (replace(few, narrowness=few.narrowness + 1).by_kernels() - by_kernels),
            (moved(few, scale=SMALL_STEP).primary() - primary) / SMALL_STEP,
        ]
        if not knows_beam:
            slopes.append((moved(few, degree=SMALL_STEP).primary() - primary) / SMALL_STEP)
        if not knows_air:
            slopes.extend(primary * profile for profile in profiles)
        columns = np.stack([(one - smoother(one, weights)).ravel() for one in slopes / by_kernels], dtype=float)
        residuals = ((few.scan.signal - primary) / by_kernels - ratio).ravel()
        weighted = columns * weights.ravel()
        step = np.linalg.lstsq(weighted @ columns.T, weighted @ residuals, rcond=1e-8)[0]
        few = moved(replace(few, scatter=by_kernels * ratio), *np.clip(step, -LONGEST_STEP, LONGEST_STEP).tolist())
    return fit.with_beam_of(few)
