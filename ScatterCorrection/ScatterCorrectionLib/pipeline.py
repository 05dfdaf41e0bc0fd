"""From a scan to a CT: the functions behind the command line, the console and the panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, resample, resample_mask, same_grid
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from ScatterCorrectionLib.correction import Correction, correct_for_phases, way_for, with_water
from ScatterCorrectionLib.day import Day, study_day
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.prior_match import average_ct, match_prior
from ScatterCorrectionLib.reconstruction.coverage import coverage_of, field_of_view
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.set_up import checked_place
from ScatterCorrectionLib.settings import DaySettings, DeformationSettings, ReconstructionSettings, VolumeSettings
from ScatterCorrectionLib.virtual.completion import completed
from ScatterCorrectionLib.volumes import attenuations, grid_for, in_hu, method_for

VIRTUAL_METHOD = "virtual CT"
ASSUMED_WATER = (
    f"Water is taken to attenuate {WATER_MU_PER_MM} per mm in these line integrals. If it does not, the HU are wrong: "
    "give its value with --water-mu."
)
UNCORRECTED = "Scatter and beam hardening were not corrected, so the HU are not fit for dose."
COMPLETED = "Outside the field of view, the image is the virtual CT and not the day's own."
GATED_FDK = "Each phase is made from its own frames alone, so it has streaks. For dose, use rooster or ma-rooster."
NO_PRIOR_MOTION = "MA-ROOSTER starts from the motion of a prior. There is none, so this is ROOSTER."


@dataclass(frozen=True, eq=False)
class Reconstruction:
    phases: list[sitk.Image]
    """HU in patient coordinates, on one grid, each with the notes. A 3D image is one phase."""
    field_of_view: sitk.Image | None
    """On that grid: where the day's scan measured. A virtual CT has none."""
    method: str
    correction: str
    day: Day

    @property
    def notes(self) -> tuple[str, ...]:
        return provenance_of(self.phases[0]).notes

    def shifted_to_prior(self) -> "Reconstruction":
        assert self.day.match
        shifted, mask = self.day.match.shifted, self.field_of_view
        return replace(
            self, phases=list(map(shifted, self.phases)), field_of_view=None if mask is None else shifted(mask)
        )

    def summary(self) -> dict[str, Any]:
        grid = {"size": self.phases[0].GetSize(), "spacing_mm": self.phases[0].GetSpacing()}
        made = {"method": self.method, "correction": self.correction}
        return made | grid | self.day.summary() | {"phases": len(self.phases)}


def reconstruct(
    scan: Scan, settings: ReconstructionSettings, prior: Sequence[sitk.Image] | None = None, model: Any = None
) -> Reconstruction:
    """With a prior and a model, the model corrects, and the prior gives the motion and what the scan did not see."""
    volume, projections = settings.volume, settings.projections
    if settings.couch_shift and not prior:
        raise InputError("A couch shift needs the planning CT to match the scan with. Give it with --prior.")
    way = way_for(scan, projections.correction, bool(prior), model is not None)
    phases = projections.day.phase_count(volume.is_4d)
    grid = grid_for(scan, volume, phases)
    scan = with_water(scan, volume.water_mu_per_mm, way)
    share = (0.5 if phases > 1 else 0.8) if prior else (0.1 if phases > 1 else 0.4)
    with progress.stage("", 0.0, share):
        correction = correct_for_phases(scan, way, phases, projections, prior, model)
    if not settings.couch_shift:
        placed = checked_place(correction.scan, projections.day.reading, correction.day.match)
        correction = replace(correction, scan=placed)
    with progress.stage("", share, 1.0):
        result = reconstruct_corrected(correction, grid, volume, settings.complete)
    return result.shifted_to_prior() if settings.couch_shift else result


