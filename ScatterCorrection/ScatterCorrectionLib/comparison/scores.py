"""How far several CTs of one day are from each other, phase by phase, in HU and in a plan's dose."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.gamma import gamma
from DoseReadyLib import progress
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import AIR_HU, coverage, hu_of, mask_of, resample, resample_mask
from DoseReadyLib.provenance import provenance_of
from ScatterCorrectionLib.comparison.settings import AgreementSettings
from ScatterCorrectionLib.comparison.treatment import Treatment

DEFAULTS = AgreementSettings()
Series = Mapping[str, Sequence[sitk.Image]]
"""Phases by name. A series of one phase stands for every phase."""


@dataclass(frozen=True)
class Pair:
    """Its lists have one entry a phase. Differences are test minus reference."""

    test: str
    reference: str
    me_hu: list[float] = field(default_factory=list)
    mae_hu: list[float] = field(default_factory=list)
    d98_difference_gy: list[float] = field(default_factory=list)
    gamma_percent: dict[str, list[float]] = field(default_factory=dict)
    """By criterion, such as "3%/3 mm"."""

    def summary(self) -> dict[str, Any]:
        return {
            "test": self.test,
            "reference": self.reference,
            "me_hu": spread(self.me_hu),
            "mae_hu": spread(self.mae_hu),
            "d98_difference_gy": spread(self.d98_difference_gy),
            "gamma_percent": {criterion: spread(rates) for criterion, rates in self.gamma_percent.items()},
        }


@dataclass(eq=False)
class Scores:
    pairs: list[Pair]
    d98_gy: dict[str, list[float]] = field(default_factory=dict)
    first_doses: dict[str, sitk.Image] = field(default_factory=dict)
    """Of each series' first phase."""
    record: DoseRecord | None = None
    notes: list[str] = field(default_factory=list)


def spread(values: Sequence[float]) -> dict[str, Any] | None:
    if not values:
        return None
    middle = {"mean": statistics.fmean(values), "median": statistics.median(values)}
    return middle | {"min": min(values), "max": max(values), "phases": list(values)}


def score_series(
    series: Series,
    pairs: Iterable[tuple[str, str]],
    field_of_view: sitk.Image,
    treatment: Treatment | None = None,
    settings: AgreementSettings = DEFAULTS,
) -> Scores:
    """`pairs` name a test and its reference. All images are in the plan's coordinates.

    HU are compared on the grid of `field_of_view`, within it and within the body of the first series.
    """
    scores, count = Scores([Pair(*names) for names in pairs]), max(map(len, series.values()))
    if odd := [name for name, phases in series.items() if len(phases) not in (1, count)]:
        raise InputError(
            f"The {odd[0]} has {len(series[odd[0]])} phases, and the others {count}. Give as many, or one."
        )
    still: dict[str, tuple[sitk.Image, sitk.Image]] = {}
    for phase in progress.each(range(count)):
        cts = {name: phases[phase % len(phases)] for name, phases in series.items()}
        first = next(iter(cts))
        with progress.stage(f"Comparing phase {phase}", 0.0, 0.1 if treatment else 1.0):
            body = ct_body(cts[first])
            _add_image_errors(scores, cts, body, field_of_view)
        if treatment is None:
            continue
        with progress.stage(f"Dose in phase {phase}", 0.1, 0.9):
            doses = dict(still)
            for name in progress.each([name for name in cts if name not in still]):
                own_body = body if name == first else ct_body(cts[name])
                calculated = treatment.dose_on(cts[name], own_body, name, scores.record)
                doses[name], scores.record = (calculated.dose, own_body), scores.record or calculated.record
                scores.notes += provenance_of(calculated.dose).notes if name == first and not phase else ()
                scores.first_doses.setdefault(name, calculated.dose)
            still = {name: doses[name] for name, phases in series.items() if len(phases) == 1}
        with progress.stage(f"Gamma in phase {phase}", 0.9, 1.0):
            _add_dose_errors(scores, doses, treatment, settings)
    return scores


def _add_image_errors(scores: Scores, cts: Mapping[str, sitk.Image], body: sitk.Image, seen: sitk.Image) -> None:
    region = mask_of(seen) & resample_mask(body, seen)
    for ct in cts.values():
        region &= coverage(ct, seen)
    if not region.any():
        raise InputError("The CTs share no part of the body in the field of view. Check that they lie in one place.")
    hu = {name: hu_of(resample(ct, seen, AIR_HU))[region] for name, ct in cts.items()}
    for pair in scores.pairs:
        errors_hu = hu[pair.test] - hu[pair.reference]
        pair.me_hu.append(float(errors_hu.mean(dtype=float)))
        pair.mae_hu.append(float(np.abs(errors_hu).mean(dtype=float)))


def _add_dose_errors(
    scores: Scores,
    doses: Mapping[str, tuple[sitk.Image, sitk.Image]],
    treatment: Treatment,
    settings: AgreementSettings,
) -> None:
    """`doses` come with their bodies."""
    d98_gy = {name: treatment.histogram(dose).dose_at_percent(98) or 0.0 for name, (dose, _) in doses.items()}
    for name, dose_gy in d98_gy.items():
        scores.d98_gy.setdefault(name, []).append(dose_gy)
    for pair in progress.each(scores.pairs):
        pair.d98_difference_gy.append(d98_gy[pair.test] - d98_gy[pair.reference])
        reference, body = doses[pair.reference]
        for result in gamma(reference, doses[pair.test][0], settings.gamma(treatment.prescription_gy), body):
            pair.gamma_percent.setdefault(str(result.criterion), []).append(result.pass_percent)
