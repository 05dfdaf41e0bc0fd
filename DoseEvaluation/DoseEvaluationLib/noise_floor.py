"""How much of a difference between two Monte Carlo doses can be noise, from the two seeds that each was made with."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_results import DoseComparison
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.headline_figures import TARGET_DOSES
from DoseReadyLib import progress
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.structures import StructureSet

Halves = tuple[sitk.Image, ...]


@dataclass(frozen=True)
class NoiseFloor:
    """Each floor is the gap between the differences that the two seeds give: about two standard errors."""

    uncertainty_percent: float
    structures_gy: dict[str, dict[str, float]]
    """By structure, then by the key of a DVH figure in Gy."""
    target_percent: float
    """The largest of the floors of D98, Dmean and D2, as any one of them can be small by chance."""
    gamma_percent: float
    """The points that fail the first criterion from noise alone."""

    def summary(self, compared: dict[str, Any]) -> dict[str, Any]:
        """`compared` holds the structures of the doses' own summary."""
        below = {
            name: [key for key, floor_gy in floors_gy.items() if abs(compared[name]["difference"][key]) < floor_gy]
            for name, floors_gy in self.structures_gy.items()
        }
        return vars(self) | {"below_floor": below}


def noise_floor(
    halves: tuple[Halves, Halves],
    uncertainty_percent: float,
    reference: sitk.Image,
    dose: DoseComparison,
    structures: StructureSet,
    settings: EvaluationSettings,
    target: str,
) -> NoiseFloor:
    """`halves` are those of the reference dose and of the test dose, all on one grid."""
    dvh_settings, gamma_settings = settings.dvh, settings.gamma
    doses, prescription_gy = [*halves[0], *halves[1]], dose.reference_dvhs[target].prescription_gy
    with progress.stage("Noise floor", 0.0, 0.7):
        histograms = [
            dose_volume_histograms(half, structures, prescription_gy, dvh_settings.smooth_shapes)
            for half in progress.each(doses)
        ]
    floors_gy = {name: _floors_gy([of[name].summary(dvh_settings) for of in histograms]) for name in histograms[0]}
    in_target_gy = dose.reference_dvhs[target].summary()
    percents = [100 * floors_gy[target][key] / gy for key in TARGET_DOSES if (gy := in_target_gy[key])]
    target_percent = max(percents, default=0.0)
    floors_gy[target] |= {key: target_percent / 100 * gy for key in TARGET_DOSES if (gy := in_target_gy[key])}

    judged = dose.gammas[0]
    noise_gy = _between_seeds(*map(values_of, doses)) / 2
    alone = replace(
        gamma_settings,
        criteria=gamma_settings.criteria[:1],
        normalise_to="maximum",
        normalisation_gy=judged.normalisation_gy,
        physical_dose_rbe=None,
    )
    with progress.stage("Noise floor", 0.7, 1.0):
        noisy = image_like(values_of(reference) + noise_gy, reference)
        (found,) = gamma(reference, noisy, alone, image_like(np.isfinite(values_of(judged.map)), reference))
    return NoiseFloor(uncertainty_percent, floors_gy, target_percent, 100 - found.pass_percent)


def _floors_gy(figures: list[dict[str, float | None]]) -> dict[str, float]:
    by_key = {key: [half[key] for half in figures] for key in figures[0] if key.endswith("_gy")}
    return {key: abs(_between_seeds(*doses_gy)) for key, doses_gy in by_key.items() if None not in doses_gy}


def _between_seeds(reference_a: Any, reference_b: Any, test_a: Any, test_b: Any) -> Any:
    return (test_a - reference_a) - (test_b - reference_b)
