"""A cohort's statistics and its verdict."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from DoseEvaluationLib.agreement import Agreement, Correlation, Spread, agreement_of, correlation_of, spread_of
from DoseEvaluationLib.cohort_patients import LeftOut, PairedDose, Patient
from DoseEvaluationLib.evaluation_results import Verdict
from DoseEvaluationLib.headline_figures import IMAGE_FIGURES, RANGE, TARGET_DOSES
from DoseReadyLib import __version__
from DoseReadyLib.provenance import SIMULATED, UNFIT_INPUT

FEWEST_TO_PASS = 3
FEW_PATIENTS = 10
MAE, ME = IMAGE_FIGURES["mae_hu"], IMAGE_FIGURES["me_hu"]
DOSE_ERROR, ABSOLUTE_DOSE_ERROR = "Target Dmean difference (%)", "Target |Dmean difference| (%)"
_OF_EACH_PATIENT = {"target", "gantry_angles_deg", "prescription_gy", "fractions", "dose_device", "modality"}


@dataclass(frozen=True)
class DoseStatistics:
    """Of the patients' differences in percent."""

    doses: tuple[PairedDose, ...]
    spread: Spread
    agreement: Agreement
    group: str
    """What stands before its name in a cohort of several radiations, such as "Photons: "."""

    @property
    def name(self) -> str:
        return self.group + self.doses[0].name

    def summary(self) -> dict[str, Any]:
        first, count = self.doses[0], len(self.doses)
        return {
            "quantity": self.name,
            "is_target": not first.organ,
            "reference_mean_gy": sum(dose.reference_gy for dose in self.doses) / count,
            "test_mean_gy": sum(dose.test_gy for dose in self.doses) / count,
            **dataclasses.asdict(self.spread),
            **dataclasses.asdict(self.agreement),
        }


@dataclass(frozen=True)
class Relation:
    image_error: str
    dose_error: str
    points: tuple[tuple[float, float], ...]
    correlation: Correlation


