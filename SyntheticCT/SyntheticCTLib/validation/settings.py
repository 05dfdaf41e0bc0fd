"""Settings of a cross-validation."""

from dataclasses import dataclass, field

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseReadyLib.settings import Settings, setting
from SyntheticCTLib.methods import NETWORK_METHODS, TRAINED_METHODS, UNTRAINED_METHODS
from SyntheticCTLib.settings import LearningSettings

BASELINE = "water"
NETWORK_FOLDS = 4


@dataclass(frozen=True)
class ValidationSettings(Settings):
    """`work` is a path, which a report must not show."""

    methods: tuple[str, ...] = setting(
        ("unet",),
        "The methods to compare. The water baseline is always added.",
        choices=(*UNTRAINED_METHODS, *TRAINED_METHODS),
        option="method",
    )
    folds: int | None = setting(
        None, "Number of folds. Without it, one patient is left out at a time; networks get four folds.", minimum=2
    )
    radiations: tuple[str, ...] = setting(
        ("proton",),
        "The test plans to compare dose with. A patient's own plan takes the place of the one of its kind.",
        choices=("proton", "photon", "none"),
        option="dose",
    )
    target: str = setting("", "The target in each patient's structures. Without it, a sphere behind bone is chosen.")
    name_patients: bool = setting(False, "Call patients by their folders' names or their IDs, and not by number.")
    work: str = setting(
        "",
        "A folder that keeps aligned pairs and synthetic CTs, so that methods can be added later. "
        "Without it, they wait beside the output until that is written.",
        advanced=True,
    )
    workers: int | None = setting(
        None,
        "Jobs run at once on this computer. Without it, one for every four cores, and at most four.",
        minimum=1,
        maximum=64,
        advanced=True,
    )
    scheduler: str = setting(
        "", "Address of a Dask scheduler whose workers see the cohort and the work folder.", advanced=True
    )
    learning: LearningSettings = field(default_factory=LearningSettings)
    dose: DoseSettings = field(default_factory=DoseSettings)

    @property
    def compared(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((BASELINE, *self.methods)))

    def folds_for(self, method: str, patients: int) -> int:
        return min(self.folds or (NETWORK_FOLDS if method in NETWORK_METHODS else patients), patients)
