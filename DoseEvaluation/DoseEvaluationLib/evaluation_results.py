"""The result of judging one CT against another."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_results import DoseComparison
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.evaluation_settings import (
    FILE_SETTINGS,
    OF_MONTE_CARLO,
    OF_PHOTONS,
    OF_PROTONS,
    EvaluationSettings,
)
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.image_results import ImageComparison
from DoseEvaluationLib.noise_floor import NoiseFloor
from DoseEvaluationLib.photon_paths import PhotonPaths
from DoseEvaluationLib.plan_summary import plan_summary
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.range_comparison import RangeComparison
from DoseEvaluationLib.reproduction import Reproduction
from DoseReadyLib import __version__
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet

if TYPE_CHECKING:
    from DoseEvaluationLib.robustness import DvhBands


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @classmethod
    def over(cls, outcomes: Iterable[str], reservations: Sequence[str]) -> "Verdict":
        """One failure fails the whole. A pass needs every part to pass, and no reservation."""
        found = set(outcomes)
        if cls.FAIL in found:
            return cls.FAIL
        return cls.PASS if found == {cls.PASS} and not reservations else cls.INCONCLUSIVE


@dataclass(frozen=True)
class Check:
    """One tolerance and its measured value, which is None where the check could not be made."""

    key: str
    name: str
    value: float | None
    limit: float
    unit: str
    rule: str
    """How the value must stand to the limit: "within" (either sign), "at most" or "at least"."""
    outcome: Verdict
    detail: str = ""
    noise_floor: float | None = None
    """Of Monte Carlo, in the check's unit."""
    is_below_noise: bool = False

    @property
    def measured(self) -> str:
        if self.value is None:
            return "not measured"
        return f"{self.value:{'+' if self.rule == 'within' else ''}z.2f}{self._suffix}"

    @property
    def tolerance(self) -> str:
        return f"{self.rule} {round(self.limit, 2):g}{self._suffix}"

    @property
    def _suffix(self) -> str:
        return self.unit if self.unit == "%" else f" {self.unit}"

    def summary(self) -> dict[str, Any]:
        texts = {"outcome": str(self.outcome), "measured": self.measured, "tolerance": self.tolerance}
        return dataclasses.asdict(self) | texts


@dataclass(frozen=True, eq=False)
class Target:
    structure: Structure
    found_as: str
    """How it was found, such as "named by the plan"."""
    is_ours: bool = False
    instead_of: str = ""
    """The name of the user's target, where no beam could reach it."""


@dataclass(frozen=True)
class InputRecord:
    """What lets an auditor recognise an input without naming the patient."""

    role: str
    description: str
    sha256: str