@dataclass(frozen=True)
class Cohort:
    """Differences are test minus reference. An error of the CT does far more to protons than to photons, so whatever
    rests on dose is taken for each radiation apart.
    """

    patients: tuple[Patient, ...]
    left_out: tuple[LeftOut, ...]
    tolerance_percent: float

    @cached_property
    def groups(self) -> dict[str, list[Patient]]:
        """The patients of each radiation, by what stands before their figures' names: nothing, if all are alike."""
        radiations = sorted({patient.radiation for patient in self.patients})
        return {
            f"{name}: " if len(radiations) > 1 else "": [one for one in self.patients if one.radiation == name]
            for name in radiations
        }

    @cached_property
    def doses(self) -> list[DoseStatistics]:
        """The target's figures, and then those of each organ that two patients or more have under one name."""
        pooled: dict[tuple[str, str, str], list[PairedDose]] = {
            (group, "", figure): [] for group in self.groups for figure in TARGET_DOSES.values()
        }
        for group, patients in self.groups.items():
            for patient in patients:
                for key, dose in {(group, dose.organ.casefold(), dose.figure): dose for dose in patient.doses}.items():
                    pooled.setdefault(key, []).append(dose)
        return [
            DoseStatistics(tuple(doses), spread_of(percents), agreement_of(percents, self.tolerance_percent), group)
            for (group, organ, _), doses in pooled.items()
            if len(percents := [dose.percent for dose in doses]) >= (2 if organ else 1)
        ]

    @property
    def target_doses(self) -> list[DoseStatistics]:
        return [statistics for statistics in self.doses if not statistics.doses[0].organ]

    @cached_property
    def figures(self) -> dict[str, list[float]]:
        values = defaultdict(list)
        for group, patients in self.groups.items():
            for patient in patients:
                for name, value in patient.figures.items():
                    values[name if name in IMAGE_FIGURES.values() else group + name].append(value)
        return dict(values)

    @cached_property
    def relations(self) -> list[Relation]:
        relations = []
        for group, patients in self.groups.items():
            rows = [patient.figures | _dose_errors(patient) for patient in patients]
            gammas = [name for row in rows for name in row if name.startswith("Gamma")]
            for x, y in [(ME, DOSE_ERROR), *((MAE, name) for name in [ABSOLUTE_DOSE_ERROR, *gammas[:1], RANGE])]:
                if points := tuple((row[x], row[y]) for row in rows if x in row and y in row):
                    relations.append(Relation(x, group + y, points, correlation_of(*zip(*points, strict=True))))
        return relations

    @property
    def rule_is_met(self) -> bool | None:
        """Whether the mean ± 1.96 SD lies within the tolerance for the target's D98, Dmean and D2; None if unknown."""
        outcomes = [statistics.agreement.limits_within_margin for statistics in self.target_doses]
        if False in outcomes:
            return False
        return True if outcomes == [True] * len(TARGET_DOSES) * len(self.groups) else None

    @property
    def verdict(self) -> Verdict:
        if self.rule_is_met is False:
            return Verdict.FAIL
        return Verdict.PASS if self.rule_is_met and not self._reservations else Verdict.INCONCLUSIVE

    @property
    def reasons(self) -> tuple[str, ...]:
        broken = [
            s.doses[0].figure + (f" with {s.group.rstrip(': ').lower()}" if s.group else "")
            for s in self.target_doses
            if s.agreement.limits_within_margin is False
        ]
        rule, limit = "the mean ± 1.96 SD of the differences", f"±{self.tolerance_percent:g}%"
        first = {
            True: f"The acceptance rule is met: {rule} lies within {limit} for the target's D98, Dmean and D2.",
            False: f"The acceptance rule is not met: {rule} goes beyond {limit} for the target's {', '.join(broken)}.",
            None: f"The acceptance rule cannot be applied: it needs the target's doses in two patients{self._of_each}.",
        }[self.rule_is_met]
        return first, *self._reservations

    @property
    def _of_each(self) -> str:
        return " of each radiation" if len(self.groups) > 1 else ""

    @property
    def _reservations(self) -> list[str]:
        count, verdicts = len(self.patients), Counter(patient.verdict for patient in self.patients)
        fewest = min(map(len, self.groups.values()))
        sentences = {
            f"Left out: {len(self.left_out)} of {count + len(self.left_out)} patients.": self.left_out,
            f"Failed on their own: {verdicts['fail']} of {count} patients.": verdicts["fail"],
            f"Inconclusive on their own: {verdicts['inconclusive']} of {count} patients.": verdicts["inconclusive"],
            f"A cohort needs {FEWEST_TO_PASS} patients{self._of_each} to pass.": fewest < FEWEST_TO_PASS,
        }
        return [sentence for sentence, applies in sentences.items() if applies]

    @property
    def notes(self) -> tuple[str, ...]:
        notes, count = [], len(self.patients)
        if len(self.groups) > 1:
            counts = "; ".join(f"{group}{len(patients)}" for group, patients in self.groups.items()).lower()
            notes.append(f"The cohort is mixed ({counts}). Only the image figures are pooled over all patients.")
        if min(map(len, self.groups.values())) < FEW_PATIENTS:
            notes.append(f"With fewer than {FEW_PATIENTS} patients the SD, and so the rule, is uncertain.")
        if len({patient.checksums.get("Reference CT") for patient in self.patients}) < count:
            notes.append("Some patients share a reference CT. The statistics take them as independent.")
        if differing := [name for name, values in self._settings.items() if len(values) > 1]:
            notes.append(f"The patients were not evaluated alike. These settings differ: {', '.join(differing)}.")
        shared = Counter(note for patient in self.patients for note in set(patient.notes))
        of_all = [note for note in self.patients[0].notes if shared[note] == count]
        for warning in (UNFIT_INPUT, SIMULATED):
            names = [one.name for one in self.patients if any(warning in note for note in one.notes)]
            if names and not any(warning in note for note in of_all):
                notes.append(f"{', '.join(names)}: {warning}")
        return (*notes, *of_all)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why patients were left out, in full. These name files, so they are for the screen only."""
        return tuple(f"{patient.name} was left out. {patient.message}" for patient in self.left_out)

    @cached_property
    def _settings(self) -> dict[str, list[Any]]:
        """The different values of each setting that ought to be one for the whole cohort."""
        values: dict[str, list[Any]] = defaultdict(list)
        for patient in self.patients:
            for name, value in patient.settings.items():
                if name not in _OF_EACH_PATIENT and value not in values[name]:
                    values[name].append(value)
        return values

    def table(self) -> list[list[str]]:
        """The acceptance rule's figures as text, under a row of titles."""
        rows = [["difference (%)", "mean", "SD", "mean ± 1.96 SD", f"within ±{self.tolerance_percent:g}%"]]
        for statistics in self.target_doses:
            spread, agreement = statistics.spread, statistics.agreement
            cells = ["undefined"] * 2
            if spread.sd is not None:
                cells = [f"{spread.sd:.2f}", f"{agreement.lower_limit:+z.2f} to {agreement.upper_limit:+z.2f}"]
            count = f"{agreement.within_margin} of {spread.n}"
            rows.append([statistics.name, f"{spread.mean:+z.2f}", *cells, count])
        return rows

    def summary(self) -> dict[str, Any]:
        """Every figure, fit for JSON. It holds no file path."""
        return {
            "verdict": str(self.verdict),
            "reasons": list(self.reasons),
            "notes": list(self.notes),
            "calculations": dict(Counter(patient.calculation for patient in self.patients if patient.calculation)),
            "rule_is_met": self.rule_is_met,
            "tolerance_percent": self.tolerance_percent,
            "doses": [statistics.summary() for statistics in self.doses],
            "statistics": {name: dataclasses.asdict(spread_of(values)) for name, values in self.figures.items()},
            "correlations": [
                {"image_error": one.image_error, "dose_error": one.dose_error, **dataclasses.asdict(one.correlation)}
                for one in self.relations
            ],
            "patients": _without(self.patients, "settings"),
            "left_out": _without(self.left_out, "message"),
            "settings": {name: values[0] for name, values in self._settings.items() if len(values) == 1},
            "version": __version__,
        }


def _dose_errors(patient: Patient) -> dict[str, float]:
    percents = [dose.percent for dose in patient.doses if (dose.organ, dose.figure) == ("", "Dmean")]
    return {DOSE_ERROR: percents[0], ABSOLUTE_DOSE_ERROR: abs(percents[0])} if percents else {}


def _without(records: Iterable[Patient | LeftOut], field: str) -> list[dict[str, Any]]:
    return [{key: value for key, value in dataclasses.asdict(record).items() if key != field} for record in records]
