"""What tissues show in CT at 120 kV and in MR at 3 T.

T1 and T2 of fat, brain, muscle, blood, liver and cartilage, and T1 and T2* of cortical bone, are from Rank et al.,
Radiat Oncol 8:51 (2013), table 1; those of spleen and prostate from de Bazelaire et al., Radiology 230:652 (2004); the
proton densities of brain and CSF from BrainWeb. The other values are typical ones of our own choice.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib.images import AIR_HU


@dataclass(frozen=True)
class Relaxation:
    t1_ms: float
    t2_ms: float
    t2_star_ms: float


LIPID = Relaxation(371, 133, 35)


@dataclass(frozen=True)
class Tissue:
    name: str
    hu: float
    proton_density: float
    """Of the protons that MR can see, in water and fat together; pure water is 1."""
    water: Relaxation
    fat_fraction: float = 0.0
    texture_hu: float = 0.0
    """What one standard deviation of texture adds."""
    texture_share: float = 0.0
    """The same for the MR signal, as a share of it."""
    fat: Relaxation = LIPID
    washout: float = 0.0
    """The share of a spin echo's signal that flows out of the slice before it is refocused."""
    fixed_t1: tuple[float, float] | None = None
    """A T1-weighted signal (fat is 1) and its texture, which take the place of the signal equation's."""

    def in_patient(self, seed: int) -> "Tissue":
        """One patient's own values. Those for CT and those for MR vary independently."""
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        hu, density, fat, t1, t2 = random.uniform(-1, 1, 5).tolist()
        return replace(
            self,
            hu=self.hu + hu * (6 + 0.08 * max(self.hu, 0)) * (self.hu > AIR_HU),
            proton_density=self.proton_density * (1 + 0.05 * density),
            fat_fraction=self.fat_fraction + 0.5 * fat * self.fat_fraction * (1 - self.fat_fraction),
            water=Relaxation(
                self.water.t1_ms * (1 + 0.07 * t1),
                self.water.t2_ms * (1 + 0.1 * t2),
                self.water.t2_star_ms * (1 + 0.1 * t2),
            ),
        )


_FREE_WATER = Relaxation(4300, 2000, 300)
_BETWEEN_TRABECULAE = replace(LIPID, t2_star_ms=8)

AIR = Tissue("air", AIR_HU, 0.0, _FREE_WATER)
SKIN = Tissue("skin", 55, 0.7, Relaxation(1100, 35, 12), 0.1)
FAT = Tissue("fat", -100, 1.0, Relaxation(1200, 50, 25), 0.92, 6, -0.03)
MUSCLE = Tissue("muscle", 48, 0.8, Relaxation(1412, 50, 25), 0.03, 5, -0.05)
BLOOD = Tissue("blood", 42, 0.88, Relaxation(1932, 275, 45), washout=0.7)
FLUID = Tissue("fluid", 8, 1.0, _FREE_WATER)
CARTILAGE = Tissue("cartilage", 100, 0.75, Relaxation(1156, 43, 20), 0.0, 12, 0.03)
DISC = Tissue("disc", 80, 0.82, Relaxation(1200, 85, 30), 0.0, 6, 0.05)
MUCOSA = Tissue("mucosa", 36, 0.88, Relaxation(1500, 120, 15), 0.0, 4, 0.04)
GLAND = Tissue("gland", 5, 0.85, Relaxation(1300, 75, 25), 0.3, 10, -0.07)
TUMOUR = Tissue("tumour", 42, 0.9, Relaxation(1700, 125, 40), 0.0, 5, 0.07)

GREY_MATTER = Tissue("grey matter", 39, 0.86, Relaxation(1820, 99, 55), 0.0, 1, 0.015)
WHITE_MATTER = Tissue("white matter", 28, 0.77, Relaxation(1084, 69, 48), 0.0, 1, 0.015)
LENS = Tissue("lens", 85, 0.68, Relaxation(1100, 30, 20))

LUNG_TISSUE = Tissue("lung tissue", 45, 0.85, Relaxation(1400, 45, 0.8), 0.0, 70, 0.07)
"""The tissue between the air spaces, whose field gradients make its T2* so short."""
LIVER = Tissue("liver", 58, 0.75, Relaxation(812, 42, 18), 0.05, 3, 0.03)
SPLEEN = Tissue("spleen", 47, 0.85, Relaxation(1328, 61, 35), 0.0, 3, 0.03)
BOWEL = Tissue("bowel", 28, 0.82, Relaxation(1400, 70, 20), 0.0, 10, 0.12)
PROSTATE = Tissue("prostate", 40, 0.88, Relaxation(1597, 74, 35), 0.0, 4, 0.05)

CORTEX = Tissue("cortical bone", 1400, 0.2, Relaxation(220, 0.5, 0.45), 0.0, 50, -0.04)
TOOTH = Tissue("tooth", 2000, 0.12, Relaxation(200, 0.3, 0.25), 0.0, 90)
RED_MARROW = Tissue("red marrow", 10, 0.85, Relaxation(1200, 45, 7), 0.45, 25, -0.06, _BETWEEN_TRABECULAE)
YELLOW_MARROW = Tissue("yellow marrow", -50, 0.95, Relaxation(1200, 45, 10), 0.85, 25, -0.04, _BETWEEN_TRABECULAE)
