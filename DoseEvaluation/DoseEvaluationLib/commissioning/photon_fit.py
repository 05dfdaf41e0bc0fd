"""A photon machine from the clinic's measurements."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from DoseEvaluationLib.commissioning import comparison
from DoseEvaluationLib.commissioning.beam_fit import fit_beam, reach_mm
from DoseEvaluationLib.commissioning.comparison import OutputComparison, ScanComparison
from DoseEvaluationLib.commissioning.scans import Measurements, OutputFactor, Scan
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.engines.photon.machine import BeamModel, Calibration, LeafModel, PhotonMachine, energy_label
from DoseEvaluationLib.engines.photon.water import SOURCE_MM
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError

POOR_PERCENT, USELESS_PERCENT = 95.0, 70.0
"""Of one scan's points that pass, and of the mean over a beam's depth doses or its profiles."""
CRITERIA = f"{comparison.DOSE_PERCENT:g}%/{comparison.DISTANCE_MM:g} mm"
_FILTER_RADIUS_MM, _FILTER_RATIO = 60.0, 0.93
"""At this radius, a flattened beam gives more than this share of the dose on the axis, and an unflattened one less."""


@dataclass(frozen=True, eq=False)
class BeamFit:
    model: BeamModel
    scans: tuple[ScanComparison, ...]
    outputs: tuple[OutputComparison, ...]

    @property
    def pass_percent(self) -> float:
        return float(100 * np.mean(np.concatenate([one.gamma for one in self.scans]) <= 1))


@dataclass(frozen=True, eq=False)
class PhotonFit:
    machine: PhotonMachine
    beams: tuple[BeamFit, ...]
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        beams = {
            beam.model.label: {
                "calibration": beam.model.calibration.description,
                "pass_percent": beam.pass_percent,
                "scans": [one.summary() for one in beam.scans],
                "output_factors": [one.summary() for one in beam.outputs],
            }
            for beam in self.beams
        }
        return {"name": self.machine.name, "criteria": CRITERIA, "beams": beams}

    def lines(self) -> list[str]:
        lines = []
        for beam in self.beams:
            calibration = beam.model.calibration.description
            lines.append(f"{beam.model.label}, {calibration}: {beam.pass_percent:.1f}% of points within {CRITERIA}")
            for one in beam.scans:
                agreement = f"{one.pass_percent:.1f}%, largest gamma {one.gamma.max():.2f}"
                lines.append(f"  {field_label(one.scan)}, {one.scan.label}: {agreement}")
            if beam.outputs:
                worst = max(beam.outputs, key=lambda one: abs(one.difference_percent))
                lines.append(
                    f"  {len(beam.outputs)} output factors: largest difference {worst.difference_percent:+.1f}% "
                    f"({field_label(worst.factor)})"
                )
        return lines


def field_label(measured: Scan | OutputFactor) -> str:
    return "{:g} by {:g} mm at SSD {:g}".format(*measured.set_up.field_mm, measured.set_up.ssd_mm)


def fit_photon_machine(measurements: Measurements, settings: MachineFitSettings) -> PhotonFit:
    """One beam for each energy and filter that was measured."""
    everything: list[Scan | OutputFactor] = [*measurements.scans, *measurements.output_factors]
    qualities = sorted({_quality(one) for one in everything})
    if not qualities:
        raise InputError(" ".join(["The files hold no scan of an open photon field.", *measurements.notes]))
    jobs = []
    for quality, stated in zip(qualities, _stated_values(settings, qualities), strict=True):
        scans = [scan for scan in measurements.scans if _quality(scan) == quality]
        _require_usable(scans, *quality)
        jobs.append((scans, [one for one in measurements.output_factors if _quality(one) == quality], stated))
    beams = []
    for scans, factors, stated in progress.each(jobs):
        with progress.stage(f"Fitting {energy_label(*_quality(scans[0]))}", 0.0, 0.85):
            model = dataclasses.replace(fit_beam(scans, factors), **stated)
        with progress.stage("Comparing", 0.85, 0.92):
            compared = tuple(comparison.compare_scans(model, scans))
        with progress.stage("Comparing", 0.92, 1.0):
            beams.append(BeamFit(model, compared, tuple(comparison.compare_outputs(model, factors))))
        _require_agreement(beams[-1])
    notes = measurements.notes + tuple(note for beam in beams for note in _notes(beam))
    return PhotonFit(PhotonMachine(settings.machine_name, tuple(beam.model for beam in beams)), tuple(beams), notes)


def _quality(measured: Scan | OutputFactor) -> tuple[float, bool]:
    return measured.set_up.energy_mv, measured.set_up.is_unflattened


def _stated_values(settings: MachineFitSettings, qualities: list[tuple[float, bool]]) -> list[dict[str, Any]]:
    """Each beam's calibration and leaves, which scans do not tell."""
    if not (settings.cgy_per_mu and settings.calibration_ssd_mm):
        raise InputError(
            "Scans do not tell the dose of a monitor unit. Give --cgy-per-mu and --calibration-ssd, and "
            "--calibration-depth unless that is the dose maximum."
        )
    if bool(settings.leaf_transmission_percent) != bool(settings.leaf_gap_mm):
        raise InputError("The leaves' transmission and gap belong together. Give --leaf-transmission and --leaf-gap.")
    columns = []
    for name in (
        "cgy_per_mu",
        "calibration_ssd_mm",
        "calibration_depth_mm",
        "leaf_transmission_percent",
        "leaf_gap_mm",
    ):
        values = getattr(settings, name) or (None,)
        if len(values) not in (1, len(qualities)):
            labels = ", ".join(energy_label(*quality) for quality in qualities)
            raise InputError(f"Setting {name} has {len(values)} values. Give one, or one for each of {labels}.")
        columns.append(values * (len(qualities) // len(values)))
    return [
        {
            "calibration": Calibration(cgy / 100, ssd_mm, depth_mm),
            "leaves": None if gap_mm is None else LeafModel(percent / 100, gap_mm / 2),
        }
        for cgy, ssd_mm, depth_mm, percent, gap_mm in zip(*columns, strict=True)
    ]


def _require_usable(scans: list[Scan], energy_mv: float, is_unflattened: bool) -> None:
    label = energy_label(energy_mv, is_unflattened)
    if not any(scan.is_depth_dose for scan in scans):
        raise InputError(f"The measurements of {label} include no depth dose. Add one, or leave that beam's files out.")
    for scan in scans:
        at_mm = _FILTER_RADIUS_MM * (scan.set_up.ssd_mm + scan.origin_mm[2]) / SOURCE_MM
        if reach_mm([scan]) < 1.5 * _FILTER_RADIUS_MM or scan.origin_mm[2] > 150 or scan.origin_mm[:2].any():
            continue
        side = 1 if scan.positions_mm[-1] > at_mm else -1
        if (
            np.interp(side * at_mm, scan.positions_mm, comparison.measured_curve(scan)) < _FILTER_RATIO
        ) != is_unflattened:
            raise InputError(
                f"A profile of {label} ({field_label(scan)}) has the shape of a beam "
                + (
                    "with a flattening filter. Check the files' names and --unflattened."
                    if is_unflattened
                    else 'without a flattening filter. Give --unflattened, or put "FFF" in the names of its files.'
                )
            )


def _require_agreement(beam: BeamFit) -> None:
    for kind, are_depth_doses in (("depth doses", True), ("profiles", False)):
        scans = [one for one in beam.scans if one.scan.is_depth_dose == are_depth_doses]
        if scans and (percent := np.mean([one.pass_percent for one in scans])) < USELESS_PERCENT:
            worst = min(scans, key=lambda one: one.pass_percent).scan
            raise InputError(
                f"No beam of {beam.model.label} fits these {kind}: {percent:.0f}% of their points come within "
                f"{CRITERIA}, and the worst is {field_label(worst)}, {worst.label}. Check that all files are of one "
                "machine, and their energy, field sizes and SSD."
            )


def _notes(beam: BeamFit) -> list[str]:
    label, notes = beam.model.label, []
    if poor := [one.scan for one in beam.scans if one.pass_percent < POOR_PERCENT]:
        listed = "; ".join(f"{field_label(scan)}, {scan.label}" for scan in poor[:5])
        notes.append(f"{label}: {len(poor)} of the scans have under {POOR_PERCENT:g}% within {CRITERIA} ({listed}).")
    if wrong := sum(abs(one.difference_percent) > comparison.DOSE_PERCENT for one in beam.outputs):
        notes.append(f"{label}: {wrong} of the output factors differ by over {comparison.DOSE_PERCENT:g}%.")
    if (radius_mm := reach_mm([one.scan for one in beam.scans])) < 140:
        notes.append(f"{label}: beyond {radius_mm:.0f} mm from the axis, the profile is that of the generic beam.")
    if not beam.outputs:
        notes.append(f"{label}: no output factors were given, so output changes with field size as is typical.")
    if beam.model.leaves is None:
        notes.append(f"{label}: the leaves' transmission and gap will be typical ones for each plan's collimator.")
    return notes
