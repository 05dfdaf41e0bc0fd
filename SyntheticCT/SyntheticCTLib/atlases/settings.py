"""Settings of the methods that keep atlases."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class AtlasSettings(Settings):
    atlases_kept: int = setting(
        16, "The most patients whose images an atlas model holds.", minimum=1, maximum=100, advanced=True
    )
    atlases_fused: int = setting(
        10,
        "How many atlases, as they are or mirrored, make each CT. 1 takes the best single atlas.",
        minimum=1,
        maximum=40,
        advanced=True,
    )
    patch_alignment: str = setting(
        "deformable",
        "How the patch method aligns its atlases before it searches them.",
        choices=("deformable", "affine"),
        advanced=True,
    )
