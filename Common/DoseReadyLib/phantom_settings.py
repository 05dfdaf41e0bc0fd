"""Settings of generated patients."""

from dataclasses import dataclass

from DoseReadyLib.contrasts import CONTRASTS, T1
from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

SITES = ("pelvis", "head", "thorax")


@dataclass(frozen=True)
class PhantomSettings(Settings):
    site: str = setting("pelvis", "The part of the body.", choices=SITES)
    contrasts: tuple[str, ...] = setting((T1,), "The MR contrasts.", choices=CONTRASTS)
    seed: int = setting(1, "The first patient's seed. Each further patient takes the next.", minimum=0)
    spacing_mm: tuple[float, ...] = setting(
        (2.0, 2.0, 2.5), "The size of the voxels in mm: one number, or x,y,z.", minimum=0.5, maximum=20
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.contrasts or len(set(self.contrasts)) < len(self.contrasts):
            raise InputError(f"Setting contrasts takes one or more of these, each once: {', '.join(CONTRASTS)}.")
        if len(self.spacing_mm) not in (1, 3):
            raise InputError(f"Setting spacing_mm has {len(self.spacing_mm)} numbers. Give one, or three for x, y, z.")


@dataclass(frozen=True)
class GeneratedCohortSettings(Settings):
    patients: int = setting(4, "How many patients to generate.", minimum=1, maximum=999)
    phantom: PhantomSettings = PhantomSettings()
    aligned: bool = setting(False, "Write the true CT in the MR's pose as ct, in place of the planning CT.")
