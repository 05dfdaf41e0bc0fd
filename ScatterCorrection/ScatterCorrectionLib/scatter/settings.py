"""Settings of the three corrections of projections, and of ScatterNet's training."""

from dataclasses import dataclass, field

from DoseReadyLib.networks.settings import DEVICES, BudgetSettings
from DoseReadyLib.settings import Settings, setting
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings


@dataclass(frozen=True)
class KernelSettings(Settings):
    scatter_strength: float | None = setting(
        None,
        "Scatter relative to the kernels' own estimate, which is for no anti-scatter grid. "
        "By default, what brings deep soft tissue to its HU.",
        minimum=0,
        maximum=4,
        advanced=True,
    )
    deep_tissue_hu: float = setting(
        30.0,
        "The median HU of deep soft tissue, which sets the kernels' strength. For a phantom, give its material's.",
        minimum=-150,
        maximum=200,
        advanced=True,
    )


@dataclass(frozen=True)
class PriorSettings(Settings):
    scatter_filter: str = setting(
        "robust",
        "How the difference from the prior is smoothed. robust keeps changes in the patient; "
        "median is the customary filter, which takes wide changes for scatter.",
        choices=("robust", "median"),
        advanced=True,
    )
    scatter_smoothing_mm: float = setting(
        30.0, "The robust filter's standard deviation, in mm on the detector.", minimum=10, maximum=400, advanced=True
    )
    prior_updates: int = setting(
        5,
        "How often the robust filter gives the prior the changes that the corrected scan shows.",
        minimum=0,
        maximum=10,
        advanced=True,
    )
    scatter_median_mm: float = setting(
        20.0, "The median filter's width, in mm on the detector.", minimum=1, maximum=60, advanced=True
    )
    scatter_gaussian_mm: float = setting(
        1.2,
        "The standard deviation of the Gaussian after the median, in mm on the detector.",
        minimum=0,
        maximum=100,
        advanced=True,
    )


@dataclass(frozen=True)
class ModelSettings(Settings):
    allow_unlike_scan: bool = setting(
        False, "Use a ScatterNet on a scanner, voltage or geometry that it was not trained on.", advanced=True
    )
    model_device: str = setting("auto", "Where ScatterNet runs.", choices=DEVICES, advanced=True)


@dataclass(frozen=True)
class ScatterTrainingSettings(Settings):
    network_form: str = setting(
        "small",
        "small finds the scatter on 64 × 64 pixels; full maps 512 × 512 raw pixels to corrected ones, "
        "and needs hours of training.",
        choices=("small", "full"),
    )
    frames_per_scan: int = setting(
        120, "The most frames of one scan to learn from.", minimum=1, maximum=2000, advanced=True
    )
    central_rows_share: float | None = setting(
        None,
        "The share of the detector's rows, round its middle, to learn from. By default the small form takes all that "
        "the CT covers, and the full form a quarter.",
        minimum=0.05,
        maximum=1,
        advanced=True,
    )
    validation_share: float = setting(
        0.2, "The share of the patients kept aside to decide when to stop.", minimum=0.01, maximum=0.5, advanced=True
    )
    mixup_alpha: float = setting(
        0.2, "Mixup draws its shares from Beta(alpha, alpha). 0 is no mixup.", minimum=0, maximum=10, advanced=True
    )
    patience: int = setting(
        11, "Stop after this many validations without a better loss.", minimum=1, maximum=1000, advanced=True
    )
    seed: int = setting(0, "Of the split, the first weights and the batches.", minimum=0, maximum=10**9, advanced=True)
    budget: BudgetSettings = field(default_factory=BudgetSettings)
    prior: PriorSettings = field(default_factory=PriorSettings)
    virtual: VirtualCtSettings = field(default_factory=VirtualCtSettings)
