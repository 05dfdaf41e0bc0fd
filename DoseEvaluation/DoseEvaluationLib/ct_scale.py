"""Whether an evaluation's two CTs are compared in HU or as stopping power."""

from dataclasses import dataclass, replace

import SimpleITK as sitk

from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.engines.calibration import GENERIC, STOPPING_POWER_SCALE, Calibration
from DoseEvaluationLib.engines.calibration_tables import calibration_for
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.stopping_power_images import on_one_scale
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.stopping_power import marked_as_stopping_power


@dataclass(frozen=True, eq=False)
class ScaledCts:
    reference: sitk.Image
    test: sitk.Image
    calibration: Calibration
    """From their values to stopping power."""
    converted_by: Calibration | None
    """What turned a CT in HU into stopping power, where the other CT was such an image."""

    def naming_the_curve(self, record: DoseRecord) -> DoseRecord:
        """The engine saw two stopping-power images, though one of them rests on a curve."""
        if self.converted_by is None:
            return record
        curve = f"a stopping-power image, and for the CT in HU from {self.converted_by.source_of('stopping_power')}"
        return replace(record, curve=curve, is_generic_curve=self.converted_by is GENERIC)


def scaled_alike(reference: sitk.Image, test: sitk.Image, settings: EvaluationSettings, has_doses: bool) -> ScaledCts:
    """A stopping-power image never passes through the HU curve: the other CT is brought to its scale instead."""
    reference, test = (
        marked_as_stopping_power(ct) if settings.holds_stopping_power(role) else ct
        for role, ct in (("reference", reference), ("test", test))
    )
    are_marked = [provenance_of(ct).is_stopping_power for ct in (reference, test)]
    if not any(are_marked):
        return ScaledCts(reference, test, GENERIC if has_doses else calibration_for(settings.plan.dose), None)
    calibration = calibration_for(settings.plan.dose)
    reference, test, _ = on_one_scale(reference, test, calibration)
    return ScaledCts(reference, test, STOPPING_POWER_SCALE, None if all(are_marked) else calibration)
