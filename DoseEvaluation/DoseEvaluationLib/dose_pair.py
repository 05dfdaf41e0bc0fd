"""The two doses that an evaluation compares, calculated here or taken as given."""

from dataclasses import dataclass, replace

import SimpleITK as sitk

from DoseEvaluationLib.beam_delivery import with_bolus
from DoseEvaluationLib.bone_probe import probe_bone
from DoseEvaluationLib.dose_checks import comparable_doses
from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.engines.overrides import assignments_of
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.filled_path import filled_percent
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.meterset import scaled_beams
from DoseEvaluationLib.noise_floor import Halves
from DoseEvaluationLib.photon_paths import PhotonPaths, photon_paths
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.proton_range import compare_media
from DoseEvaluationLib.range_comparison import RangeComparison
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseEvaluationLib.shared_anatomy import NOTED_COVERAGE, SharedAnatomy
from DoseEvaluationLib.unprobed_bone import BONE_UNSEEN, lacking_bone, missing_bone
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, voxel_volume_cc
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet

NO_BONE = "The reference CT shows no bone thick enough to matter that a beam could reach, so bone was not tested."
PHOTONS_ONLY = (
    "Photon dose changes little with CT numbers, so this verdict says nothing about protons, nor about using the test "
    "CT's bone to set the patient up."
)
AS_PLANNED = (
    "The planning system's dose is compared with a dose of its own, on the whole reference CT with its couch and "
    "fixation structures. The verdict's two doses lack a part of that."
)


@dataclass(frozen=True, eq=False)
class DosePair:
    """Both are the same kind of dose, physical or RBE-weighted."""

    reference: sitk.Image
    test: sitk.Image
    notes: tuple[str, ...]
    record: DoseRecord | None = None
    """None for ready doses."""
    test_medium: Medium | None = None
    halves: tuple[Halves, Halves] | None = None
    """From Monte Carlo: each dose's two seeds."""
    overridden: BoolArray | None = None
    """The body's voxels that take their values from a structure in both CTs, if there are any."""
    ranges: RangeComparison | None = None
    photon_paths: PhotonPaths | None = None
    filled_percents: tuple[tuple[str, float], ...] = ()
    """Each beam's name and its share of filled or overridden path, where there is such tissue."""
    bone_doubt: str = ""
    """Why the test CT's bone cannot pass, where the bone probe measured nothing."""


def calculated_doses(
    plan: Plan,
    anatomy: SharedAnatomy,
    structures: StructureSet | None,
    target: Structure | None,
    settings: DoseSettings,
    with_bone_probe: bool,
) -> DosePair:
    """One engine, chosen on the reference, and the same overrides, couch and bolus serve both CTs."""
    with progress.stage("Preparing the CTs", 0.0, 0.06):
        whole = medium_of(anatomy.reference, anatomy.reference_body, settings, "reference CT", structures)
        _require_own_densities(whole)
        test = medium_of(anatomy.test, anatomy.test_body, settings, "test CT", structures)
        # Bone that was copied from the reference would agree with it, whatever the test CT is like.
        reference = replace(whole, bone=whole.bone & ~anatomy.borrowed)
    grid = dose_grid(anatomy.reference, settings, plan)
    with progress.stage("Dose on the reference CT", 0.06, 0.45):
        first = calculate(plan, reference, settings, grid)
    with progress.stage("Dose on the test CT", 0.45, 0.85):
        second = calculate(plan, test, settings, grid, like=first.record)

    overridden = reference.overridden & reference.body
    notes = [note for one in (first, second) for note in provenance_of(one.dose).notes]
    # Both CTs have lost what lies outside the body, so equipment has no values of the CT's to keep.
    unfilled = [one for one in reference.assignments if one.is_equipment and one.material is None]
    dropped = {*first.record.notes, *second.record.notes, *(one.note for one in unfilled)}
    notes = [note for note in notes if note not in dropped] + _structure_notes(reference, overridden)
    notes += [f'"{one.name}" has no density, and is air in both CTs. To count it, give --override.' for one in unfilled]
    halves = (first.halves, second.halves) if first.halves and second.halves else None
    pair = DosePair(
        first.dose, second.dose, tuple(notes), first.record, test, halves, overridden if overridden.any() else None
    )
    untested = anatomy.filled | overridden
    if not isinstance(plan, IonPlan):
        with progress.stage("Following the beams", 0.85, 1.0):
            paths = photon_paths(plan, anatomy, (reference, test), untested, first.dose)
            percents = (("all beams", paths.whole.untested_percent if paths else 100.0),) if untested.any() else ()
            notes.append(PHOTONS_ONLY)
            if lacking := lacking_bone(reference, test, anatomy.borrowed):
                notes.append(f"{lacking}. That counts only as far as it changes this plan's dose.")
        return replace(pair, photon_paths=paths, filled_percents=percents, notes=tuple(notes))
    with progress.stage("Proton range", 0.85, 1.0):
        ranges = compare_media(plan, reference, test, settings, target)
        pair = replace(pair, ranges=ranges, notes=pair.notes + ranges.notes)
        if untested.any():
            beams, seen, _ = with_bolus(scaled_beams(plan, settings), reference, plan.named)
            pair = replace(pair, filled_percents=tuple((b.name, filled_percent(b, seen, untested)) for b in beams))
        return _with_probe(pair, plan, whole, reference, test, anatomy.borrowed) if with_bone_probe else pair


