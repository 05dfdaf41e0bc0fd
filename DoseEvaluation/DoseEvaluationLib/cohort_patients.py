"""What a cohort keeps of each patient: a few dozen numbers, so that memory does not grow with images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from DoseEvaluationLib.headline_figures import ORGAN_DOSES, TARGET_CHECKS, TARGET_DOSES, headline_figures
from DoseEvaluationLib.verdict import WHOLE

RADIATIONS = {"photon": "Photons", "proton": "Protons", None: "Ready doses"}


@dataclass(frozen=True)
class PairedDose:
    organ: str
    """Empty for the target, whatever it is called in this patient."""
    figure: str
    reference_gy: float
    test_gy: float
    percent: float
    """Of the reference value in the target. In an organ, whose dose can be near zero, of the target's mean dose."""

    @property
    def name(self) -> str:
        return f"{self.organ or 'Target'} {self.figure}"


@dataclass(frozen=True)
class Patient:
    number: int
    name: str
    verdict: str
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    figures: dict[str, float]
    doses: tuple[PairedDose, ...]
    checksums: dict[str, str]
    settings: dict[str, Any]
    radiation: str
    """"Photons", "Protons" or "Ready doses". Doses are pooled only within one of these."""
    calculation: str
    """The engine, machine and curve, in a sentence."""
    report: str = ""
    """The patient's own report, relative to the cohort's folder; none for an evaluation that was finished before."""


@dataclass(frozen=True)
class LeftOut:
    number: int
    name: str
    cause: str
    """Fit for a report."""
    message: str
    """It can name files, and so the patient."""


def patient_from(results: Mapping[str, Any], number: int, name: str, report: str = "") -> Patient:
    """`results` is an evaluation's JSON."""
    target_name = results["target"]["name"]
    target = results["structures"][target_name]
    measured = {check["key"]: check["value"] for check in results["checks"]}
    doses = [
        PairedDose("", figure, float(target["reference"][key]), float(target["test"][key]), float(percent))
        for key, figure in TARGET_DOSES.items()
        if (percent := measured[TARGET_CHECKS[key]]) is not None
    ]
    for organ, sides in results["structures"].items():
        reference, test = sides["reference"], sides["test"]
        is_alike = abs(reference["covered_fraction"] - test["covered_fraction"]) <= 1 - WHOLE
        if organ != target_name and is_alike and measured["target_mean"] is not None:
            percent_per_gy = 100 / target["reference"]["mean_gy"]
            doses += [
                PairedDose(organ, figure, reference[key], test[key], percent_per_gy * (test[key] - reference[key]))
                for key, figure in ORGAN_DOSES.items()
                if None not in (reference[key], test[key])
            ]
    return Patient(
        number=number,
        name=name,
        verdict=str(results["verdict"]),
        reasons=tuple(results["reasons"]),
        notes=tuple(results["notes"]),
        figures=headline_figures(results),
        doses=tuple(doses),
        checksums={record["role"]: record["sha256"] for record in results["inputs"]},
        settings=dict(results["settings"]),
        radiation=RADIATIONS[results.get("radiation", results["plan"] and "proton")],
        calculation=(results.get("calculation") or {}).get("statement", ""),
        report=report,
    )
