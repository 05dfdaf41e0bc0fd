"""What an evaluation is given: whether it belongs together, and what the report says of it."""

import itertools
from dataclasses import dataclass

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_results import InputRecord
from DoseEvaluationLib.evaluation_settings import EvaluationSettings, LikeForLikeSettings, files_in
from DoseEvaluationLib.goals import require_checkable
from DoseEvaluationLib.input_records import (
    file_record,
    image_record,
    plan_record,
    registration_record,
    structures_record,
)
from DoseEvaluationLib.plan_summary import radiation_of
from DoseEvaluationLib.plans import Plan
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import frames_differ, is_known_frame, require_same_frame, require_same_patient
from DoseReadyLib.provenance import Provenance, named, notes_by_role, provenance_of
from DoseReadyLib.registration.stored import Registration
from DoseReadyLib.structures import StructureSet

REFERENCE, TEST, TEST_DOSE, STRUCTURES, FIELD = "Reference CT", "Test CT", "Test dose", "Structures", "Field of view"
PLANNED = "Planning system's dose"
FILE_ROLES = {"machine": "Machine", "calibration": "Calibration", "density_calibration": "Density calibration"}
ALIGN_FIRST = (
    "Here, give their DICOM registration with --registration, or pass --align rigid. "
    "For a synthetic CT, `doseready align MR CT --out aligned` makes a reference on the MR's grid."
)


