"""A plan's robustness on both CTs of an evaluation."""

from dataclasses import replace

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.plan_settings import RobustnessSettings
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.robustness import DvhBands, dvh_bands
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseReadyLib import progress
from DoseReadyLib.structures import StructureSet


def bands_on_both(
    plan: Plan,
    anatomy: SharedAnatomy,
    structures: StructureSet,
    target: str,
    settings: EvaluationSettings,
    record: DoseRecord,
    prescription_gy: float | None,
) -> dict[str, DvhBands]:
    """By the engine of `record`, which gave the two doses."""
    dose = settings.plan.dose
    wanted = RobustnessSettings(
        target=target,
        errors=settings.plan.errors,
        prescription_gy=prescription_gy,
        dose=replace(dose, proton_engine=record.engine) if record.radiation == "proton" else dose,
    )
    sides = {"reference": (anatomy.reference, anatomy.reference_body), "test": (anatomy.test, anatomy.test_body)}
    return {
        side: dvh_bands(plan, ct, structures, wanted, body, evaluated=settings.dvh)
        for side, (ct, body) in progress.each(sides.items())
    }
