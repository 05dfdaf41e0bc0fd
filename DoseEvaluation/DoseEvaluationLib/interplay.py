"""The dose of scanned protons when each spot meets the breathing phase of its own moment."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.beam_delivery import with_bolus
from DoseEvaluationLib.delivery_timing import Timeline
from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.monte_carlo.engine import partial_dose_gy
from DoseEvaluationLib.engines.monte_carlo.lattice import lattice_for
from DoseEvaluationLib.engines.monte_carlo.source import total_protons
from DoseEvaluationLib.engines.pencil_dose import pencil_dose_gy
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.phase_settings import InterplaySettings
from DoseEvaluationLib.recalculation import near_body
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import image_like


class Deliveries:
    """The whole course, and then single fractions, each as if every fraction went like it.

    Every beam of every fraction starts at a random point of the cycle, unless the settings state one.
    """

    def __init__(self, plan: IonPlan, phases: int, breathing: InterplaySettings, settings: DoseSettings) -> None:
        self._plan, self._phases, self._settings = plan, phases, settings
        self._beams = in_protons(plan, settings)[0]
        self.timing = self._beams[0].machine.timing
        timelines = [Timeline(beam, self.timing) for beam in self._beams]
        self.seconds = {beam.name: line.duration_s for beam, line in zip(self._beams, timelines, strict=True)}
        if breathing.starting_phase_percent is None:
            starts = np.random.default_rng(settings.dose_seed).random((plan.fractions, len(timelines)))
        else:
            starts = np.full((1, len(timelines)), breathing.starting_phase_percent / 100)
        singles = starts[: breathing.interplay_fractions if len(starts) > 1 else 0]
        self.starting_percents = [(100 * fraction).tolist() for fraction in singles]

        def mean_protons(fractions: Sequence[FloatArray]) -> list[FloatArray]:
            period_s = breathing.breathing_period_s
            return [
                np.asarray(sum(line.protons_by_phase(phases, period_s, start) for start in own)) / len(own)
                for line, own in zip(timelines, np.transpose(fractions), strict=True)
            ]

        self._protons = [mean_protons(list(starts)), *(mean_protons([fraction]) for fraction in singles)]

    def __len__(self) -> int:
        return len(self._protons)

    def doses(self, phase: int, medium: Medium, record: DoseRecord, grid: sitk.Image) -> Iterator[sitk.Image]:
        """Each delivery's spots of one phase, scaled so that the mean over the phases is the dose of all fractions.

        `record` is of the whole plan on this phase. Monte Carlo shares out as many protons, so the noise is the same.
        """
        beams, medium, _ = with_bolus(self._beams, medium, self._plan.named)
        scale = near_body(medium, grid) * np.float32(self._plan.fractions * self._phases)
        lattice = lattice_for(beams, medium, grid) if record.protons else None
        for number, protons in enumerate(progress.each(self._protons)):
            own = [_with(beam, part[phase]) for beam, part in zip(beams, protons, strict=True) if part[phase].any()]
            if not own:
                dose_gy = np.zeros(scale.shape, np.float32)
            elif lattice and record.protons:
                histories = record.protons * total_protons(own) / total_protons(beams)
                stream = number + 1, phase + 1
                dose_gy = partial_dose_gy(own, lattice, medium.device, grid, self._settings, histories, stream)
            else:
                dose_gy = pencil_dose_gy(own, medium, grid, self._settings, checked=False)
            yield image_like(dose_gy * scale, grid)


def _with(beam: IonBeam, protons: FloatArray) -> IonBeam:
    parts = np.split(protons, np.cumsum([len(layer.weights) for layer in beam.layers])[:-1])
    layers = (dataclasses.replace(layer, weights=part) for layer, part in zip(beam.layers, parts, strict=True))
    return dataclasses.replace(beam, layers=tuple(layer for layer in layers if layer.weights.any()))
