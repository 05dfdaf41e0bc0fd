"""R80, R90 and water-equivalent thickness along every ray of every beam, and every spot's peak, in two CTs."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.beam_delivery import with_bolus
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.bragg_curve import distal_range_mm
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.pencil_beam import SKIN_WATER_MM
from DoseEvaluationLib.engines.ray_depths import RayDepths
from DoseEvaluationLib.engines.traced_beam import TracedBeam, fan_for, trace
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.meterset import scaled_beams
from DoseEvaluationLib.range_comparison import FEWEST_RAYS, BeamRange, RangeComparison
from DoseEvaluationLib.spot_peaks import SpotPeaks
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import image_like
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure
from DoseReadyLib.threads import one_blas_thread

RAY_SPACING_MM = 2.0
FIELD_MARGIN_MM = 20.0
FIELD_LEVEL = 0.5
"""A ray belongs to the field if its peak dose is at least this fraction of the beam's high dose."""
BONE_PATH_MM = 3.0
UNSTOPPED_NOTE_PERCENT = 10.0
RAYS_AT_ONCE = 4096


@one_blas_thread()
def compare_media(
    plan: IonPlan, reference: Medium, test: Medium | None, settings: DoseSettings, target: Structure | None = None
) -> RangeComparison:
    """Where each ray's own depth dose falls to 80% and 90% of its peak, as a position in the patient.

    Sideways scattering is left out: it would let the penumbra, not the range, set R80 on sloping distal edges.
    Water-equivalent thickness is taken to the far side of `target`, or without one to the reference's R80.
    """
    for medium, role in ((reference, "reference CT"), (test or reference, "test CT")):
        require_same_frame(plan.provenance, "plan", provenance_of(medium.grid), role)
    planned = scaled_beams(plan, settings)
    beams, reference, _ = with_bolus(planned, reference, plan.named)
    media = (reference,) if test is None else (reference, with_bolus(planned, test, plan.named)[1])
    body, bone = (image_like(mask.astype(np.float32), reference.grid) for mask in (reference.body, reference.bone))
    goal = image_like(structure_mask(target, reference.grid).astype(np.float32), reference.grid) if target else None
    measured, unmeasured, notes = [], [], []
    for beam in progress.each(beams, "Measuring proton range"):
        found = _compare_beam(beam, media, body, bone, goal)
        if found is None:
            unmeasured.append(beam.name)
            notes.append(f"{beam.name} does not stop in the body, so its range was not compared.")
            continue
        measured.append(found)
        if found.unstopped_percent >= UNSTOPPED_NOTE_PERCENT:
            notes.append(
                f"{found.unstopped_percent:.0f}% of the rays of {beam.name} leave the body or the image before "
                "they stop, and are not compared."
            )
    return RangeComparison(tuple(measured), tuple(unmeasured), tuple(notes))


def _compare_beam(
    beam: IonBeam, media: tuple[Medium, ...], body: sitk.Image, bone: sitk.Image, target: sitk.Image | None
) -> BeamRange | None:
    fan = fan_for(beam, np.vstack([medium.corners_mm for medium in media]), RAY_SPACING_MM, FIELD_MARGIN_MM)
    traced, device = [trace(beam, fan, medium) for medium in media], media[0].device
    reference, test = (RayDepths(fan, one.water_mm) for one in (traced[0], traced[-1]))
    in_field, r80_water_mm, r90_water_mm = _water_ranges(traced[0])
    in_body = RayDepths(fan, fan.integrals(body, device))
    in_field &= in_body.total_mm > SKIN_WATER_MM
    # Neither a couch nor the body's continuation beyond the end slices is a place to stop.
    compared = in_field & _stops_within(in_body, reference, r80_water_mm)
    if compared.sum() < FEWEST_RAYS:
        return None
    skin_mm = (in_body if media[0].has_matter_outside_body else reference).entry_mm

    def ranges_mm(water_mm: FloatArray) -> list[FloatArray]:
        depths_mm = (one.reaching(water_mm) for one in (reference, test))
        return [np.where(compared, (depth_mm - skin_mm) * fan.obliquity, np.nan) for depth_mm in depths_mm]

    end_mm, has_end = reference.reaching(r80_water_mm), compared
    crosses_bone = compared & (RayDepths(fan, fan.integrals(bone, device)).at(end_mm) >= BONE_PATH_MM)
    if target is not None:
        in_target = RayDepths(fan, fan.integrals(target, device))
        end_mm, has_end = in_target.exit_mm, in_target.total_mm > RAY_SPACING_MM
    (reference_r80_mm, test_r80_mm), (reference_r90_mm, test_r90_mm) = ranges_mm(r80_water_mm), ranges_mm(r90_water_mm)
    return BeamRange(
        beam.name,
        beam.geometry.gantry_deg,
        fan.x_mm,
        fan.y_mm,
        reference_r80_mm,
        test_r80_mm,
        crosses_bone,
        100 * (1 - int(compared.sum()) / int(in_field.sum())),
        reference_r90_mm,
        test_r90_mm,
        np.where(has_end, reference.at(end_mm), np.nan),
        np.where(has_end, test.at(end_mm), np.nan),
        _spot_peaks(traced[0], media, body),
    )


