"""Settings of a network's training."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class BudgetSettings(Settings):
    """`checkpoints` is a path, which a model or a report must not show."""

    minutes: float = setting(20.0, "How long a network trains, in minutes.", minimum=0.001, maximum=43200)
    steps: int | None = setting(
        None,
        "Train for this many steps instead of for a time, which makes the result repeatable.",
        minimum=1,
        maximum=10**9,
        advanced=True,
    )
    checkpoints: str = setting(
        "", "A folder that keeps a network's state every minute, so that the same job can resume.", advanced=True
    )
    network_device: str = setting("auto", "Where networks train.", choices=DEVICES, advanced=True)
