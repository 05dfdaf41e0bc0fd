"""Prior-based correction: the scatter is the smooth part of the measurement less the virtual CT's projection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.elekta_filter import knows_air
from ScatterCorrectionLib.scatter.coarse import CoarseScan, air_of, detail_shape, resized
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.prior_fit import Fit, fitted
from ScatterCorrectionLib.scatter.prior_projections import PriorProjections, project_prior
from ScatterCorrectionLib.scatter.removal import corrected, primary_line_integrals, require_uncorrected, scan_name
from ScatterCorrectionLib.scatter.settings import PriorSettings

MEDIAN_PIXELS = 7
"""The median is taken on pixels so large that it is this many wide."""
MOST_MISMATCH = 0.6
"""The median difference between the corrected line integrals and the prior's: 30 mm of water."""
PLAUSIBLE_SCALES = (0.5, 2.0)
NOTED_UNCOVERED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class PriorCorrection:
    scan: Scan
    scatter: FloatArray
    """[frame, row, column] on fewer pixels, in the units of the raw scan's air."""
    covered_rows: BoolArray
    """The scan's rows whose rays stay within the CT's length in every frame."""


def correct_with_prior(
    scan: Scan,
    virtual_phases: Sequence[sitk.Image],
    weights: FloatArray | None = None,
    settings: PriorSettings | None = None,
) -> Scan:
    """The virtual CT is in the scan's patient coordinates. `weights` is [frame, phase]; without, their mean is used."""
    return prior_correction(scan, virtual_phases, weights, settings or PriorSettings()).scan


@one_blas_thread()
def prior_correction(
    scan: Scan, virtual_phases: Sequence[sitk.Image], weights: FloatArray | None, settings: PriorSettings
) -> PriorCorrection:
    require_uncorrected(scan)
    is_robust = settings.scatter_filter == "robust"
    with progress.stage("Projecting the virtual CT", 0.0, 0.35):
        detail = CoarseScan.of(scan, detail_shape(scan.geometry) if is_robust else _median_shape(scan, settings))
        prior = project_prior(virtual_phases, weights, scan.placement, detail.geometry)
    covered = prior.covered_rows(scan.geometry).min(axis=(0, 2)) > 0
    notes = _coverage_notes(scan, covered)
    with progress.stage("Estimating scatter", 0.35, 0.85):
        start, has_air = Fit.of(detail, Hardening.of(scan), prior), knows_air(scan)
        knows_beam = has_air and scan.kvp is not None and scan.state == "raw"
        fit = fitted(start, settings if is_robust else replace(settings, prior_updates=0), has_air, knows_beam)
        _require_match(scan, start, fit)
        if not has_air:
            scan, detail = _with_air(scan, fit.scan.air), replace(detail, air=resized(fit.scan.air, detail.air.shape))
            notes.append("With no air scan that shows them, the beam's scale and profile were fitted to the prior.")
        if is_robust:
            scatter, hardening = fit.scatter, fit.hardening
            measured = primary_line_integrals(detail, resized(scatter, detail.air.shape))
            bone = prior.bone * hardening.resized(detail.air.shape[1]).bone_excess(measured)
        else:
            scatter, hardening, bone = (
                _by_median(detail, prior, settings),
                replace(fit.hardening, scale=1.0, degree=0.0),
                None,
            )
    with progress.stage("Removing scatter", 0.85, 1.0):
        result = corrected(scan, scatter, hardening, bone)
    method = "" if is_robust else " Its median filter takes wide changes in the patient for scatter."
    return PriorCorrection(result.noted(f"Scatter was estimated from a prior CT.{method}", *notes), scatter, covered)


def _median_shape(scan: Scan, settings: PriorSettings) -> tuple[int, int]:
    shape, pixel_mm = np.array(scan.geometry.shape), np.array(scan.geometry.pixel_mm[::-1])
    rows, columns = np.minimum(np.ceil(shape * pixel_mm * MEDIAN_PIXELS / settings.scatter_median_mm), shape)
    return int(rows), int(columns)


def _by_median(scan: CoarseScan, prior: PriorProjections, settings: PriorSettings) -> FloatArray:
    """With no model of the beam, this holds its hardening too, and can be negative."""
    pixel_mm = np.array(scan.geometry.pixel_mm[::-1])
    size = 2 * np.floor(settings.scatter_median_mm / pixel_mm / 2).astype(int) + 1

    def smoothed(difference: FloatArray) -> FloatArray:
        return ndimage.gaussian_filter(ndimage.median_filter(difference, size), settings.scatter_gaussian_mm / pixel_mm)

    return np.stack(list(in_threads(smoothed, scan.signal - scan.air * np.exp(-prior.line_integrals))))


def _with_air(scan: Scan, air: FloatArray) -> Scan:
    """The same signal."""
    air = resized(np.log(air), scan.geometry.shape)
    return replace(scan, line_integrals=scan.line_integrals + (air - np.log(air_of(scan))), air=np.exp(air))


def _coverage_notes(scan: Scan, covered: BoolArray) -> list[str]:
    if not covered.any():
        raise InputError(
            f"The virtual CT is too short for the {scan_name(scan)}, or lies elsewhere: no row of the detector sees "
            'through it alone. Give the whole planning CT, or make the virtual CT with "doseready virtual-ct".'
        )
    if 1 - covered.mean() < NOTED_UNCOVERED_SHARE:
        return []
    return [f"The prior CT covers {covered.mean():.0%} of the detector's rows. Beyond, the scatter is extrapolated."]


def _require_match(scan: Scan, start: Fit, fit: Fit) -> None:
    few, prior = fit.thinned(60), start.thinned(60).prior
    line_integrals = few.corrected()
    rays = (np.maximum(prior, line_integrals) > 0.25 * np.percentile(prior, 99)) & (few.trust == 1)
    mismatch = np.median(np.abs(line_integrals - prior)[rays]) if rays.any() else np.inf
    if not (mismatch <= MOST_MISMATCH and PLAUSIBLE_SCALES[0] <= fit.hardening.scale <= PLAUSIBLE_SCALES[1]):
        raise InputError(
            f"The virtual CT does not match the {scan_name(scan)}: no smooth scatter explains their difference. "
            "Check that both show the same patient and site, and the patient's position in the scan."
        )
