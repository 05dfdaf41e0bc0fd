"""The check that comes with every synthetic CT."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from DoseReadyLib.provenance import UNFIT_INPUT
from SyntheticCTLib.checks.resemblance import Finding, Ranges, against_training, on_its_own
from SyntheticCTLib.checks.traits import Traits, cut_sides, is_cropped, traits_of
from SyntheticCTLib.preparation import PreparedMr

UNFIT_MARK = ", unfit input"
"""It follows the method's name, which every file format keeps."""


@dataclass(frozen=True)
class InputCheck:
    findings: tuple[Finding, ...]
    traits: Traits
    is_compared: bool
    """With the statistics of a model's training inputs."""
    is_cropped: bool

    @property
    def is_unfit(self) -> bool:
        return any(finding.is_unfit for finding in self.findings)

    @property
    def causes(self) -> str:
        return _sentences([finding for finding in self.findings if finding.is_unfit])

    def notes(self) -> list[str]:
        if self.is_unfit:
            verdict = f"{UNFIT_INPUT} {self.causes}"
        elif self.is_compared:
            verdict = "The input resembles the training inputs in contrast and site, and shows no more sign of metal."
        else:
            verdict = "The input passed the checks for metal and contrast that need no training inputs to compare with."
        reported = [finding for finding in self.findings if not finding.is_unfit]
        return [verdict, *([f"Look at the input. {_sentences(reported)}"] if reported else [])]

    def summary(self) -> dict[str, Any]:
        return {
            "fit": not self.is_unfit,
            "compared_with_training": self.is_compared,
            "cropped": self.is_cropped,
            "findings": [{"kind": one.kind, "text": one.text, "unfit": one.is_unfit} for one in self.findings],
            "traits": self.traits,
        }


def check_input(mr: PreparedMr, technique: Traits, method: str, ranges: Ranges) -> InputCheck:
    """`ranges` is empty for a method without a model, and for a model that does not hold them."""
    traits, cropped = traits_of(mr) | technique, is_cropped(mr)
    found = against_training(traits, ranges, cropped) if ranges else on_its_own(traits, mr.names, method != "water")
    return InputCheck(tuple(found), traits, bool(ranges), cropped)


def coverage_notes(mr: PreparedMr) -> list[str]:
    notes = []
    if cut := cut_sides(mr):
        scan = "cone-beam CT" if mr.is_cone_beam else "MR"
        notes.append(f"The {scan}'s edge cuts the body ({', '.join(cut)}). The tissue beyond it is unknown.")
    if mr.unscanned.any() and mr.is_cone_beam:
        cuts = ", and it cuts the body" if is_cropped(mr) else ""
        notes.append(f"What lies beyond the cone-beam CT's field of view is marked as no data{cuts}.")
    elif mr.unscanned.any():
        ends = "The MR's signal ends before its edge does" if len(mr.contrasts) == 1 else "One or more MRs end early"
        notes.append(f"{ends}. What lies beyond is unknown, and is marked as no data.")
    return notes


def _sentences(findings: Sequence[Finding]) -> str:
    return " ".join(f"{finding.kind.capitalize()}: {finding.text}." for finding in findings)
