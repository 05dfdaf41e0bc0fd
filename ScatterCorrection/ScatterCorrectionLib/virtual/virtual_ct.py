"""The virtual CT, after Schmitz et al.: mid-position to mid-position, and from there to every phase of the day."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import AIR_HU
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.registration.samples import NoSharedRegionError
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual import carried_motion, fields, rigid
from ScatterCorrectionLib.virtual.agreement import Agreement, agreement_of, mismatch
from ScatterCorrectionLib.virtual.changes import changes_in
from ScatterCorrectionLib.virtual.day import Day, day_of_images
from ScatterCorrectionLib.virtual.deformation import Match, matched
from ScatterCorrectionLib.virtual.equipment import equipment_in
from ScatterCorrectionLib.virtual.mid_position import from_mid_position, in_mid_position
from ScatterCorrectionLib.virtual.motion import Motion
from ScatterCorrectionLib.virtual.notes import notes_on
from ScatterCorrectionLib.virtual.prior import Prior, prepared
from ScatterCorrectionLib.virtual.scan_breathing import breathing_in
from ScatterCorrectionLib.virtual.scan_day import day_of_scan
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, first_mm, grid_over, halved_grid, steps_mm

DEFAULTS = VirtualCtSettings()
MARGIN_MM = 20.0
"""Round the prior's body, for it to grow and breathe into."""


@dataclass(frozen=True, eq=False)
class VirtualCt:
    phases: list[sitk.Image]
    """In the day's coordinates. One for each phase of the day; of a 3D day, one for each phase of the prior."""
    motion: Motion
    """Of those phases."""
    shift_mm: tuple[float, ...]
    """LPS. In the middle of the field of view, the rigid match has day = prior + shift."""
    min_jacobian: float
    """The least ratio of volumes in any of the deformations. Above zero, none folds."""
    agreement: Agreement
    notes: tuple[str, ...]

    def average(self) -> sitk.Image:
        """The mean of the phases, which is what a 3D scan sees."""
        total = sum(images.values_of(phase) for phase in self.phases)
        first = self.phases[0]
        return with_provenance(images.image_like(np.divide(total, len(self.phases)), first), provenance_of(first))


@one_blas_thread()
def virtual_ct(
    day: list[sitk.Image] | Scan,
    prior: list[sitk.Image],
    settings: VirtualCtSettings = DEFAULTS,
    weights: FloatArray | None = None,
) -> VirtualCt:
    """`day` is a scan or the phases of a cone-beam CT. `weights` [frame, bin] sorts a scan's frames into phases."""
    with progress.stage("Preparing the planning CT", 0.0, 0.25):
        planned = prepared(prior, settings)
    with progress.stage("Registering the planning CT", 0.25, 0.85):
        today, match, measured, agreement = _registered(day, planned, settings, weights)
    with progress.stage("Making the virtual CT", 0.85, 1.0):
        grid = _covering_grid(today, planned, match, settings.virtual_spacing_mm)
        mid, equipment, notes = _anatomy(today, planned, match, grid, settings)
        from_mid = _whole_motion(measured, today, planned, match, grid)
        to_mid = list(in_threads(fields.inverted, from_mid))
        notes = (*notes_on(today, planned, match, agreement, bool(measured)), *notes)
        provenance = today.provenance.derived(
            modality="CT",
            technique=planned.provenance.technique,
            is_stopping_power=planned.provenance.is_stopping_power,
            notes=tuple(dict.fromkeys((*today.provenance.notes, *planned.provenance.notes, *notes))),
        )

        def image_of(patient: Volume) -> sitk.Image:
            hu = np.maximum(patient.values, equipment.values + AIR_HU)
            return with_provenance(today.placement.to_patient(grid, hu), provenance)

        mid_image, phases = image_of(mid), []
        for phase in in_threads(
            lambda field: fields.warped(mid, grid, field, cubic=True), to_mid if len(to_mid) > 1 else []
        ):
            phases.append(image_of(phase))
            progress.report(len(phases) / len(to_mid))
    return VirtualCt(
        phases or [mid_image],
        Motion.of_fields(mid_image, to_mid, from_mid, today.placement),
        rigid.shift_mm(today, match.rigid),
        min(float(fields.least_jacobians(field).min()) for field in (match.field, *from_mid)),
        agreement,
        notes,
    )


