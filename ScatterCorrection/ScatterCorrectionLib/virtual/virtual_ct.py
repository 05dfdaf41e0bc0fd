"""The virtual CT, after Schmitz et al.: mid-position to mid-position, and from there to every phase of the day."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual import carried_motion, fields, folds
from ScatterCorrectionLib.virtual.agreement import Agreement
from ScatterCorrectionLib.virtual.changes import changes_in
from ScatterCorrectionLib.virtual.lung_density import with_lung_mass_kept
from ScatterCorrectionLib.virtual.matching import Findings, covering_grid, findings_of, with_equipment
from ScatterCorrectionLib.virtual.motion import Motion
from ScatterCorrectionLib.virtual.notes import notes_on
from ScatterCorrectionLib.virtual.prior import Prior, prepared
from ScatterCorrectionLib.virtual.rigid import shift_mm
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.skin import NODE_MM, unseen_skin_field
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, grid_over, halved_grid, steps_mm

DEFAULTS = VirtualCtSettings()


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


@one_blas_thread()
def virtual_ct(
    day: list[sitk.Image] | Scan,
    prior: list[sitk.Image],
    settings: VirtualCtSettings = DEFAULTS,
    weights: FloatArray | None = None,
) -> VirtualCt:
    """`day` is a scan or the phases of a cone-beam CT. `weights` [frame, bin] sorts a scan's frames into phases."""
    _check_bins(day, weights)
    with progress.stage("Preparing the planning CT", 0.0, 0.25):
        planned = prepared(prior, settings)
    with progress.stage("Registering the planning CT", 0.25, 0.85):
        found = findings_of(day, planned, settings, weights)
    today, match = found.day, found.match
    with progress.stage("Making the virtual CT", 0.85, 1.0):
        grid = covering_grid(found, planned, settings.virtual_spacing_mm)
        skin = unseen_skin_field(planned.body, match, covering_grid(found, planned, NODE_MM))
        mid, changes = fields.warped(planned.mid, grid, match.field, match.rigid, cubic=True), None
        mid = fields.warped(mid, grid, skin, cubic=True)
        if settings.keep_changes:
            changes = changes_in(match)
            mid = changes.applied_to(mid)
        equipment = _equipment(found, planned, grid, settings.virtual_couch)
        from_mid = _whole_motion(found, planned, grid)
        to_mid = list(in_threads(fields.inverted, from_mid))
        notes = tuple(notes_on(found, planned, changes, settings.virtual_couch, isinstance(day, Scan)))
        provenance = today.provenance.derived(
            modality="CT",
            technique=planned.provenance.technique,
            notes=tuple(dict.fromkeys((*today.provenance.notes, *planned.provenance.notes, *notes))),
        )

        def image_of(field: Volume | None) -> sitk.Image:
            patient = with_lung_mass_kept(fields.warped(mid, grid, field, cubic=True), field) if field else mid
            hu = with_equipment(patient, equipment).values
            return with_provenance(today.placement.to_patient(grid, hu), provenance)

        mid_image, phases = image_of(None), []
        for phase in in_threads(image_of, to_mid if len(to_mid) > 1 else []):
            phases.append(phase)
            progress.report(len(phases) / len(to_mid))
    return VirtualCt(
        phases or [mid_image],
        Motion.of_fields(mid_image, to_mid, from_mid, today.placement),
        shift_mm(today, match.rigid),
        min(float(folds.least_jacobians(field).min()) for field in (match.field, skin, *from_mid)),
        found.agreement,
        notes,
    )


def _check_bins(day: list[sitk.Image] | Scan, weights: FloatArray | None) -> None:
    if weights is None:
        return
    if not isinstance(day, Scan) or len(weights) != len(day.geometry):
        raise InputError(f"The breathing bins are for a scan of {len(weights)} frames. Find them in the day's scan.")
    if not weights.any(axis=0).all():
        raise InputError(f"Some of the {weights.shape[1]} breathing bins hold no frame. Choose fewer phases.")


def _equipment(found: Findings, prior: Prior, grid: Grid, whose: str) -> Volume:
    if whose == "day":
        return fields.warped(found.equipment, grid)
    if whose == "prior":
        return fields.warped(prior.equipment, grid, then=found.match.rigid)
    return Volume(np.zeros(grid.shape, np.float32), grid)


def _whole_motion(found: Findings, prior: Prior, grid: Grid) -> list[Volume]:
    """The fields from mid-position over the whole virtual CT."""
    if len(prior.breathing.from_mid) == 1:
        return found.from_mid or prior.breathing.from_mid
    day, match = found.day, found.match
    # The day's own nodes are among these, so that what was measured is not interpolated.
    own = halved_grid(day.image.grid)
    steps, start = steps_mm(own), box_mm(own)[0]
    low, high = (box_mm(grid) - start) / steps
    ends = np.array([np.minimum(np.floor(low), 0), np.maximum(np.ceil(high), own.shape)])
    nodes = grid_over(start + steps * ends, own.spacing_mm)
    whole = [carried_motion.carried(field, match, nodes) for field in prior.breathing.from_mid]
    if found.from_mid:
        edges = carried_motion.edges_in(match.moved, match.compared)
        whole = carried_motion.extended(found.from_mid, whole, edges, day.image.with_values(day.seen))
    return list(in_threads(folds.unfolded, whole))
