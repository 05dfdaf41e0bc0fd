"""Is the test CT good enough for dose? One plan's dose on both CTs, compared by image, DVH, gamma and range."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import SimpleITK as sitk

from DoseEvaluationLib import verdict
from DoseEvaluationLib.ct_scale import scaled_alike
from DoseEvaluationLib.dose_comparison import compare_doses
from DoseEvaluationLib.dose_pair import calculated_doses, dose_as_planned, ready_doses
from DoseEvaluationLib.engines.calibration import Calibration
from DoseEvaluationLib.evaluation_bands import bands_on_both
from DoseEvaluationLib.evaluation_inputs import PLANNED, STRUCTURES, TEST_DOSE, Inputs
from DoseEvaluationLib.evaluation_results import Evaluation, Target
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.filled_path import target_percent
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_results import ImageComparison
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.like_for_like import make_alike
from DoseEvaluationLib.noise_floor import noise_floor
from DoseEvaluationLib.placement import Placement, carried_dose, carried_structures
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.reproduction import reproduce
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseEvaluationLib.solids import solid_of
from DoseEvaluationLib.targets import covered_share, find_target, high_dose_target, with_target
from DoseEvaluationLib.trial_plan import trial_plan
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import hu_of, image_like, mask_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.registration.stored import Registration
from DoseReadyLib.structures import StructureSet

NO_RANGE = "Ready doses were given, so proton range is no part of this verdict."
CARRIED = {
    STRUCTURES: "The structures were drawn on the test CT, and were carried with it to the reference.",
    TEST_DOSE: "The test dose was carried with the test CT to the reference.",
}


def evaluate(
    reference: sitk.Image,
    test: sitk.Image,
    settings: EvaluationSettings,
    *,
    plan: Plan | None = None,
    doses: tuple[sitk.Image, sitk.Image] | None = None,
    structures: StructureSet | None = None,
    mask: sitk.Image | None = None,
    registration: Registration | None = None,
    field_of_view: sitk.Image | None = None,
    planned_dose: sitk.Image | None = None,
    prescription_gy: float | None = None,
) -> Evaluation:
    """`doses` are one plan's, on the reference and on the test CT. With neither them nor a plan, a plan is made.

    `mask` is where the image metrics are taken, by default the reference's body. It has no bearing on the verdict.
    `field_of_view` marks where the test CT has data; by default that is found in the CT.
    `planned_dose` is the planning system's for `plan` on the reference CT. It has no bearing on the verdict.
    `prescription_gy` serves ready doses, and takes the place of a given plan's own.
    """
    given = Inputs(reference, test, plan, doses, structures, mask, registration, field_of_view, planned_dose)
    given.require_usable(settings)
    target = find_target(structures, settings.plan.target, plan.target_name if plan else "")
    prescription_gy = given.checked_prescription_gy(settings, prescription_gy)
    moving, plan_is_ours = given.moving_with_test(settings.alike), not (plan or doses)

    with progress.stage("Making the CTs comparable", 0.0, 0.09):
        cts = scaled_alike(reference, test, settings, has_doses=bool(doses))
        # A fill could not change doses that are already calculated.
        alike_settings = replace(settings.alike, fill=settings.alike.fill and not doses)
        alike = make_alike(cts.reference, cts.test, alike_settings, registration, field_of_view)
        anatomy = alike.anatomy
    with progress.stage("Locating the target", 0.09, 0.1):
        if structures and STRUCTURES in moving:
            structures, target = _carried(structures, target, alike.placement, reference)
        target_in_cts = covered_share(target.structure, anatomy.reference, anatomy.unseen) if target else 1.0
    with progress.stage("Comparing the images", 0.1, 0.15):
        whole_target = target if target_in_cts >= verdict.WHOLE else None
        images = _compare_images(anatomy, settings.images, cts.calibration, mask, whole_target)
    planned, calculated = (0.3, 0.4) if settings.robustness_bands else (0.5, 0.82)
    if plan_is_ours:
        with progress.stage("Making a test plan", 0.15, planned), _explaining_the_cut(anatomy):
            plan, target = trial_plan(anatomy, target, settings.plan, structures)
            target_in_cts = 1.0 if target.is_ours else target_in_cts
    with progress.stage("Calculating dose", planned if plan_is_ours else 0.15, calculated):
        if doses:
            test_dose = carried_dose(doses[1], alike.placement, doses[0]) if TEST_DOSE in moving else doses[1]
            pair = ready_doses(doses[0], test_dose, settings.gamma.physical_dose_rbe)
        else:
            assert plan
            beams_are_ours = plan_is_ours and not settings.plan.gantry_angles_deg
            with_probe = {"auto": beams_are_ours, "on": True, "off": False}[settings.tolerances.bone_probe]
            aim = target.structure if target else None
            with _explaining_the_cut(anatomy):
                pair = calculated_doses(plan, anatomy, structures, aim, settings.plan.dose, with_probe)
    structures, target = with_target(structures, target or high_dose_target(pair.reference, anatomy.reference_body))
    name, bands, noise, reproduction = target.structure.name, {}, None, None
    if settings.robustness_bands:
        assert plan and pair.record
        with progress.stage("Robustness", calculated, 0.82):
            bands = bands_on_both(plan, anatomy, structures, name, settings, pair.record, prescription_gy)
    with progress.stage("Comparing the doses", 0.82, 0.92):
        dose = compare_doses(
            pair.reference,
            pair.test,
            structures,
            settings.dvh,
            replace(settings.gamma, physical_dose_rbe=None),
            target=name,
            prescription_gy=prescription_gy,
            isocentre_mm=plan.beams[0].geometry.isocentre_mm if plan else None,
            body=image_like(mask_of(anatomy.reference_body) & ~anatomy.filled, anatomy.reference),
        )
    with progress.stage("Noise floor", 0.92, 0.96):
        if pair.halves and pair.record:
            percent = pair.record.uncertainty_percent or 0.0
            noise = noise_floor(pair.halves, percent, pair.reference, dose, structures, settings, name)
    with progress.stage("Comparing with the planning system", 0.96, 1.0):
        if planned_dose is not None:
            assert plan
            with progress.stage("", 0.0, 0.5):
                ours, body, remarks = dose_as_planned(
                    plan, cts.reference, anatomy, structures, settings.plan.dose, pair
                )
            with progress.stage("", 0.5, 1.0):
                reproduction = reproduce(planned_dose, ours, structures, body)
            reproduction = replace(reproduction, notes=reproduction.notes + remarks)

    inputs = given.records(settings)
    checks = verdict.all_checks(pair, dose, target, target_in_cts, noise, settings.tolerances)
    matched, overridden = (
        target_percent(target.structure, where, anatomy.reference)
        for where in (anatomy.filled & ~anatomy.unseen, pair.overridden)
    )
    checks += tuple(verdict.replaced_target_checks(matched, overridden, settings.tolerances))
    # What the planning system's dose says of itself is no account of ours, even in the same words.
    inherited = {note for role, known in given.provenances.items() if role != PLANNED for note in known.notes}
    notes = [
        *given.notes(),
        *(note for note in pair.notes if note not in inherited),
        *([NO_RANGE] if doses and not any(check.key == "range" for check in checks) else []),
        *_prescription_notes(plan, prescription_gy),
        *alike.record.notes,
        *(note for role, note in CARRIED.items() if role in moving),
        *anatomy.notes,
        *images.notes,
        *dose.notes,
        *(reproduction.notes if reproduction else ()),
    ]
    return Evaluation(
        checks=checks,
        reservations=verdict.target_reservations(target) + verdict.input_reservations(inputs),
        notes=tuple(dict.fromkeys(notes)),
        target=target,
        structures=structures,
        reference=anatomy.reference,
        test=anatomy.test,
        test_medium=pair.test_medium,
        ct_difference=_difference(anatomy),
        covered_fraction=anatomy.covered_fraction,
        like_for_like=alike.record,
        images=images,
        plan=plan,
        plan_is_ours=plan_is_ours,
        reference_dose=pair.reference,
        test_dose=pair.test,
        dose=dose,
        dose_record=pair.record and cts.naming_the_curve(pair.record),
        ranges=pair.ranges,
        photon_paths=pair.photon_paths,
        noise=noise,
        reproduction=reproduction,
        bands=bands,
        inputs=inputs,
        settings=settings,
    )


def _prescription_notes(plan: Plan | None, used_gy: float | None) -> list[str]:
    if not (plan and plan.prescription_gy) or plan.prescription_gy == used_gy:
        return []
    return [f"The prescription is the {used_gy:g} Gy that was stated, not the plan's {plan.prescription_gy:g} Gy."]


def _carried(
    structures: StructureSet, target: Target | None, placement: Placement, reference: sitk.Image
) -> tuple[StructureSet, Target | None]:
    carried = carried_structures(structures, placement, reference)
    return carried, target and replace(target, structure=carried.named(target.structure.name))


def _compare_images(
    anatomy: SharedAnatomy,
    images: ImageSettings,
    calibration: Calibration,
    mask: sitk.Image | None,
    target: Target | None,
) -> ImageComparison:
    if target and not images.profile_point_mm:
        images = replace(images, profile_point_mm=solid_of(target.structure).centre_mm())
    return compare_images(
        anatomy.reference,
        anatomy.test,
        images,
        anatomy.reference_body if mask is None else mask,
        filled=image_like(anatomy.borrowed, anatomy.test) if anatomy.borrowed.any() else None,
        calibration=calibration,
    )


@contextmanager
def _explaining_the_cut(anatomy: SharedAnatomy) -> Iterator[None]:
    """A beam can be refused for an edge that the reference CT has only because the test CT ends there."""
    try:
        yield
    except InputError as error:
        raise InputError(" ".join([str(error), *anatomy.notes])) from error


def _difference(anatomy: SharedAnatomy) -> sitk.Image:
    difference = image_like(hu_of(anatomy.test) - hu_of(anatomy.reference), anatomy.reference)
    return with_provenance(difference, provenance_of(anatomy.reference).derived())
