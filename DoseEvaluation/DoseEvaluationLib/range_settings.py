"""Settings of a range analysis on its own."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseReadyLib.settings import Settings, setting


def _as_for_dose(name: str) -> Any:
    shared = DoseSettings.__dataclass_fields__[name]
    return dataclasses.field(default=shared.default, metadata=shared.metadata)


@dataclass(frozen=True)
class RangeSettings(Settings):
    target: str = setting("", "Water thickness is taken to this structure's far side. Without one, to the R80.")
    machine: str = _as_for_dose("machine")
    calibration: str = _as_for_dose("calibration")
    density_calibration: str = _as_for_dose("density_calibration")
    ct_values: str = _as_for_dose("ct_values")
    overrides: str = _as_for_dose("overrides")
    dose_device: str = _as_for_dose("dose_device")

    @property
    def dose(self) -> DoseSettings:
        return DoseSettings(**{name: value for name, value in vars(self).items() if name != "target"})
