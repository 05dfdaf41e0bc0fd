"""Settings of the virtual CT."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class VirtualCtSettings(Settings):
    virtual_spacing_mm: float = setting(
        2.0, "The size of the virtual CT's voxels in mm.", minimum=0.5, maximum=10, advanced=True
    )
    registration_spacing_mm: float = setting(
        3.0, "The size of the voxels that are registered, in mm.", minimum=1, maximum=10, advanced=True
    )
    check_prior: bool = setting(
        True, "Refuse a planning CT that does not match the day's anatomy once it is registered.", advanced=True
    )
