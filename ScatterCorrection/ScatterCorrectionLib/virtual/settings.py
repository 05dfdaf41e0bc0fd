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
    keep_changes: bool = setting(
        True, "Take gas, effusions and lesions that the planning CT lacks from the cone-beam CT.", advanced=True
    )
    virtual_couch: str = setting(
        "day",
        "Whose couch and masks the virtual CT holds: the cone-beam CT's, the planning CT's, or none.",
        choices=("day", "prior", "none"),
        advanced=True,
    )
    check_prior: bool = setting(
        True, "Refuse a planning CT that does not match the day's anatomy once it is registered.", advanced=True
    )