def _stops_within(in_body: RayDepths, in_water: RayDepths, range_mm: FloatArray) -> BoolArray:
    at_entry_mm, at_exit_mm = in_water.at(in_body.entry_mm), in_water.at(in_body.exit_mm)
    return (at_entry_mm < range_mm) & (range_mm < at_exit_mm) & (in_body.total_mm > SKIN_WATER_MM)


def _water_ranges(traced: TracedBeam) -> tuple[BoolArray, FloatArray, FloatArray]:
    """Which rays make up the field, and the R80 and R90 in water of each one's mixture of energies."""
    curves = traced.spots.curves
    depths_mm = curves[0].depths_mm[::2]
    depth_doses = np.array([np.interp(depths_mm, c.depths_mm, c.total_mev_per_mm, right=0) for c in curves], np.float32)
    fluence, found = traced.fluence.reshape(-1, len(curves)), []
    for first in range(0, len(fluence), RAYS_AT_ONCE):
        doses = depth_doses.T @ fluence[first : first + RAYS_AT_ONCE].T
        found.append([doses.max(axis=0), *(distal_range_mm(depths_mm, doses, level) for level in (0.8, 0.9))])
    peaks, r80_mm, r90_mm = np.hstack(found).reshape(3, *traced.fan.shape[1:])
    # Not the maximum: an optimiser piles protons onto a few rays at the field's edge.
    in_field = peaks >= FIELD_LEVEL * np.median(peaks[peaks >= 0.2 * peaks.max()])
    return in_field, np.where(in_field, r80_mm, 0.0), np.where(in_field, r90_mm, 0.0)


def _spot_peaks(traced: TracedBeam, media: tuple[Medium, ...], body: sitk.Image) -> SpotPeaks:
    """Along each spot's own axis."""
    beam, fan, device = traced.beam, traced.fan, traced.device
    peak_of = {x.energy_mev: c.peak_mm for x, c in zip(traced.spots.layers, traced.spots.curves, strict=True)}
    counts = [len(layer.weights) for layer in beam.layers]
    energies_mev, peaks_mm = np.repeat([(x.energy_mev, peak_of[x.energy_mev]) for x in beam.layers], counts, axis=0).T
    spots_mm, found = beam.spots_mm, []
    for first in range(0, len(spots_mm), RAYS_AT_ONCE):
        part = slice(first, first + RAYS_AT_ONCE)
        axes_mm, axis_of = np.unique(spots_mm[part], axis=0, return_inverse=True)
        in_body, *in_media = (
            RayDepths(fan, fan.integrals_along(axes_mm, image, device)[:, axis_of.ravel()])
            for image in (body, *(medium.continued for medium in media))
        )
        skin_mm = (in_body if media[0].has_matter_outside_body else in_media[0]).entry_mm
        reference_mm, test_mm = (one.reaching(peaks_mm[part]) for one in (in_media[0], in_media[-1]))
        found.append(
            np.where(_stops_within(in_body, in_media[0], peaks_mm[part]), [skin_mm, reference_mm, test_mm], np.nan)
        )
    skin_mm, reference_mm, test_mm = np.hstack(found)
    starts_mm, directions = fan.rays_through(spots_mm)
    obliquity, protons = np.linalg.norm(directions, axis=1), np.concatenate([x.weights for x in beam.layers])
    return SpotPeaks(
        energies_mev,
        spots_mm,
        100 * protons / protons.sum(),
        (reference_mm - skin_mm) * obliquity,
        (test_mm - skin_mm) * obliquity,
        starts_mm + directions * (reference_mm - fan.depths_mm[0])[:, None],
    )