def _registered(
    day: list[sitk.Image] | Scan, prior: Prior, settings: VirtualCtSettings, weights: FloatArray | None
) -> tuple[Day, Match, list[Volume], Agreement]:
    """The mean of the day is matched first. Where it has phases, their sharper mid-position image follows."""
    spacing_mm = settings.registration_spacing_mm
    with progress.stage("", 0.0, 0.1):
        today, source = day_of_scan(day, spacing_mm) if isinstance(day, Scan) else day_of_images(day, spacing_mm)
    with progress.stage("", 0.1, 0.25):
        try:
            match = matched(today, prior.average, rigid.rigid_motion(today, prior))
        except NoSharedRegionError:
            raise mismatch(today, prior, "no shift makes them overlap enough") from None
    agreement = agreement_of(match)
    if settings.check_prior and agreement.is_wrong:
        raise mismatch(today, prior, f"once registered, {agreement}")
    with progress.stage("Finding the day's breathing", 0.25, 0.9):
        if isinstance(source, Scan) and weights is not None and weights.shape[1] > 1:
            grid = _covering_grid(today, prior, match, 2 * spacing_mm)
            patient = fields.warped(fields.blurred_for(prior.average, grid), grid, match.field, match.rigid)
            couch = fields.resampled(equipment_in(match, today.seen), grid)
            surroundings = patient.with_values(np.maximum(patient.values, couch.values + AIR_HU))
            mid, from_mid = breathing_in(source, weights, today, surroundings)
        elif not isinstance(source, Scan) and len(source) > 1:
            from_mid = from_mid_position(source, today.image.with_values(today.seen))
            mid = in_mid_position(source, from_mid)
        else:
            return today, match, [], agreement
    with progress.stage("", 0.9, 1.0):
        today = replace(today, image=mid)
        return today, matched(today, prior.mid, match.rigid, match.field), from_mid, agreement


def _covering_grid(day: Day, prior: Prior, match: Match, spacing_mm: float) -> Grid:
    """As long as the prior, and as wide as its body and the field of view. Voxels line up with the day's own."""
    to_day, own = np.linalg.inv(match.rigid), box_mm(day.image.grid, day.seen)
    corners = images.transform_points(to_day, list(itertools.product(*prior.box_mm.T)))
    box = np.array(
        [np.minimum(corners.min(axis=0) - MARGIN_MM, own[0]), np.maximum(corners.max(axis=0) + MARGIN_MM, own[1])]
    )
    ends = np.repeat(prior.box_mm.mean(axis=0)[None], 2, axis=0)
    ends[:, 0] = box_mm(prior.mid.grid)[:, 0]
    box[:, 0] = np.sort(images.transform_points(to_day, ends)[:, 0])
    centre_mm = np.array(day.image.grid.centre_mm[::-1])
    return grid_over(centre_mm + np.rint((box - centre_mm) / spacing_mm) * spacing_mm, spacing_mm)


def _anatomy(
    day: Day, prior: Prior, match: Match, grid: Grid, settings: VirtualCtSettings
) -> tuple[Volume, Volume, tuple[str, ...]]:
    """The patient in mid-position, the equipment in HU above air, and notes on both."""
    patient = fields.warped(prior.mid, grid, match.field, match.rigid, cubic=True)
    notes = []
    if settings.keep_changes:
        changes = changes_in(match)
        patient = changes.applied_to(patient)
        if changes.lighter_cc or changes.denser_cc:
            notes.append(
                f"No deformation explains {changes.lighter_cc:.0f} cc of new gas or lung and {changes.denser_cc:.0f} "
                "cc of new soft tissue or fluid, which the virtual CT takes from the cone-beam CT."
            )
    if settings.virtual_couch == "day":
        equipment = fields.warped(equipment_in(match, day.seen), grid)
        notes.append(
            "The virtual CT holds the couch and other equipment only as far as the field of view is wide."
            if equipment.values.any()
            else "The virtual CT holds no couch: the cone-beam CT shows none."
        )
    elif settings.virtual_couch == "prior":
        equipment = fields.warped(prior.equipment, grid, then=match.rigid)
        notes.append("The couch and other equipment in the virtual CT are those of the planning CT.")
    else:
        equipment = patient.with_values(np.zeros(grid.shape))
    return patient.with_values(np.maximum(patient.values, AIR_HU)), equipment, tuple(notes)


def _whole_motion(measured: list[Volume], day: Day, prior: Prior, match: Match, grid: Grid) -> list[Volume]:
    """The fields from mid-position over the whole virtual CT."""
    if len(prior.breathing.from_mid) == 1:
        return measured or prior.breathing.from_mid
    own = halved_grid(day.image.grid)
    steps, start = steps_mm(own), first_mm(own) - steps_mm(own) / 2
    low, high = (box_mm(grid) - start) / steps
    nodes = grid_over(
        start + steps * np.array([np.minimum(np.floor(low), 0), np.maximum(np.ceil(high), own.shape)]), own.spacing_mm
    )
    whole = [carried_motion.carried(field, match, nodes) for field in prior.breathing.from_mid]
    if measured:
        observed, seen = (day.image.with_values(mask) for mask in (match.compared & match.body, day.seen))
        whole = carried_motion.extended(measured, whole, observed, seen)
    return list(in_threads(fields.unfolded, whole))
