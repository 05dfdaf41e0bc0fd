"""Recalculation on its own, outside an evaluation: the body, overrides and couch come from a structure set."""

from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.contour_medium import medium_from_structures
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.recalculation import calculate, dose_grid, with_entry_checked
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet


@dataclass(frozen=True, eq=False)
class RecalculatedPlan:
    plan: Plan
    dose: sitk.Image
    record: DoseRecord
    densities: dict[str, dict[str, Any]]
    """By the name of each structure that replaces the CT's values."""

    @property
    def notes(self) -> tuple[str, ...]:
        return provenance_of(self.dose).notes

    @property
    def max_gy(self) -> float:
        return float(sitk.GetArrayViewFromImage(self.dose).max())

    @property
    def headline(self) -> str:
        unit, fractions = "Gy (RBE)" if self.record.radiation == "proton" else "Gy", self.plan.fractions
        return f"at most {self.max_gy:.2f} {unit} over {fractions} fraction{'s' * (fractions != 1)}"

    def summary(self) -> dict[str, Any]:
        counts = {"max_gy": self.max_gy, "fractions": self.plan.fractions, "beams": len(self.plan.beams)}
        return counts | self.record.summary() | {"densities": self.densities}


def dose_of(
    plan: Plan, ct: sitk.Image | None, structures: StructureSet | None, settings: DoseSettings
) -> RecalculatedPlan:
    """Without a CT, densities come from the structures."""
    with progress.stage("Preparing the patient", 0.0, 0.2):
        medium, notes = _medium(plan, ct, structures, settings)
    with progress.stage("", 0.2, 1.0):
        result = calculate(plan, medium, settings, dose_grid(medium.grid, settings, plan))
    densities = {
        one.name: one.material.values | {"origin": one.origin, "taken_as": one.taken_as}
        for one in medium.assignments
        if one.material
    }
    dose = with_entry_checked(result.dose, plan, medium)
    of_ct = () if ct is None else provenance_of(ct).notes
    dose = with_provenance(dose, notes=tuple(dict.fromkeys((*of_ct, *provenance_of(dose).notes, *notes))))
    return RecalculatedPlan(plan, dose, result.record, densities)


def _medium(
    plan: Plan, ct: sitk.Image | None, structures: StructureSet | None, settings: DoseSettings
) -> tuple[Medium, tuple[str, ...]]:
    if structures is None:
        if ct is None:
            raise InputError(f"The {plan.named} needs a CT, or its structures to take densities from. Give either.")
        return medium_of(ct, None, settings), ()
    require_same_frame(plan.provenance, "plan", structures.provenance, "structure set")
    notes = structures.provenance.notes
    if ct is None:
        return medium_from_structures(structures, settings), notes
    body = external_body(structures, ct)
    outline = "the EXTERNAL structure" if body is not None else "found in the CT, as no structure is EXTERNAL"
    return medium_of(ct, body, settings, structures=structures), (f"The body outline is {outline}.", *notes)
