"""Is the test CT good enough for dose? One plan's dose on both CTs, compared by image, DVH, gamma and range."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from DoseEvaluationLib import verdict
from DoseEvaluationLib.dose_comparison import compare_doses
from DoseEvaluationLib.dose_pair import calculated_doses, ready_doses
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.calibration_tables import read_calibration
from DoseEvaluationLib.evaluation_inputs import STRUCTURES, TEST_DOSE, Inputs
from DoseEvaluationLib.evaluation_results import Evaluation, Target
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.filled_path import matched_percent
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_results import ImageComparison
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.like_for_like import make_alike
from DoseEvaluationLib.placement import Placement, carried_dose, carried_structures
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
    plan: IonPlan | None = None,
    doses: tuple[sitk.Image, sitk.Image] | None = None,
    structures: StructureSet | None = None,
    mask: sitk.Image | None = None,
    registration: Registration | None = None,
    field_of_view: sitk.Image | None = None,
    prescription_gy: float | None = None,
) -> Evaluation:
    """`doses` are one plan's, on the reference and on the test CT. With neither them nor a plan, a plan is made.

    `mask` is where the image metrics are taken, by default the reference's body. It has no bearing on the verdict.
    `field_of_view` marks where the test CT has data; by default that is found in the CT.
    `prescription_gy` serves ready doses, and a plan that states none.
    """
    given = Inputs(reference, test, plan, doses, structures, mask, registration, field_of_view)
    given.require_usable(settings)
    target = find_target(structures, settings.plan.target, plan.target_name if plan else "")
    prescription_gy = given.checked_prescription_gy(settings, prescription_gy)
    moving, plan_is_ours = given.moving_with_test(settings.alike), not (plan or doses)

    with progress.stage("Making the CTs comparable", 0.0, 0.09):
        # A fill could not change doses that are already calculated.
        alike_settings = replace(settings.alike, fill=settings.alike.fill and not doses)
        alike = make_alike(reference, test, alike_settings, registration, field_of_view)
        anatomy = alike.anatomy
    with progress.stage("Locating the target", 0.09, 0.1):
        if structures and STRUCTURES in moving:
            structures, target = _carried(structures, target, alike.placement, reference)
        target_in_cts = covered_share(target.structure, anatomy.reference, anatomy.unseen) if target else 1.0
    with progress.stage("Comparing the images", 0.1, 0.15):
        table = "" if doses else settings.plan.dose.calibration
        images = _compare_images(
            anatomy, settings.images, table, mask, target if target_in_cts >= verdict.WHOLE else None
        )
    if plan_is_ours:
        with progress.stage("Making a test plan", 0.15, 0.6), _explaining_the_cut(anatomy):
            plan, target = trial_plan(anatomy, target, settings.plan)
            target_in_cts = 1.0 if target.is_ours else target_in_cts
    with progress.stage("Calculating dose", 0.6 if plan_is_ours else 0.15, 0.85), _explaining_the_cut(anatomy):
        if doses:
            test_dose = carried_dose(doses[1], alike.placement, doses[0]) if TEST_DOSE in moving else doses[1]
            pair = ready_doses(doses[0], test_dose, settings.gamma.physical_dose_rbe)
        else:
            assert plan
            beams_are_ours = plan_is_ours and not settings.plan.gantry_angles_deg
            with_bone_probe = {"auto": beams_are_ours, "on": True, "off": False}[settings.tolerances.bone_probe]
            pair = calculated_doses(plan, anatomy, settings.plan.dose, with_bone_probe)
    structures, target = with_target(structures, target or high_dose_target(pair.reference, anatomy.reference_body))
    with progress.stage("Comparing the doses", 0.85, 1.0):
        dose = compare_doses(
            pair.reference,
            pair.test,
            structures,
            settings.dvh,
            replace(settings.gamma, physical_dose_rbe=None),
            target=target.structure.name,
            prescription_gy=prescription_gy,
            isocentre_mm=plan.beams[0].geometry.isocentre_mm if plan else None,
            body=image_like(mask_of(anatomy.reference_body) & ~anatomy.filled, anatomy.reference),
        )

    checks, inputs = verdict.all_checks(pair, dose, target, target_in_cts, settings.tolerances), given.records()
    checks += verdict.matched_target_checks(matched_percent(target.structure, anatomy), settings.tolerances)
    notes = [
        *given.notes(),
        *(note for note in pair.notes if not any(note in known.notes for known in given.provenances.values())),
        *([] if any(check.key == "range" for check in checks) else [NO_RANGE]),
        *alike.record.notes,
        *(note for role, note in CARRIED.items() if role in moving),
        *anatomy.notes,
        *images.notes,
        *dose.notes,
    ]
    return Evaluation(
        checks=checks,
        reservations=verdict.target_reservations(target) + verdict.input_reservations(inputs),
        notes=tuple(dict.fromkeys(notes)),
        target=target,
        structures=structures,
        reference=anatomy.reference,
        test=anatomy.test,
        ct_difference=_difference(anatomy),
        covered_fraction=anatomy.covered_fraction,
        like_for_like=alike.record,
        images=images,
        plan=plan,
        plan_is_ours=plan_is_ours,
        reference_dose=pair.reference,
        test_dose=pair.test,
        dose=dose,
        ranges=pair.ranges,
        inputs=inputs,
        settings=settings,
    )


def _carried(
    structures: StructureSet, target: Target | None, placement: Placement, reference: sitk.Image
) -> tuple[StructureSet, Target | None]:
    carried = carried_structures(structures, placement, reference)
    return carried, target and replace(target, structure=carried.named(target.structure.name))


def _compare_images(
    anatomy: SharedAnatomy, images: ImageSettings, table: str, mask: sitk.Image | None, target: Target | None
) -> ImageComparison:
    if target and not images.profile_point_mm:
        images = replace(images, profile_point_mm=solid_of(target.structure).centre_mm())
    return compare_images(
        anatomy.reference,
        anatomy.test,
        images,
        anatomy.reference_body if mask is None else mask,
        filled=image_like(anatomy.borrowed, anatomy.test) if anatomy.borrowed.any() else None,
        calibration=read_calibration(Path(table)) if table else GENERIC,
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