def reconstruct_corrected(
    correction: Correction, grid: Grid, settings: VolumeSettings, complete: bool = True
) -> Reconstruction:
    scan, day = correction.scan, correction.day
    method, seen = method_for(settings, day), field_of_view(scan.geometry, grid)
    with progress.stage(f"Reconstructing by {method}", 0.0, 0.95):
        phases = [in_hu(mu, seen, scan, grid) for mu in attenuations(scan, grid, day, settings)]
    mask = scan.placement.to_patient(grid, seen.astype(np.uint8))
    notes = [UNCORRECTED] if scan.state == "raw" else [ASSUMED_WATER] * (not scan.water_mu_per_mm)
    notes += [*coverage_of(scan.geometry).notes, *[GATED_FDK] * (method == "fdk" and len(phases) > 1)]
    notes += [NO_PRIOR_MOTION] * (settings.method == "ma-rooster" and not day.match)
    if day.match and complete:
        with progress.stage("Completing from the prior", 0.95, 1.0):
            pairs = progress.each(list(zip(phases, day.match.virtual.phases, strict=True)))
            phases = [_completed(ct, mask, virtual, may_grow=not settings.size) for ct, virtual in pairs]
        mask = mask if same_grid(mask, phases[0]) else image_like(resample_mask(mask, phases[0]), phases[0])
        notes.append(COMPLETED)
    known = _provenance(scan.provenance, day, f"cone-beam {method}", notes)
    labelled = [with_provenance(phase, known) for phase in phases]
    return Reconstruction(labelled, with_provenance(mask, known.derived()), method, correction.way, day)


def deform_prior(
    cone_beam: Scan | Sequence[sitk.Image], prior: Sequence[sitk.Image], settings: DeformationSettings
) -> Reconstruction:
    """The virtual CT. A scan is sorted into phases if the prior has several; an image keeps its own."""
    if isinstance(cone_beam, Scan):
        day = study_day(cone_beam, settings.day, settings.day.phase_count(len(prior) > 1), prior)
        placed = cone_beam if settings.couch_shift else checked_place(cone_beam, settings.day.reading, day.match)
        own = placed.provenance
    else:
        own, prior = provenance_of(cone_beam[0]), _prior_for_image(cone_beam, prior, settings.day)
        with progress.stage("Making the virtual CT", 0.0, 1.0):
            day = Day(None, match_prior(cone_beam, prior, settings.day.virtual_ct))
    result = virtual_of(day, own)
    return result.shifted_to_prior() if settings.couch_shift else result


def virtual_of(day: Day, own: Provenance) -> Reconstruction:
    """`own` is the provenance of the day's scan or image."""
    assert day.match
    known = replace(_provenance(own, day, VIRTUAL_METHOD), technique=day.match.prior.technique)
    phases = [with_provenance(phase, known) for phase in day.match.virtual.phases]
    return Reconstruction(phases, None, VIRTUAL_METHOD, "none", day)


def _prior_for_image(
    cone_beam: Sequence[sitk.Image], prior: Sequence[sitk.Image], settings: DaySettings
) -> Sequence[sitk.Image]:
    """A 3D image gets the prior's phases, or their average if one phase is asked for."""
    possible = (None, len(cone_beam), len(prior) if len(cone_beam) == 1 else None)
    if settings.phases not in possible or settings != DaySettings(settings.phases, virtual_ct=settings.virtual_ct):
        raise InputError(
            f'"{provenance_of(cone_beam[0]).source}" is already reconstructed, so its phases and its place are fixed. '
            "Leave out the settings for breathing and for reading a scan."
        )
    return [average_ct(prior)] if settings.phases == 1 else prior


def _completed(ct: sitk.Image, mask: sitk.Image, virtual: sitk.Image, may_grow: bool) -> sitk.Image:
    whole = completed(ct, mask, virtual)
    return whole if may_grow else resample(whole, ct, NO_DATA_HU)


def _provenance(own: Provenance, day: Day, method: str, notes: Sequence[str] = ()) -> Provenance:
    """The prior names the patient where the scan does not. Its frame of reference is not the day's."""
    prior = day.match.prior if day.match else Provenance()
    return own.derived(
        modality="CT",
        synthetic_method=method,
        patient_position=own.patient_position or prior.patient_position,
        identity=own.identity or prior.identity,
        notes=tuple(dict.fromkeys((*own.notes, *day.notes, *notes))),
    )
