"""Settings of an evaluation: the verdict's tolerances, and those of every calculation behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.metric_settings import DvhSettings, GammaSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

FILE_SETTINGS = {
    "calibration": ("the user's table", "generic"),
    "density_calibration": ("the user's table", "generic"),
    "machine": ("the user's file", "generic"),
    "goals_file": ("the user's file", ""),
    "objectives_file": ("the user's file", ""),
}
"""The settings that hold a path, and what a report says instead where one is given, and where none is."""
OF_MONTE_CARLO = {"uncertainty_percent", "dose_seed"}
OF_PHOTONS = {"energy_mv", "flattening_free"}
OF_PROTONS = {
    *("proton_engine", "protons_per_mu", "range_tolerance_mm", "range_tolerance_percent", "range_required"),
    *("bone_probe", "robust", "optimise_beams", "itv_override", "range_shifter", "least_spot_protons"),
}


def files_in(values: Mapping[str, Any]) -> dict[str, Path]:
    return {name: Path(values[name]) for name in FILE_SETTINGS if values.get(name)}


@dataclass(frozen=True)
class Tolerances(Settings):
    dose_tolerance_percent: float = setting(
        2.0,
        "The target's D98, Dmean and D2 may each differ by this percentage of their reference value.",
        minimum=0,
        maximum=100,
        option="dose-tolerance",
    )
    gamma_pass_percent: float = setting(
        95.0,
        "The least pass rate for the first gamma criterion. Further criteria are reported but not judged.",
        minimum=0,
        maximum=100,
        option="gamma-pass",
    )
    range_tolerance_mm: float = setting(2.0, "R80 may differ by this distance, in mm.", minimum=0, maximum=100)
    range_tolerance_percent: float = setting(
        1.0, "R80 may differ by this percentage of the range, where that is more.", minimum=0, maximum=100
    )
    bone_probe: str = setting(
        "auto",
        "Also judge proton range behind bone that the beams may miss. auto: only where DoseReady chooses the beams.",
        choices=("auto", "on", "off"),
    )
    filled_path_percent: float = setting(
        10.0,
        "A beam with more than this percentage of its path in filled or overridden tissue cannot pass.",
        minimum=0,
        maximum=100,
        advanced=True,
    )
    range_required: bool = setting(
        True,
        "Ready RBE-weighted doses cannot pass, as range needs the plan. Turn off to judge them by DVH and gamma alone.",
        advanced=True,
    )


@dataclass(frozen=True)
class LikeForLikeSettings(Settings):
    align: str = setting(
        "none",
        "Align the test CT to the reference first. A deformation also hides geometric errors of the test CT.",
        choices=("none", "rigid", "deformable"),
    )
    fill: bool = setting(
        True, "Where the test CT has no data, fill it from the reference CT. Without this, both are cut to one box."
    )
    match_outline: bool = setting(False, "Give the test CT the reference's body outline, which hides a wrong outline.")
    match_gas: bool = setting(False, "Give the test CT the reference's gas pockets.")
    structures_on: str = setting(
        "auto",
        "The CT that the structures were drawn on. auto: the reference, unless they share only the test CT's frame.",
        choices=("auto", "reference", "test"),
        advanced=True,
    )


@dataclass(frozen=True)
class EvaluationSettings(Settings):
    """`plan.target` names the target and `plan.dose` sets the dose engine, whoever made the plan."""

    stopping_power_image: str = setting(
        "auto",
        "Which CT holds stopping power and not HU, where its file does not say so.",
        choices=("auto", "reference", "test", "both"),
        advanced=True,
    )
    robustness_bands: bool = setting(
        False, "Also draw the plan's DVH bands under set-up and range errors on both CTs: up to 30 further doses."
    )
    plan: PlanSettings = field(default_factory=PlanSettings)
    alike: LikeForLikeSettings = field(default_factory=LikeForLikeSettings)
    tolerances: Tolerances = field(default_factory=Tolerances)
    gamma: GammaSettings = field(default_factory=GammaSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    dvh: DvhSettings = field(default_factory=DvhSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plan.dose.ct_values != "auto":
            raise InputError(
                "An evaluation has two CTs, which --ct-values cannot tell apart. Use --stopping-power-image instead."
            )

    def holds_stopping_power(self, role: str) -> bool:
        """Whether the user says so of the "reference" or of the "test" CT."""
        return self.stopping_power_image in (role, "both")
