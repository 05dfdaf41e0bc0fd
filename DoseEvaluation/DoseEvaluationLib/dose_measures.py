"""Everything that is asked of one dose: DVH figures, the targets' indices, goals, points and profiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_points import Profile, dose_profile, point_doses_gy
from DoseEvaluationLib.dvh import dose_volume_histograms, dvh_notes
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.goals import GoalResult, check_goals, goals_of, require_checkable
from DoseEvaluationLib.metric_settings import DvhSettings
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named, provenance_of
from DoseReadyLib.structures import Structure, StructureSet

TARGET_KINDS = ("PTV", "ITV", "CTV", "GTV")


@dataclass(frozen=True, eq=False)
class DoseMeasures:
    histograms: dict[str, Dvh]
    targets: tuple[str, ...]
    goals: tuple[GoalResult, ...]
    points: tuple[tuple[list[float], float | None], ...]
    """Each point in mm, and its dose in Gy."""
    profiles: tuple[Profile, ...]
    notes: tuple[str, ...]
    settings: DvhSettings

    def summary(self) -> dict[str, Any]:
        return {
            "structures": {name: dvh.summary(self.settings) for name, dvh in self.histograms.items()},
            "targets": {name: self.histograms[name].indices() for name in self.targets},
            "goals": [result.summary() for result in self.goals],
            "points": [{"point_mm": point_mm, "dose_gy": dose_gy} for point_mm, dose_gy in self.points],
            "profiles": [profile.summary() for profile in self.profiles],
        }


def measure_dose(
    dose: sitk.Image,
    structures: StructureSet,
    settings: DvhSettings,
    prescription_gy: float | None = None,
    target: str = "",
) -> DoseMeasures:
    """Without a `target`, every structure that is typed or named as one gets the indices."""
    everything = structures.structures
    require_checkable(settings, [structure.name for structure in everything], prescription_gy)
    if provenance_of(dose).is_partial_dose and goals_of(settings):
        raise InputError(
            f"The {named(dose, 'dose')} lacks beams of its plan, so it cannot meet or miss the plan's goals. "
            "Name the folder that holds all the beams' doses, or leave out the goals."
        )
    chosen = [structures.named(target)] if target else list(filter(_is_target, everything))
    targets = tuple(structure.name for structure in (everything if len(everything) == 1 else chosen))
    histograms = dose_volume_histograms(
        dose, structures, prescription_gy, settings.smooth_shapes, settings.isodose_percent
    )
    goals = check_goals(goals_of(settings), histograms, targets[0] if len(targets) == 1 else "")
    points_mm = np.reshape(settings.dose_at_point, (-1, 3))
    return DoseMeasures(
        histograms,
        targets,
        goals,
        tuple(zip(points_mm.tolist(), point_doses_gy(dose, points_mm), strict=True)),
        tuple(dose_profile(dose, *ends) for ends in np.reshape(settings.profile_mm, (-1, 2, 3))),
        dvh_notes(histograms),
        settings,
    )


def _is_target(structure: Structure) -> bool:
    return structure.kind in TARGET_KINDS or structure.name.upper().startswith(TARGET_KINDS)