@dataclass(frozen=True)
class Step:
    """One way of making the CTs comparable, and what it changed in the test CT."""

    name: str
    applied: bool
    effect: str
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LikeForLike:
    steps: tuple[Step, ...]
    transform: sitk.Transform | None
    """From points of the reference CT to points of the test CT as it was given. None if that was not moved."""
    filled: sitk.Image
    """A mask of the body that the test CT took from the reference."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Differences are test minus reference."""

    checks: tuple[Check, ...]
    reservations: tuple[str, ...]
    """Reasons, besides the checks, why the verdict cannot be a pass."""
    notes: tuple[str, ...]
    target: Target
    structures: StructureSet
    """Those given, and the target if we chose it."""
    reference: sitk.Image
    test: sitk.Image
    """Both CTs as they were judged: on one grid, each without its couch, the test CT aligned, filled and matched."""
    test_medium: Medium | None
    """The test CT as the engine saw it; None for ready doses."""
    ct_difference: sitk.Image
    covered_fraction: float
    """The share of the reference CT's body for which the test CT has data."""
    like_for_like: LikeForLike
    images: ImageComparison
    plan: Plan | None
    """None where ready doses were given."""
    plan_is_ours: bool
    reference_dose: sitk.Image
    test_dose: sitk.Image
    dose: DoseComparison
    dose_record: DoseRecord | None
    ranges: RangeComparison | None
    photon_paths: PhotonPaths | None
    noise: NoiseFloor | None
    reproduction: Reproduction | None
    """Of the planning system's dose, if that was given."""
    bands: "dict[str, DvhBands]"
    """On the "reference" and on the "test" CT, if they were asked for."""
    inputs: tuple[InputRecord, ...]
    settings: EvaluationSettings

    @property
    def dose_difference(self) -> sitk.Image:
        return self.dose.difference

    @property
    def reference_dvhs(self) -> dict[str, Dvh]:
        return self.dose.reference_dvhs

    @property
    def test_dvhs(self) -> dict[str, Dvh]:
        return self.dose.test_dvhs

    @property
    def gammas(self) -> tuple[GammaResult, ...]:
        """The first is judged."""
        return self.dose.gammas

    @property
    def verdict(self) -> Verdict:
        return Verdict.over((check.outcome for check in self.checks), self.reservations)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Sentences that explain the verdict."""
        failed = [check.name for check in self.checks if check.outcome is Verdict.FAIL]
        undecided = [check.name for check in self.checks if check.outcome is Verdict.INCONCLUSIVE]
        sentences = [f"Out of tolerance: {'; '.join(failed)}."] if failed else []
        sentences += [f"Could not be decided: {'; '.join(undecided)}."] if undecided else []
        return (*(sentences or ["Every check is within its tolerance."]), *self.reservations)

    @property
    def basis(self) -> tuple[str, ...]:
        """What stands beside the verdict: how dose was calculated, and how well that matches the planning system."""
        sentences = [self.dose_record.statement] if self.dose_record else []
        sentences += [self.reproduction.headline, self.reproduction.caution] if self.reproduction else []
        return tuple(filter(None, sentences))

    def summary(self) -> dict[str, Any]:
        """Every figure, fit for JSON. It holds no file path and nothing that identifies the patient."""
        record, doses = self.dose_record, self.dose.summary()
        is_weighted = provenance_of(self.reference_dose).dose_type == "EFFECTIVE"
        return {
            "verdict": str(self.verdict),
            "reasons": list(self.reasons),
            "checks": [check.summary() for check in self.checks],
            "notes": list(self.notes),
            "target": {
                "name": self.target.structure.name,
                "found_as": self.target.found_as,
                "is_ours": self.target.is_ours,
            },
            "covered_fraction": self.covered_fraction,
            "like_for_like": {"steps": [dataclasses.asdict(step) for step in self.like_for_like.steps]},
            "images": self.images.summary(),
            "image_details": self.images.details(),
            "radiation": record.radiation if record else "proton" if is_weighted else None,
            "plan": self.plan and {"is_ours": self.plan_is_ours} | plan_summary(self.plan),
            "calculation": record and record.summary() | {"statement": record.statement},
            **doses,
            "noise_floor": self.noise and self.noise.summary(doses["structures"]),
            "planning_system": self.reproduction and self.reproduction.summary(),
            "robustness": {side: bands.summary() for side, bands in self.bands.items()} or None,
            "photon_paths": self.photon_paths and self.photon_paths.summary(),
            "range": self.ranges.summary() if self.ranges else None,
            "inputs": [dataclasses.asdict(record) for record in self.inputs],
            "settings": self._settings_used(),
            "version": __version__,
        }

    def _settings_used(self) -> dict[str, Any]:
        """A setting that played no part would mislead a reader, and a path could name the patient."""
        values, record, plan = self.settings.values(), self.dose_record, self.settings.plan
        values |= {name: given if values[name] else empty for name, (given, empty) in FILE_SETTINGS.items()}
        of_engine, of_planner = set(plan.dose.values()), set(plan.values()) - {"target"}
        unused = {"ct_values"} | (set() if self.plan_is_ours else of_planner - of_engine if self.plan else of_planner)
        if record:
            unused |= OF_PROTONS if record.radiation == "photon" else OF_PHOTONS
            unused |= set() if self.noise else OF_MONTE_CARLO
        unused -= set(plan.errors.values()) if self.bands else set()
        return {name: value for name, value in values.items() if name not in unused}
