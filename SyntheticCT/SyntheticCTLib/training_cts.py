"""What a model's CT numbers mean: the tube voltage and calibration of the CTs that it learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import Calibration
from DoseEvaluationLib.engines.calibration_tables import calibration_for
from DoseEvaluationLib.stopping_power_images import as_stopping_power
from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.settings import STOPPING_POWER, TrainingSettings

CT_VOLTAGE, CT_IS_STOPPING_POWER = "ct_voltage_kv", "ct_is_stopping_power"
"""Keys of `TrainingPair.scans`."""
SHOWN_HU = 1000.0


@dataclass(frozen=True)
class TrainingCts:
    is_stopping_power: bool = False
    """The model gives 1000 × (stopping power relative to water − 1) in place of HU."""
    tube_voltages_kv: Sequence[float] = ()
    without_voltage: int = 0
    """How many CTs had no known voltage."""
    scanner: str = ""
    calibration: str = ""
    """Completes "Their stopping power comes from"."""
    curves: Mapping[str, Any] = field(default_factory=dict)
    """The user's table: for each quantity, its HU and its values."""

    @property
    def technique(self) -> dict[str, float]:
        """For a synthetic CT's provenance, which states a voltage only if every training CT had that one."""
        is_one = len(self.tube_voltages_kv) == 1 and not self.without_voltage and not self.is_stopping_power
        return {"tube_voltage_kv": float(self.tube_voltages_kv[0])} if is_one else {}

    def note(self) -> str:
        voltages = " and ".join(f"{kv:g}" for kv in self.tube_voltages_kv)
        taken = f"were taken at {voltages} kV" if voltages else "have no recorded tube voltage"
        taken += f", or at an unknown voltage ({self.without_voltage})" if voltages and self.without_voltage else ""
        parts = [f"The training CTs{f' ({self.scanner})' if self.scanner else ''} {taken}."]
        parts += [f"Their stopping power comes from {self.calibration}."] if self.calibration else []
        if self.is_stopping_power:
            return " ".join(["The model gives 1000 × (stopping power − 1), not HU: use no HU curve.", *parts])
        if len(self.tube_voltages_kv) > 1:
            return " ".join([*parts, "No one HU curve is right for a mixture of voltages."])
        return " ".join([*parts, "Calculate dose with their scanner's HU curve."])


def training_cts_of(scans: Sequence[Mapping[str, float]], settings: TrainingSettings) -> TrainingCts:
    """`scans` are those of the pairs."""
    output, stated_kv = settings.output, settings.tube_voltage_kv
    in_hu = [scan for scan in scans if not scan.get(CT_IS_STOPPING_POWER)]
    if len(in_hu) < len(scans) and output.predicts != STOPPING_POWER:
        raise InputError(
            f"{len(scans) - len(in_hu)} of the training CTs hold stopping power, not HU. Leave them out, or pass "
            "--predicts stopping-power."
        )
    own_kv = [round(scan.get(CT_VOLTAGE, 0)) for scan in in_hu]
    voltages_kv = [kv or round(stated_kv or 0) for kv in own_kv]
    known_kv = sorted(set(voltages_kv) - {0})
    if stated_kv and all(own_kv) and own_kv and round(stated_kv) not in own_kv:
        raise InputError(f"The tube voltage is given as {stated_kv:g} kV, but the CTs state {own_kv[0]} kV.")
    if len(known_kv) > 1 and not settings.mixed_voltages:
        counts = ", ".join(f"{voltages_kv.count(kv)} at {kv} kV" for kv in known_kv)
        raise InputError(
            f"The training CTs differ in tube voltage ({counts}), and so in the HU of bone. Train on one voltage, "
            "or pass --mixed-voltages."
        )
    calibration, source = ct_calibration(settings), ""
    if in_hu and (output.ct_calibration or output.predicts == STOPPING_POWER):
        source = f"{calibration.source_of('stopping_power')} ({calibration(np.array(SHOWN_HU)):.3f} at 1000 HU)"
    if len(in_hu) < len(scans):
        source = " and ".join(filter(None, ["stopping-power images", source]))
    curves = {str(one.quantity): {"hu": list(one.hu), "values": list(one.values)} for one in calibration.curves}
    return TrainingCts(
        output.predicts == STOPPING_POWER,
        [float(kv) for kv in known_kv],
        voltages_kv.count(0),
        " ".join(output.ct_scanner.split())[:100],
        source,
        curves if output.ct_calibration else {},
    )


def ct_calibration(settings: TrainingSettings) -> Calibration:
    return calibration_for(DoseSettings(calibration=settings.output.ct_calibration))


@dataclass(frozen=True)
class StoppingPowerPairs(Sequence[TrainingPair]):
    """The pairs with stopping power in place of HU."""

    pairs: Sequence[TrainingPair]
    calibration: Calibration

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: Any) -> Any:
        if (pair := self.pairs[index]).scans.get(CT_IS_STOPPING_POWER):
            return pair
        converted = as_stopping_power(images.image_like(pair.hu, pair.mr.grid), self.calibration)
        return replace(pair, hu=images.values_of(converted))
