"""A comparison's figures and verdict."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_results import InputRecord
from DoseEvaluationLib.evaluation_settings import FILE_SETTINGS
from DoseEvaluationLib.plan_summary import plan_summary
from DoseReadyLib import __version__
from ScatterCorrectionLib.comparison.scores import Pair, Scores, Series, spread
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.tables import REFERENCE, pair_title
from ScatterCorrectionLib.comparison.treatment import Treatment
from ScatterCorrectionLib.pipeline import Reconstruction
from ScatterCorrectionLib.settings import PATH_SETTINGS

ONLY_AGREEMENT = "Without a true CT of the day, this shows that the corrections agree, not that they are right."
ONLY_DISAGREEMENT = "Without a true CT of the day, this does not say which is wrong. Look at the differences."
NO_DOSE = "Only the images were compared, and a verdict needs the dose."


@dataclass(frozen=True, eq=False)
class Comparison:
    reconstructions: dict[str, Reconstruction]
    """By the keys of `TITLES`."""
    series: Series
    """As they were scored, after the reference if there is one."""
    scores: Scores
    treatment: Treatment | None
    inputs: list[InputRecord]
    notes: tuple[str, ...]
    settings: ComparisonSettings

    @property
    def field_of_view(self) -> sitk.Image:
        return self.reconstructions["prior"].field_of_view

    @property
    def main_pairs(self) -> list[Pair]:
        """With a true CT, how the corrections differ from each other does not count."""
        return [pair for pair in self.scores.pairs if pair.reference == REFERENCE] or self.scores.pairs

    @property
    def judged(self) -> list[Pair]:
        return [pair for pair in self.main_pairs if pair.test != "kernels"]

    @property
    def verdict(self) -> str:
        return "inconclusive" if not self.treatment else "fail" if any(map(self._faults, self.judged)) else "pass"

    @property
    def reasons(self) -> list[str]:
        if not self.treatment:
            return [NO_DOSE]
        if failed := [pair for pair in self.judged if self._faults(pair)]:
            faults = [f"{pair_title(one.test, one.reference)}: {' and '.join(self._faults(one))}." for one in failed]
            return faults if REFERENCE in self.series else [*faults, ONLY_DISAGREEMENT]
        limits, criterion = self.settings.agreement, next(iter(self.judged[0].gamma_percent))
        met = (
            f"In every phase, at least {limits.gamma_pass_percent:g}% of the points pass {criterion}, and the target's "
            f"D98 differs by at most {limits.dose_tolerance_percent:g}% of the prescription."
        )
        return [met] if REFERENCE in self.series else [met, ONLY_AGREEMENT]

    def summary(self) -> dict[str, Any]:
        """It holds no path and names no patient."""
        by_prior, treatment, record = self.reconstructions["prior"], self.treatment, self.scores.record
        paths = {name: bool(value) for name, value in self.settings.values().items() if _is_path(name)}
        return {
            "version": __version__,
            "verdict": self.verdict,
            "reasons": self.reasons,
            **{key: value for key, value in by_prior.summary().items() if key != "correction"},
            "series": {name: {"d98_gy": spread(self.scores.d98_gy.get(name, ()))} for name in self.series},
            "pairs": [pair.summary() | {"verdict": self._verdict_of(pair)} for pair in self.scores.pairs],
            "target": treatment and _target_summary(treatment),
            "plan": treatment and plan_summary(treatment.plan) | {"is_ours": treatment.plan_is_ours},
            "calculation": record and record.summary(),
            "inputs": [dataclasses.asdict(one) for one in self.inputs],
            "settings": self.settings.values() | paths,
            "notes": self.notes,
        }

    def _verdict_of(self, pair: Pair) -> str | None:
        return None if not self.treatment or pair not in self.judged else "fail" if self._faults(pair) else "pass"

    def _faults(self, pair: Pair) -> list[str]:
        assert self.treatment
        limits, faults = self.settings.agreement, []
        criterion, rates = next(iter(pair.gamma_percent.items()))

        def in_phase(values: list[float], worst: float) -> str:
            return f" in phase {values.index(worst)}" * (len(values) > 1)

        if (least := min(rates)) < limits.gamma_pass_percent:
            faults.append(
                f"only {least:.1f}% of the points pass {criterion}{in_phase(rates, least)} "
                f"({limits.gamma_pass_percent:g}% are needed)"
            )
        worst_gy = max(pair.d98_difference_gy, key=abs)
        if abs(worst_gy) > (allowed_gy := limits.dose_tolerance_percent / 100 * self.treatment.prescription_gy):
            faults.append(
                f"the target's D98 differs by {worst_gy:+.2f} Gy{in_phase(pair.d98_difference_gy, worst_gy)} "
                f"({allowed_gy:.2f} Gy are allowed)"
            )
        return faults


def _is_path(name: str) -> bool:
    return name in FILE_SETTINGS or name in PATH_SETTINGS


def _target_summary(treatment: Treatment) -> dict[str, Any]:
    planned = treatment.histogram(treatment.planned)
    return {
        "name": treatment.target.structure.name,
        "found_as": treatment.target.found_as,
        "volume_cc": planned.volume_cc,
        "prescription_gy": treatment.prescription_gy,
        "planned_d98_gy": planned.dose_at_percent(98),
    }
