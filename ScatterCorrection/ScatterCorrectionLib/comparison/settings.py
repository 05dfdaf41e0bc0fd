"""Settings of a comparison. The defaults are those of the study by Schmitz et al. (2023)."""

from dataclasses import dataclass, field

from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.plan_settings import MOST_BEAMS, PlanSettings
from DoseReadyLib.settings import Settings, setting
from ScatterCorrectionLib.settings import COUCH_SHIFT, CorrectorSettings, DaySettings, VolumeSettings


@dataclass(frozen=True)
class StudyPlanSettings(PlanSettings):
    fractions: int = setting(8, "Number of fractions.", minimum=1, maximum=100)
    beams: int | None = setting(
        2, "How many gantry angles to choose, if none are given.", minimum=1, maximum=MOST_BEAMS
    )
    robust: bool = setting(True, "Optimise a proton plan for the worst of the set-up and range errors.")
    itv_override: bool = setting(
        True, "Also cover the target when it is filled with muscle, as a moving lung tumour may fill it. Protons only."
    )


@dataclass(frozen=True)
class AgreementSettings(Settings):
    criteria: tuple[str, ...] = setting(("3/3", "2/2"), "Gamma criteria, each as percent of the prescription/mm.")
    cutoff_percent: float = setting(
        10.0,
        "Points below this percentage of the prescription are left out of gamma.",
        minimum=0,
        maximum=100,
        option="cutoff",
    )
    gamma_pass_percent: float = setting(
        95.0, "The least pass rate for the first criterion, in any phase.", minimum=0, maximum=100, option="gamma-pass"
    )
    dose_tolerance_percent: float = setting(
        2.0,
        "The target's D98 may differ by this percentage of the prescription, in any phase.",
        minimum=0,
        maximum=100,
        option="dose-tolerance",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gamma(1.0)

    def gamma(self, prescription_gy: float) -> GammaSettings:
        return GammaSettings(self.criteria, self.cutoff_percent, normalisation_gy=prescription_gy)


@dataclass(frozen=True)
class ComparisonSettings(Settings):
    dose: bool = setting(True, "Compare a plan's dose too, and not only the images.")
    couch_shift: bool = setting(True, COUCH_SHIFT)
    volume: VolumeSettings = field(default_factory=VolumeSettings)
    day: DaySettings = field(default_factory=DaySettings)
    correctors: CorrectorSettings = field(default_factory=CorrectorSettings)
    agreement: AgreementSettings = field(default_factory=AgreementSettings)
    plan: StudyPlanSettings = field(default_factory=StudyPlanSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.volume.require_phases(self.day.phases)
