"""Two doses compared. Differences are test minus reference, and a figure that is undefined is None."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.dose_measures import DoseMeasures
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.goals import GoalResult

Figures = Mapping[str, float | None]


@dataclass(frozen=True)
class VoxelDifference:
    """The difference taken place by place, so that errors of opposite sign do not cancel in `mean_absolute_gy`."""

    mean_gy: float | None
    mean_absolute_gy: float | None


@dataclass(frozen=True, eq=False)
class DoseDifference:
    reference: DoseMeasures
    test: DoseMeasures
    difference: sitk.Image
    """On the reference dose's grid; zero where the test dose does not reach."""
    in_structures: dict[str, VoxelDifference]
    above_cutoff: VoxelDifference
    cutoff_gy: float
    percent_of_gy: float
    percent_of: str
    """What the percentages are of: the prescription or, where there is none, what stands in for it."""
    notes: tuple[str, ...]

    @property
    def reference_dvhs(self) -> dict[str, Dvh]:
        return self.reference.histograms

    @property
    def test_dvhs(self) -> dict[str, Dvh]:
        return self.test.histograms

    @property
    def goals(self) -> list[tuple[GoalResult, GoalResult]]:
        return list(zip(self.reference.goals, self.test.goals, strict=True))

    def summary(self) -> dict[str, Any]:
        reference, test = self.reference.summary(), self.test.summary()
        structures = {
            name: self._beside(figures, test["structures"][name]) | {"voxels": self._voxels(self.in_structures[name])}
            for name, figures in reference["structures"].items()
        }
        pairs = {key: list(zip(reference[key], test[key], strict=True)) for key in ("goals", "points", "profiles")}
        dose = {
            "percent_of": self.percent_of,
            "percent_of_gy": self.percent_of_gy,
            "cutoff_gy": self.cutoff_gy,
            "voxels": self._voxels(self.above_cutoff),
            "targets": {name: self._beside(of, test["targets"][name]) for name, of in reference["targets"].items()},
            "goals": [{"reference": first, "test": second} for first, second in pairs["goals"]],
            "points": [self._point(first, second) for first, second in pairs["points"]],
            "profiles": [
                {key: value for key, value in first.items() if key != "dose_gy"}
                | {"reference_gy": first["dose_gy"], "test_gy": second["dose_gy"]}
                for first, second in pairs["profiles"]
            ],
        }
        return {"structures": structures, "dose": dose}

    def _percent(self, dose_gy: float | None) -> float | None:
        return None if dose_gy is None else 100 * dose_gy / self.percent_of_gy

    def _beside(self, reference: Figures, test: Figures) -> dict[str, Any]:
        difference = {key: _minus(test[key], value) for key, value in reference.items()}
        percent = {key: self._percent(value) for key, value in difference.items() if key.endswith("_gy")}
        return {"reference": reference, "test": test, "difference": difference, "difference_percent": percent}

    def _voxels(self, voxels: VoxelDifference) -> Figures:
        return {
            "mean_gy": voxels.mean_gy,
            "mean_absolute_gy": voxels.mean_absolute_gy,
            "mean_percent": self._percent(voxels.mean_gy),
            "mean_absolute_percent": self._percent(voxels.mean_absolute_gy),
        }

    def _point(self, reference: Mapping[str, Any], test: Mapping[str, Any]) -> dict[str, Any]:
        difference_gy = _minus(test["dose_gy"], reference["dose_gy"])
        return {
            "point_mm": reference["point_mm"],
            "reference_gy": reference["dose_gy"],
            "test_gy": test["dose_gy"],
            "difference_gy": difference_gy,
            "difference_percent": self._percent(difference_gy),
        }


@dataclass(frozen=True, eq=False)
class DoseComparison(DoseDifference):
    """With gamma. The first point is the centre, and the first three profiles run through it along x, y and z."""

    gammas: tuple[GammaResult, ...]
    centre: str
    """"isocentre", or "target's centre" where no isocentre is known or it lies outside the doses."""

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        summary["dose"]["centre"] = self.centre
        return summary | {"gamma": [result.summary() for result in self.gammas]}


def _minus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
