"""Which way a scan's scatter is removed, and removing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.day import Day, study_day
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scatter.kernel import correct_by_kernels
from ScatterCorrectionLib.scatter.prior import correct_with_prior
from ScatterCorrectionLib.scatter.removal import require_uncorrected
from ScatterCorrectionLib.settings import WAYS, CorrectionSettings, CorrectorSettings

ALREADY_CORRECTED = "The scan was already corrected, and was not corrected again."
UNUSED_WATER = "The correction sets the scale of HU, so the given attenuation of water was not used."


@dataclass(frozen=True, eq=False)
class Correction:
    scan: Scan
    way: str
    """A key of `WAYS`."""
    day: Day

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.scan.provenance.notes))

    def summary(self) -> dict[str, Any]:
        return {"correction": self.way, "frames": len(self.scan.geometry)} | self.day.summary()


def correct(
    scan: Scan, settings: CorrectionSettings, prior: Sequence[sitk.Image] | None = None, model: Any = None
) -> Correction:
    """For its own sake, so that line integrals get kernels too. A 4D prior is used phase by phase."""
    require_uncorrected(scan)
    if settings.correction == "none":
        way = "none"
    else:
        way = way_for(scan, settings.correction, bool(prior), model is not None).replace("none", "kernels")
    if prior and way != "prior":
        raise InputError(f"The correction by {WAYS[way]} has no use for the prior. Leave it out.")
    phases = settings.day.phase_count(len(prior) > 1) if prior else 1
    return correct_for_phases(scan, way, phases, settings, prior, model)


def way_for(scan: Scan, asked: str, has_prior: bool, has_model: bool) -> str:
    if (asked == "prior" and not has_prior) or (asked == "model" and not has_model):
        raise InputError(f"The correction by {WAYS[asked]} lacks its input. Give it with --{asked}.")
    if has_model and asked not in ("auto", "model"):
        raise InputError(f'A model is given, but the correction is to be "{asked}". Leave out one of the two.')
    if asked not in ("auto", "none"):
        require_uncorrected(scan)
    if asked != "auto":
        return asked
    if scan.state == "corrected":
        return "none"
    return "model" if has_model else "prior" if has_prior else "kernels" if scan.state == "raw" else "none"


def with_water(scan: Scan, water_mu_per_mm: float | None, way: str) -> Scan:
    """With the attenuation of water that the user states, before the correction by `way`."""
    if not water_mu_per_mm:
        return scan
    if scan.state == "corrected" or (scan.state == "raw" and way != "none"):
        return scan.noted(UNUSED_WATER)
    if way == "none":
        return replace(scan, water_mu_per_mm=water_mu_per_mm)
    # The corrections take line integrals for those of a real beam.
    rescaled = scan.line_integrals * (WATER_MU_PER_MM / water_mu_per_mm)
    return replace(scan, line_integrals=rescaled, water_mu_per_mm=WATER_MU_PER_MM)


def correct_for_phases(
    scan: Scan, way: str, phases: int, settings: CorrectionSettings, prior: Sequence[sitk.Image] | None, model: Any
) -> Correction:
    if way == "prior":
        with progress.stage("", 0.0, 0.75):
            day = study_day(scan, settings.day, phases, prior)
        with progress.stage("", 0.75, 1.0):
            corrected = corrected_by(way, scan, settings.correctors, day=day)
    else:
        # First, so that a scan that the model refuses is refused at once.
        with progress.stage("", 0.0, 0.1 if prior else 0.7):
            corrected = corrected_by(way, scan, settings.correctors, model=model)
        with progress.stage("", 0.1 if prior else 0.7, 1.0):
            day = study_day(scan, settings.day, phases, prior)
    is_passed_over = scan.state == "corrected" and (prior or model is not None)
    return Correction(corrected.noted(*day.notes, *[ALREADY_CORRECTED] * bool(is_passed_over)), way, day)


def corrected_by(way: str, scan: Scan, settings: CorrectorSettings, day: Day | None = None, model: Any = None) -> Scan:
    if way == "none":
        return scan
    with progress.stage(f"Correcting by {WAYS[way]}", 0.0, 1.0):
        if way == "kernels":
            return correct_by_kernels(scan, settings.kernels)
        if way == "prior":
            assert day and day.match
            return correct_with_prior(scan, day.match.virtual.phases, day.weights, settings.prior_correction)
        from ScatterCorrectionLib.scatter.network import correct_with_model

        return correct_with_model(scan, model, settings.network)
