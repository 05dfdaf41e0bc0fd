"""Settings of the 4D reconstruction."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class RoosterSettings(Settings):
    rooster_iterations: int = setting(
        3, "Rounds of fitting each phase to its frames and regularising.", minimum=1, maximum=200, advanced=True
    )
    motion_iterations: int = setting(
        10,
        "Rounds of fitting the motion to the projections. With 0 a prior's motion is taken as it is, and without a "
        "prior none is followed, as in the published methods.",
        minimum=0,
        maximum=200,
        advanced=True,
    )
    spatial_tv_hu: float = setting(
        10.0, "Weight of total variation in space. More gives less noise and less detail.", minimum=0, advanced=True
    )
    temporal_tv_hu: float = setting(
        60.0,
        "Weight of total variation between phases. More gives fewer streaks, and phases that are more alike.",
        minimum=0,
        advanced=True,
    )
