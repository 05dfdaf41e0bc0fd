"""When each spot is delivered, and so in which phases of breathing."""

import numpy as np

from DoseEvaluationLib.engines.proton_machine import DeliveryTiming
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib.arrays import FloatArray


class Timeline:
    """One beam, whose weights are in protons, in the plan's order. Each layer has all its paintings before the next."""

    def __init__(self, beam: IonBeam, timing: DeliveryTiming) -> None:
        speeds = timing.scan_speed_x_mm_per_s, timing.scan_speed_y_mm_per_s
        spots, protons, pauses_s = [], [], []
        first, previous_mev = 0, None
        for layer in beam.layers:
            visits = np.tile(np.flatnonzero(layer.weights > 0), layer.paintings)
            if len(visits):
                travel_s = (np.abs(np.diff(layer.spots_mm[visits], axis=0)) / speeds).max(axis=1)
                switch_s = timing.spot_switch_s if layer.energy_mev == previous_mev else timing.layer_switch_s
                pauses_s.append(np.append(0.0 if previous_mev is None else switch_s, travel_s + timing.spot_switch_s))
                spots.append(first + visits)
                protons.append(layer.weights[visits] / layer.paintings)
                previous_mev = layer.energy_mev
            first += len(layer.weights)
        self._spot_count, self._spots = first, np.concatenate([np.zeros(0, int), *spots])
        self._protons_per_s = timing.protons_per_s
        lengths_s = np.concatenate([[], *protons]) / timing.protons_per_s
        self._ends_s = np.cumsum(lengths_s + np.concatenate([[], *pauses_s]))
        self._starts_s = self._ends_s - lengths_s

    @property
    def duration_s(self) -> float:
        return float(self._ends_s.max(initial=0))

    def protons_by_phase(self, phases: int, period_s: float, start_share: float) -> FloatArray:
        """[phase, spot]. The beam starts at a share of the cycle, counted from the middle of the first phase."""
        phase_s = period_s / phases

        def spent_s(times_s: FloatArray) -> FloatArray:
            cycles, within_s = np.divmod(times_s + start_share * period_s + phase_s / 2, period_s)
            return cycles * phase_s + np.clip(within_s - phase_s * np.arange(phases)[:, None], 0, phase_s)

        protons = np.maximum(spent_s(self._ends_s) - spent_s(self._starts_s), 0) * self._protons_per_s
        return np.array([np.bincount(self._spots, row, self._spot_count) for row in protons])
