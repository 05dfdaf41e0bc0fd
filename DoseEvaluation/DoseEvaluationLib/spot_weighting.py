"""Quick spot weights for a uniform dose: least squares in the target, and little more than that dose outside it."""

import itertools
from dataclasses import replace

import numpy as np
from scipy import optimize

from DoseEvaluationLib.engines.fan import Fan
from DoseEvaluationLib.engines.pencil_beam import PencilBeam, SpotFluence, skin_depth_mm
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan, Layer
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseEvaluationLib.spot_placement import SpotLayout
from DoseEvaluationLib.treated_volume import TreatedVolume
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import resample_mask, values_of
from DoseReadyLib.rasterize import structure_mask

FIRST_GUESS_ITERATIONS = 4
EVALUATIONS = 50
ROUGH_UNCERTAINTY_PERCENT = 5.0
PLANES_AROUND_TARGET = 4
OUTSIDE_LIMIT = 1.02
"""Of the target's dose: what tissue near the target may get without penalty."""


def uniform_beam(layout: SpotLayout, dose_gy: float, device: str) -> IonBeam:
    """A beam that gives `dose_gy` throughout the treated volume, by the pencil beam."""
    model = _SpotWeighting(layout.beam, layout.fan, layout.water_mm, layout.inside, device)
    return layout.weighted(dose_gy * model.optimised(model.first_guess()))


def scaled_by_monte_carlo(plan: IonPlan, volume: TreatedVolume, settings: PlanSettings) -> IonPlan:
    """In lung, a pencil beam overrates the target's dose by several percent. A rough run finds its mean."""
    grid = dose_grid(volume.medium.grid, settings.dose)
    inside = structure_mask(volume.target, grid) & resample_mask(volume.image, grid)
    rough = replace(settings.dose, uncertainty_percent=ROUGH_UNCERTAINTY_PERCENT)
    dose_gy = values_of(calculate(plan, volume.medium, rough, grid).dose)
    factor = settings.prescription_gy / float(dose_gy[inside].mean() if inside.any() else dose_gy.max())

    def scaled(layer: Layer) -> Layer:
        return replace(layer, weights=(layer.weights * factor).astype(np.float32).astype(float))

    return replace(plan, beams=tuple(replace(beam, layers=tuple(map(scaled, beam.layers))) for beam in plan.beams))


class _SpotWeighting:
    """Weights are protons per spot for 1 Gy. The engine and its transpose stand in for a matrix of spot doses."""

    def __init__(self, beam: IonBeam, fan: Fan, water_mm: FloatArray, inside: BoolArray, device: str) -> None:
        found = np.flatnonzero(inside.any(axis=(1, 2)))
        planes = slice(max(found[0] - PLANES_AROUND_TARGET, 0), min(found[-1] + PLANES_AROUND_TARGET + 1, len(inside)))
        self.spots = SpotFluence(beam, fan, skin_depth_mm(fan, water_mm, beam))
        self._engine, self._inside = PencilBeam(self.spots, fan, water_mm, planes, device), inside[planes]
        self._sensitivity = self._transposed(self._inside.astype(np.float32))

    def first_guess(self) -> FloatArray:
        """Multiplicative updates find the weights' sizes, which differ a hundredfold."""
        weights = self._normalised(self.spots.planned_weights)
        for _ in range(FIRST_GUESS_ITERATIONS):
            shortfall = self._inside / np.maximum(self._dose(weights), 1e-3)
            weights *= self._transposed(shortfall) / np.maximum(self._sensitivity, 1e-30)
        return weights

    def optimised(self, start: FloatArray) -> FloatArray:
        # Variables are scaled so that large and small weights converge alike.
        scale = np.sqrt((start + 0.1 * start.mean()) / (self._sensitivity + 0.1 * self._sensitivity.mean()))
        done = itertools.count()

        def objective(variables: FloatArray) -> tuple[float, FloatArray]:
            progress.report(next(done) / EVALUATIONS)
            dose = self._dose(variables * scale)
            error = np.where(self._inside, dose - 1, np.maximum(dose - OUTSIDE_LIMIT, 0))
            return float(np.square(error).sum(dtype=float)) / 2, self._transposed(error) * scale

        result = optimize.minimize(
            objective,
            start / scale,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, np.inf),
            options={"maxfun": EVALUATIONS, "maxcor": 6},
        )
        return self._normalised(result.x * scale)

    def _normalised(self, weights: FloatArray) -> FloatArray:
        return weights / self._dose(weights)[self._inside].mean()

    def _dose(self, weights: FloatArray) -> FloatArray:
        return self._engine.dose_gy(self.spots.of(weights))

    def _transposed(self, dose: FloatArray) -> FloatArray:
        return self.spots.transposed(self._engine.transposed(dose)).astype(float)
