"""Range on its own, outside an evaluation: on one CT, or between two."""

from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.proton_machine import machine_for
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.proton_range import compare_media
from DoseEvaluationLib.range_comparison import RangeComparison
from DoseEvaluationLib.range_settings import RangeSettings
from DoseEvaluationLib.targets import find_target
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import StructureSet

_OF_ONE_CT = ("name", "gantry_deg", "rays", "r80_mm", "r90_mm", "water_thickness_mm", "margin_mm", "unstopped_percent")


@dataclass(frozen=True, eq=False)
class RangeAnalysis:
    ranges: RangeComparison
    has_test: bool
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """One CT has no shifts, rather than shifts of zero."""
        values = self.ranges.summary()
        if not self.has_test:
            values["beams"] = [{key: beam[key] for key in _OF_ONE_CT} for beam in values["beams"]]
        return values


def analyse_range(
    plan: Plan, ct: sitk.Image, test: sitk.Image | None, structures: StructureSet | None, settings: RangeSettings
) -> RangeAnalysis:
    """Two CTs each keep their own outline, so that an error of it shows. One CT takes the EXTERNAL structure."""
    if not isinstance(plan, IonPlan):
        raise InputError(f"The {plan.named} is for photons, which have no range. Give a scanned proton plan.")
    dose, machine = settings.dose, machine_for(settings.dose)
    target = find_target(structures, settings.target) if settings.target else None
    if structures:
        require_same_frame(structures.provenance, "structure set", provenance_of(ct), "CT")
    with progress.stage("Preparing the patient", 0.0, 0.4):
        if test is None:
            first, second = medium_of(ct, structures and external_body(structures, ct), dose, "CT", structures), None
        else:
            require_same_frame(provenance_of(ct), "reference CT", provenance_of(test), "test CT")
            first = medium_of(ct, None, dose, "reference CT", structures)
            second = medium_of(test, None, dose, "test CT", structures)
    with progress.stage("", 0.4, 1.0):
        ranges = compare_media(plan, first, second, dose, target.structure if target else None)
    if not ranges.beams:
        raise InputError(f"No beam of the {plan.named} stops in the body in the {first.name}. Check that they match.")
    media = (first, second or first)
    notes = (
        "The machine is generic, not the clinic's own." if machine.is_generic else f'The machine is "{machine.name}".',
        *(f"Stopping power comes from {one.matter.calibration.source_of('stopping_power')}." for one in media),
        f"Water thickness is taken to {f'the far side of {settings.target}' if target else 'the R80 in the first CT'}.",
        *(note for medium in media for note in medium.notes),
        *ranges.notes,
        *(note for medium in media for note in provenance_of(medium.grid).notes),
        *(structures.provenance.notes if structures else ()),
    )
    return RangeAnalysis(ranges, test is not None, tuple(dict.fromkeys(notes)))
