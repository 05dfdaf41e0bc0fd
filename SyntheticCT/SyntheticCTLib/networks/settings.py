"""Settings of the network methods."""

from dataclasses import dataclass, field

from DoseReadyLib.networks.settings import BudgetSettings
from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """`start_from` is a path, which a model or a report must not show."""

    budget: BudgetSettings = field(default_factory=BudgetSettings)
    members: int = setting(
        1, "unet: networks in the ensemble, which share the training time.", minimum=1, maximum=10, advanced=True
    )
    width: int = setting(
        16, "Channels in a network's first layer. More need a longer training.", minimum=16, maximum=64, advanced=True
    )
    batch: int = setting(6, "Patches in each step of each process.", minimum=2, maximum=256, advanced=True)
    start_from: str = setting(
        "", "A model of the same method whose weights the training starts from (transfer learning).", advanced=True
    )
    adversary: str = setting(
        "cycle",
        "cyclegan: the whole cycle GAN, one generator against one discriminator (gan), or the generator alone (none).",
        choices=("cycle", "gan", "none"),
        advanced=True,
    )
