"""The study of Schmitz et al. (2023) on one case: the virtual CT and two corrections of the projections, compared."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.evaluation_results import InputRecord
from DoseEvaluationLib.input_records import image_record, plan_record, structures_record
from DoseEvaluationLib.plans import Plan
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet
from ScatterCorrectionLib.comparison.results import Comparison
from ScatterCorrectionLib.comparison.scores import Scores, score_series
from ScatterCorrectionLib.comparison.settings import AgreementSettings, ComparisonSettings
from ScatterCorrectionLib.comparison.tables import REFERENCE
from ScatterCorrectionLib.comparison.treatment import Treatment, chosen_target, stated_prescription_gy, treatment_for
from ScatterCorrectionLib.correction import Correction, corrected_by, with_water
from ScatterCorrectionLib.day import study_day
from ScatterCorrectionLib.pipeline import Reconstruction, reconstruct_corrected, virtual_of
from ScatterCorrectionLib.prior_match import average_ct
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.removal import require_uncorrected
from ScatterCorrectionLib.set_up import set_up_error_mm
from ScatterCorrectionLib.volumes import SPACING_4D_MM, grid_for

NO_MODEL = "No model was given, so scatter kernels stand in for ScatterNet. The verdict leaves them out."
AVERAGE = "The planning CT is the average of the prior's phases."


def compare_corrections(
    scan: Scan,
    prior: Sequence[sitk.Image],
    settings: ComparisonSettings,
    model: Any = None,
    *,
    structures: StructureSet | None = None,
    plan: Plan | None = None,
    reference: Sequence[sitk.Image] | None = None,
    prescription_gy: float | None = None,
) -> Comparison:
    """Structures and plan belong to the prior. `reference` is a true CT of the day, in the scan's coordinates.

    `prescription_gy` serves a plan that states none.
    """
    require_uncorrected(scan)
    phases = settings.day.phase_count(len(prior) > 1 or settings.volume.is_4d)
    if reference:
        _require_reference(reference, scan, phases)
    if settings.dose:  # So that no refusal comes after minutes of work.
        chosen_target(structures, settings.plan.target, plan, prior[0])
        stated_prescription_gy(plan, prescription_gy, settings.plan)
    share = 0.35 if settings.dose else 0.95
    with progress.stage("", 0.0, share):
        made = _three_ways(scan, prior, settings, model, phases)
    match = made["virtual"].day.match
    assert match
    if settings.couch_shift:
        for name in made:  # One at a time, since each is copied.
            made[name] = made[name].shifted_to_prior()
    series = {name: one.phases for name, one in made.items()}
    virtual, by_prior, third = series
    pairs = [(third, virtual), (third, by_prior), (by_prior, virtual)]
    if reference:
        placed = [match.shifted(phase) if settings.couch_shift else phase for phase in reference]
        pairs, series = [*((name, REFERENCE) for name in series), *pairs], {REFERENCE: placed} | series
    treatment, notes = None, [NO_MODEL] * (model is None)
    if settings.dose:
        notes += [AVERAGE] * (len(prior) > 1)
        if not settings.couch_shift:
            notes.append(f"The doses include the day's set-up error of {set_up_error_mm(match):.1f} mm.")
            in_plans_frame = partial(with_provenance, frame_of_reference_uid=match.prior.frame_of_reference_uid)
            series = {name: list(map(in_plans_frame, cts)) for name, cts in series.items()}
        with progress.stage("Planning", share, 0.45):
            isocentre_mm = np.subtract(scan.isocentre_mm, match.shift_mm).tolist()
            treatment = treatment_for(average_ct(prior), settings.plan, structures, plan, prescription_gy, isocentre_mm)
    with progress.stage("", 0.45 if settings.dose else share, 1.0):
        scores = score_series(series, pairs, made[by_prior].field_of_view, treatment, settings.agreement)
    inputs = [_scan_record(scan), image_record("Prior, first phase", prior[0])]
    inputs += [image_record("Reference, first phase", reference[0])] if reference else []
    inputs += [*([structures_record(structures)] if structures else []), *([plan_record(plan)] if plan else [])]
    notes += coverage_notes(scores, treatment, settings.agreement) if treatment else []
    notes += [*(note for one in made.values() for note in one.notes), *scores.notes]
    return Comparison(made, series, scores, treatment, inputs, tuple(dict.fromkeys(notes)), settings)


def _three_ways(
    scan: Scan, prior: Sequence[sitk.Image], settings: ComparisonSettings, model: Any, phases: int
) -> dict[str, Reconstruction]:
    grid, way = grid_for(scan, settings.volume, phases, SPACING_4D_MM), "kernels" if model is None else "model"
    scan = with_water(scan, settings.volume.water_mu_per_mm, way)
    with progress.stage("", 0.0, 0.03):
        corrected = corrected_by(way, scan, settings.correctors, model=model)
    with progress.stage("", 0.03, 0.3):
        day = study_day(scan, settings.day, phases, prior)
    with progress.stage("", 0.3, 0.6):
        third = reconstruct_corrected(Correction(corrected, way, day), grid, settings.volume)
    del corrected
    with progress.stage("", 0.6, 0.7):
        corrected = corrected_by("prior", scan, settings.correctors, day)
    with progress.stage("", 0.7, 1.0):
        by_prior = reconstruct_corrected(Correction(corrected, "prior", day), grid, settings.volume)
    return {"virtual": virtual_of(day, scan.provenance), "prior": by_prior, way: third}


def coverage_notes(scores: Scores, treatment: Treatment, limits: AgreementSettings) -> list[str]:
    """CTs can agree with each other on a dose that is not the planned one."""
    planned_gy = treatment.histogram(treatment.planned).dose_at_percent(98) or 0.0
    lost_gy = planned_gy - max(min(phases) for phases in scores.d98_gy.values())
    if lost_gy <= limits.dose_tolerance_percent / 100 * treatment.prescription_gy:
        return []
    return [
        f"On every CT of the day, the target's D98 falls {lost_gy:.1f} Gy or more below the plan's in some phase. "
        "The verdict is on the CTs, and does not say that the plan still covers the target."
    ]


def _scan_record(scan: Scan) -> InputRecord:
    digest = hashlib.sha256(np.ascontiguousarray(scan.line_integrals).data)
    digest.update(scan.geometry.sources_mm().round(3).tobytes())
    frames, rows, columns = scan.line_integrals.shape
    facts = [f"{frames} frames of {columns} × {rows} pixels", scan.scanner.title(), scan.kvp and f"{scan.kvp:g} kVp"]
    return InputRecord("Scan", "; ".join(str(fact) for fact in facts if fact), digest.hexdigest())


def _require_reference(reference: Sequence[sitk.Image], scan: Scan, phases: int) -> None:
    known = provenance_of(reference[0])
    require_same_frame(known, "reference", scan.provenance, "scan")
    if len(reference) not in (1, phases):
        raise InputError(
            f'The reference "{known.source}" has {len(reference)} phases, and the comparison {phases}. '
            f"Pass --phases {len(reference)}."
        )