def dose_as_planned(
    plan: Plan, ct: sitk.Image, anatomy: SharedAnatomy, structures: StructureSet, settings: DoseSettings, pair: DosePair
) -> tuple[sitk.Image, sitk.Image, tuple[str, ...]]:
    """Our dose, its body and notes, for the comparison with the planning system, which saw the whole reference CT.

    The verdict's dose serves unless that CT was cut to the test CT, or lost equipment that keeps the CT's values.
    """
    lost_equipment = any(one.material is None for one in assignments_of(structures, settings.overrides))
    was_cut = anatomy.covered_fraction < NOTED_COVERAGE and not (anatomy.filled & anatomy.unseen).any()
    if not (lost_equipment or was_cut):
        return pair.reference, anatomy.reference_body, ()
    medium = medium_of(ct, external_body(structures, ct), settings, "reference CT", structures)
    dose = calculate(plan, medium, settings, dose_grid(ct, settings, plan), like=pair.record).dose
    return dose, image_like(medium.body, ct), (AS_PLANNED,)


def ready_doses(reference: sitk.Image, test: sitk.Image, physical_dose_rbe: float | None) -> DosePair:
    reference, test, notes = comparable_doses(reference, test, physical_dose_rbe)
    return DosePair(reference, test, notes)


def _require_own_densities(medium: Medium) -> None:
    if medium.has_assumed_densities:
        name = next(one.name for one in medium.assignments if one.structure.kind == "EXTERNAL")
        raise InputError(
            f'The outline "{name}" is overridden, so no dose would depend on either CT. To judge the CT, drop that '
            f'override: give --override "{name}=CT".'
        )


def _structure_notes(reference: Medium, overridden: BoolArray) -> list[str]:
    if overridden.any():
        volume_cc = overridden.sum() * voxel_volume_cc(reference.grid)
        return [
            f"The structures' densities apply alike to both CTs. They replace {volume_cc:,.1f} cc of the body, where "
            "an error of the test CT cannot show in the dose."
        ]
    has_densities = any(one.material for one in reference.assignments)
    return ["The couch and bolus of the structures apply alike to both CTs."] if has_densities else []


def _with_probe(
    pair: DosePair, plan: IonPlan, whole: Medium, reference: Medium, test: Medium, borrowed: BoolArray
) -> DosePair:
    """`whole` is the reference with the bone that the test CT borrowed."""
    assert pair.ranges
    if probe := probe_bone(plan.beams[0], reference, test):
        return replace(pair, ranges=replace(pair.ranges, beams=(*pair.ranges.beams, probe)))
    if whole.bone[borrowed].any() and probe_bone(plan.beams[0], whole, test):
        return replace(pair, bone_doubt=BONE_UNSEEN)
    if doubt := missing_bone(reference, test, borrowed):
        return replace(pair, bone_doubt=doubt)
    return replace(pair, notes=(*pair.notes, NO_BONE))