@dataclass(frozen=True, eq=False)
class Inputs:
    reference: sitk.Image
    test: sitk.Image
    plan: Plan | None
    doses: tuple[sitk.Image, sitk.Image] | None
    structures: StructureSet | None
    mask: sitk.Image | None
    registration: Registration | None
    field_of_view: sitk.Image | None
    planned_dose: sitk.Image | None

    @property
    def images(self) -> dict[str, sitk.Image]:
        images = {REFERENCE: self.reference, TEST: self.test}
        images |= {"Reference dose": self.doses[0], TEST_DOSE: self.doses[1]} if self.doses else {}
        others = {PLANNED: self.planned_dose, "Mask": self.mask, FIELD: self.field_of_view}
        return images | {role: image for role, image in others.items() if image is not None}

    @property
    def provenances(self) -> dict[str, Provenance]:
        others = [("Plan", self.plan), (STRUCTURES, self.structures)]
        of_images = {role: provenance_of(image) for role, image in self.images.items()}
        return of_images | {role: given.provenance for role, given in others if given}

    def require_usable(self, settings: EvaluationSettings) -> None:
        alike = settings.alike
        if self.plan and self.doses:
            raise InputError("Both a plan and ready doses were given. Give one or the other.")
        self._require_plan_for_options(settings)
        if self.doses and (alike.match_outline or alike.match_gas):
            raise InputError(
                "Matching the outline or gas changes the test CT, which cannot change ready doses. "
                "Give the plan instead of the doses, or leave out --match-outline and --match-gas."
            )
        if self.registration and alike.align != "none":
            raise InputError("Both a registration and --align were given. Give one or the other.")
        self._require_frames(self.moving_with_test(alike))
        if partial := next((role for role, given in self.provenances.items() if given.is_partial_dose), ""):
            raise InputError(
                f"The {named(self.images[partial], _in_sentence(partial))} lacks beams of its plan, so it carries no "
                "verdict. Give the folder that holds every beam's dose."
            )
        if assumed := next((role for role, given in self.provenances.items() if given.has_assumed_densities), ""):
            raise InputError(
                f"The {named(self.images[assumed], _in_sentence(assumed))} was made from contours, not from a CT, so "
                "it carries no verdict. Give the plan, or doses that were calculated on the two CTs."
            )

    def _require_plan_for_options(self, settings: EvaluationSettings) -> None:
        if settings.tolerances.bone_probe == "on":
            if self.doses:
                raise InputError(
                    "The bone probe needs a plan. Give the plan instead of the doses, or leave out --bone-probe."
                )
            if (radiation_of(self.plan) if self.plan else settings.plan.modality) == "photon":
                raise InputError("The bone probe measures range, which photons do not have. Leave out --bone-probe.")
        if self.doses and settings.robustness_bands:
            raise InputError("Robustness needs a plan. Give it instead of the doses, or leave out --robustness-bands.")
        if self.doses and settings.plan.dose.overrides:
            raise InputError("An override cannot change ready doses. Give the plan instead, or leave out --override.")
        if self.planned_dose is None:
            return
        dose = named(self.planned_dose, _in_sentence(PLANNED))
        if not self.plan:
            raise InputError(f"The {dose} can only be set beside our dose of the same plan. Give that with --plan.")
        uids = provenance_of(self.planned_dose).plan_uid, self.plan.provenance.plan_uid
        if all(uids) and uids[0] != uids[1]:
            raise InputError(f"The {dose} belongs to another plan than the {self.plan.named}. Give that plan's dose.")

    def checked_prescription_gy(self, settings: EvaluationSettings, stated_gy: float | None) -> float | None:
        """Also refuses, before any long calculation, goals and gamma settings that could not be applied."""
        is_ours = not (self.plan or self.doses)
        # The setting's default is for plans that we make, and says nothing about another's.
        set_gy = settings.plan.prescription_gy
        is_set = set_gy != EvaluationSettings().plan.prescription_gy
        planned_gy = self.plan.prescription_gy if self.plan else None
        prescription_gy = set_gy if is_ours else stated_gy or planned_gy or (set_gy if is_set else None)
        names = [structure.name for structure in self.structures.structures] if self.structures else None
        require_checkable(settings.dvh, names, prescription_gy)
        settings.gamma.normalised(prescription_gy)
        return prescription_gy

    def moving_with_test(self, settings: LikeForLikeSettings) -> set[str]:
        """The roles that lie in the test CT's coordinates, where those are not the reference's."""
        if not self.registration and settings.align == "none":
            return set()
        known = self.provenances

        def only_with(role: str, ct: str, other_ct: str) -> bool:
            both_known = is_known_frame(known[role]) and is_known_frame(known[ct])
            if frames_differ(known[role], known[other_ct]):
                return not frames_differ(known[role], known[ct])
            return both_known and not frames_differ(known[role], known[ct]) and not is_known_frame(known[other_ct])

        roles = {TEST, FIELD}
        if self.doses and not only_with(TEST_DOSE, REFERENCE, TEST):
            roles.add(TEST_DOSE)
        if self.structures:
            by_frame = settings.structures_on == "auto" and only_with(STRUCTURES, TEST, REFERENCE)
            roles |= {STRUCTURES} if by_frame or settings.structures_on == "test" else set()
        return roles

    def records(self, settings: EvaluationSettings) -> tuple[InputRecord, ...]:
        records = [image_record(role, image) for role, image in self.images.items()]
        records += [plan_record(self.plan)] if self.plan else []
        records += [structures_record(self.structures)] if self.structures else []
        records += [registration_record(self.registration, self.reference)] if self.registration else []
        files = {} if self.doses else files_in(settings.values())
        records += [file_record(role, files[name]) for name, role in FILE_ROLES.items() if name in files]
        return tuple(records)

    def notes(self) -> list[str]:
        return notes_by_role(self.provenances)

    def _require_frames(self, moving: set[str]) -> None:
        known = self.provenances
        require_same_patient(known[REFERENCE], _in_sentence(REFERENCE), known[TEST], _in_sentence(TEST))
        for first, second in itertools.combinations(known, 2):
            if (first in moving) != (second in moving):
                continue
            try:
                require_same_frame(known[first], _in_sentence(first), known[second], _in_sentence(second))
            except InputError as error:
                if (first, second) == (REFERENCE, TEST):
                    raise InputError(f"{error} {ALIGN_FIRST}") from error
                raise


def structures_owner(
    reference: sitk.Image,
    test: sitk.Image,
    settings: LikeForLikeSettings,
    plan: Plan | None,
    doses: tuple[sitk.Image, sitk.Image] | None,
) -> Provenance:
    """The input whose references tell which of a folder's structure sets is meant."""
    if settings.structures_on == "test":
        return provenance_of(test)
    return plan.provenance if plan else provenance_of(doses[0] if doses else reference)


def _in_sentence(role: str) -> str:
    return role[0].lower() + role[1:]
