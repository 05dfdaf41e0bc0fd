"""One plan on a patient's reference CT, against which every method's CT is recalculated."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.plans import Plan, read_plan
from DoseEvaluationLib.proton_range import compare_media
from DoseEvaluationLib.recalculation import CalculatedDose, calculate, dose_grid
from DoseEvaluationLib.targets import find_target, high_dose_target
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_structures
from DoseReadyLib.frames import frames_differ
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure, StructureSet
from SyntheticCTLib.validation.references import Reference
from SyntheticCTLib.validation.settings import ValidationSettings


@dataclass(frozen=True, eq=False)
class Trial:
    plan: Plan
    target: Structure
    ct: sitk.Image
    medium: Medium
    reference: CalculatedDose
    settings: DoseSettings

    def figures(self, hu: FloatArray) -> dict[str, float]:
        """The synthetic CT keeps its own outline, so that an error of the skin counts."""
        test = medium_of(self._like_reference(hu), None, self.settings, "synthetic CT")
        reference_dose, record = self.reference.dose, self.reference.record
        dose = calculate(self.plan, test, self.settings, reference_dose, record).dose
        before, after = (
            dose_volume_histograms(one, StructureSet((self.target,)))[self.target.name].summary()
            for one in (reference_dose, dose)
        )
        found = {"gamma_percent": gamma(reference_dose, dose, GammaSettings())[0].pass_percent}
        for figure, key in (("d98_percent", "d98_gy"), ("dmean_percent", "mean_gy")):
            if (reference_gy := before[key]) and (test_gy := after[key]) is not None:
                found[figure] = 100 * (test_gy / reference_gy - 1)
        if isinstance(self.plan, IonPlan) and (
            beams := compare_media(self.plan, self.medium, test, self.settings).beams
        ):
            shifts_mm = np.concatenate([beam.shifts_mm for beam in beams])
            found["r80_mm"] = float(np.median(np.abs(shifts_mm)))
            found["bone_percent"] = 100 * sum(int(beam.crosses_bone.sum()) for beam in beams) / len(shifts_mm)
        return {f"{record.radiation}_{figure}": value for figure, value in found.items()}

    def _like_reference(self, hu: FloatArray) -> sitk.Image:
        values = np.where(no_data(self.ct), np.float32(NO_DATA_HU), hu)
        return with_provenance(images.image_like(values, self.ct), provenance_of(self.ct))


def trial_for(patient: Reference, radiation: str, settings: ValidationSettings) -> Trial:
    """With the patient's own plan if it is of this radiation, and otherwise with one beam."""
    ct, plan = patient.ct(), read_plan(patient.plan) if patient.plan else None
    plan = plan if plan and isinstance(plan, IonPlan) == (radiation == "proton") else None
    target = _given_target(patient, ct, settings.target, plan)
    if plan:
        ct, target = _under_plan(plan, ct, target, patient.mr_to_ct())
    body = ct_body(ct)
    if plan is None:
        target = target or choose_target(ct, body)
        plan = quick_plan(ct, target, PlanSettings(modality=radiation, beams=1, dose=settings.dose), body)
    medium = medium_of(ct, body, settings.dose, "aligned CT")
    dose = calculate(plan, medium, settings.dose, dose_grid(ct, settings.dose, plan))
    return Trial(plan, target or high_dose_target(dose.dose, body).structure, ct, medium, dose, settings.dose)


def _given_target(patient: Reference, ct: sitk.Image, name: str, plan: Plan | None) -> Structure | None:
    """On the MR's grid. Structures are taken as drawn on the MR, unless their frame of reference is another."""
    if not (name or plan):
        return None
    structures = read_structures(patient.structures) if patient.structures else None
    if not (structures and (found := find_target(structures, name, plan.target_name if plan else ""))):
        if name:
            raise InputError(f'Target "{name}" needs "structures" beside the MR and the CT.')
        return None
    if frames_differ(structures.provenance, provenance_of(ct)):
        drawn_on = patient.planning_ct()
        drawn = images.image_like(structure_mask(found.structure, drawn_on), drawn_on)
        mask = images.resample_mask(drawn, ct, patient.mr_to_ct())
    else:
        mask = structure_mask(found.structure, ct)
    if not mask.any():
        raise InputError(f'Target "{found.structure.name}" lies outside the MR.')
    return Structure("Target", mask=images.image_like(mask, ct), kind="PTV")


def _under_plan(
    plan: Plan, ct: sitk.Image, target: Structure | None, mr_to_ct: sitk.Transform
) -> tuple[sitk.Image, Structure | None]:
    """A plan lies in the planning CT. As on the couch, the patient is shifted until its isocentre is in place."""
    points_mm = images.transform_points(images.index_to_patient(ct), np.argwhere(~no_data(ct))[::101, ::-1])
    moved_mm = images.moved_points(mr_to_ct, points_mm)
    nearest = np.linalg.norm(moved_mm - plan.beams[0].geometry.isocentre_mm, axis=1).argmin()
    origin_mm = (ct.GetOrigin() + moved_mm[nearest] - points_mm[nearest]).tolist()
    shifted = with_provenance(ct, Provenance(modality="CT"))
    shifted.SetOrigin(origin_mm)
    if target is None or target.mask is None:
        return shifted, None
    return shifted, replace(target, mask=images.image_like(images.mask_of(target.mask), shifted))
