"""Everything that is measured on the day: the deformation of the prior, the couch and the breathing."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.registration.samples import NoSharedRegionError
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.agreement import Agreement, agreement_of, mismatch
from ScatterCorrectionLib.virtual.carried_motion import carried
from ScatterCorrectionLib.virtual.couch_width import widened
from ScatterCorrectionLib.virtual.day import Day, day_of_images
from ScatterCorrectionLib.virtual.deformation import Match, matched
from ScatterCorrectionLib.virtual.equipment import equipment_in
from ScatterCorrectionLib.virtual.mid_position import from_mid_position, in_mid_position
from ScatterCorrectionLib.virtual.prior import Prior
from ScatterCorrectionLib.virtual.rigid import rigid_motion
from ScatterCorrectionLib.virtual.scan_breathing import breathing_in
from ScatterCorrectionLib.virtual.scan_day import day_of_scan
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm, grid_over, halved_grid

MARGIN_MM = 20.0
"""Round the prior's body, for it to grow and breathe into."""


@dataclass(frozen=True, eq=False)
class Findings:
    day: Day
    match: Match
    agreement: Agreement
    equipment: Volume
    """In HU above air."""
    from_mid: list[Volume]
    """Empty for a 3D day."""


def findings_of(
    source: list[sitk.Image] | Scan, prior: Prior, settings: VirtualCtSettings, weights: FloatArray | None
) -> Findings:
    """The mean of the day is matched first. Where it has phases, their sharper mid-position image follows."""
    spacing_mm = settings.registration_spacing_mm
    if not isinstance(source, Scan):
        day, phases = day_of_images(source, spacing_mm)
        with progress.stage("", 0.0, 0.3):
            found = _in_3d(day, prior, settings)
        if len(phases) == 1:
            return found
        with progress.stage("Finding the day's breathing", 0.3, 0.9):
            from_mid = from_mid_position(phases, day.image.with_values(day.seen))
        return _in_4d(found, prior, in_mid_position(phases, from_mid), from_mid)
    with progress.stage("", 0.0, 0.1):
        day, scan = day_of_scan(source, spacing_mm)
    with progress.stage("", 0.1, 0.25):
        found = _in_3d(day, prior, settings)
    match, equipment = found.match, equipment_in(day, found.match)

    def patient_on(grid: Grid) -> Volume:
        return fields.warped(fields.blurred_for(prior.average, grid), grid, match.field, match.rigid)

    with progress.stage("", 0.25, 0.27):
        couch = widened(equipment, match.body, patient_on(covering_grid(found, prior, 2 * spacing_mm)), scan)
    found = replace(found, equipment=couch)
    if weights is None or weights.shape[1] == 1:
        return found
    patient = patient_on(covering_grid(found, prior, 2 * spacing_mm))
    surroundings = with_equipment(patient, fields.resampled(couch, patient.grid))
    moves = prior.breathing.from_mid
    of_prior = [carried(field, match, halved_grid(day.image.grid)) for field in moves if len(moves) > 1]
    with progress.stage("Finding the day's breathing", 0.27, 0.9):
        mid, from_mid = breathing_in(scan, weights, day, surroundings, of_prior)
    return _in_4d(found, prior, mid, from_mid)


def covering_grid(found: Findings, prior: Prior, spacing_mm: float) -> Grid:
    """As long as the prior, and as wide as its body, the field of view and the couch, on the day's lattice."""
    to_day, grid, equipment = np.linalg.inv(found.match.rigid), found.day.image.grid, found.equipment
    corners = images.transform_points(to_day, list(itertools.product(*prior.box_mm.T)))
    points = [*(corners - MARGIN_MM), *(corners + MARGIN_MM), *box_mm(grid, found.day.seen)]
    if equipment.values.any():
        points.extend(box_mm(equipment.grid, equipment.values > 0))
    box = np.array([np.min(points, axis=0), np.max(points, axis=0)])
    ends = np.repeat(prior.box_mm.mean(axis=0)[None], 2, axis=0)
    ends[:, 0] = box_mm(prior.mid.grid)[:, 0]
    box[:, 0] = np.sort(images.transform_points(to_day, ends)[:, 0])
    centre_mm = np.array(grid.centre_mm[::-1])
    return grid_over(centre_mm + np.rint((box - centre_mm) / spacing_mm) * spacing_mm, spacing_mm)


def with_equipment(patient: Volume, above_air: Volume) -> Volume:
    return patient.with_values(np.maximum(patient.values, above_air.values + np.float32(images.AIR_HU)))


def _in_3d(day: Day, prior: Prior, settings: VirtualCtSettings) -> Findings:
    try:
        with progress.stage("", 0.0, 0.3):
            rigid = rigid_motion(day, prior)
    except NoSharedRegionError:
        raise mismatch(day, prior, "no shift makes them overlap enough") from None
    with progress.stage("", 0.3, 1.0):
        match = matched(day, prior.average, rigid)
    agreement = agreement_of(match)
    if settings.check_prior and agreement.is_wrong:
        refusal = mismatch(day, prior, f"once registered, {agreement}")
        raise InputError(f"{refusal} If all is right, pass --no-check-prior and look at the result.")
    return Findings(day, match, agreement, equipment_in(day, match).above_air, [])


def _in_4d(found: Findings, prior: Prior, mid: Volume, from_mid: list[Volume]) -> Findings:
    day = replace(found.day, image=mid)
    with progress.stage("", 0.9, 1.0):
        match = matched(day, prior.mid, found.match.rigid, found.match.field)
    return replace(found, day=day, match=match, from_mid=from_mid)
