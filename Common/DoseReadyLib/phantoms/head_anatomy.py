"""A head as solids, in millimetres (LPS) from the sella turcica."""

from dataclasses import dataclass

import numpy as np

from DoseReadyLib.phantoms.shapes import Shape, both_sides, ellipsoid, plate, tube
from DoseReadyLib.phantoms.waves import Waves

CEREBRUM = ellipsoid((0, 16, 36), (64, 85, 61))
POSTERIOR_FOSSA = ellipsoid((0, 54, -12), (49, 40, 29))
LOBES = [ellipsoid((0, -30, 38), (50, 38, 34)), *both_sides([ellipsoid((38, 0, 0), (22, 36, 22))])]
BRAINSTEM = tube((0, 24, 8, 11), (0, 26, -14, 13), (0, 36, -40, 7))
CORD = tube((0, 36, -40, 6), (0, 38, -70, 4.5), (0, 35, -120, 4.5), (0, 42, -200, 4.5))
DEEP_NUCLEI = both_sides([ellipsoid((11, 22, 24), (9, 15, 9)), ellipsoid((25, -2, 24), (6, 17, 11))])

LEFT_EYE = ellipsoid((32, -59, -9), (12, 12, 12))
LENSES = both_sides([ellipsoid((32, -67, -9), (4.5, 2.2, 4.5))])
ORBITS = both_sides(tube((32, -55, -9, 18), (15, -16, -5, 4)))
OPTIC_NERVES = both_sides(tube((30, -48, -9, 2.2), (14, -14, -4, 2.2), (0, -2, 5, 2.2)))
EYE_MUSCLES = both_sides(
    [tube((32 + x, -55, -9 + z, 1.8), (17, -22, -6, 2.2))[0] for x, z in [(13, 0), (-13, 0), (0, 13), (0, -13)]]
)

NASAL_LINING = ellipsoid((0, -48, -29), (15, 38, 20))
SEPTUM = plate((-49, 0, -66, 0.7, 0, -22, 0.7), (-10, 0, -66, 0.7, 0, -34, 0.7))
TURBINATES = both_sides(tube((11, -66, -40, 3.5), (10, -26, -39, 4.5)) + tube((10, -58, -26, 3), (9, -30, -26, 3.5)))
ETHMOID = both_sides([ellipsoid((8, -48, -9), (7, 19, 10))])
PAROTIDS = both_sides([ellipsoid((53, 12, -54), (11, 13, 22)), ellipsoid((29, -16, -100), (9, 13, 10))])
MUSCLES = [
    ellipsoid((0, -34, -78), (21, 32, 23)),
    *tube((0, -22, -53, 5), (0, -12, -66, 4)),
    plate((-200, -12, 2, 17, 12, 2, 17), (-32, -14, 2, 15, 14, 2, 15)),
    *both_sides(
        [
            ellipsoid((60, -16, 10), (14, 38, 44)),
            ellipsoid((51, -22, -56), (9, 20, 29)),
            *tube((22, -16, -38, 7), (38, -2, -74, 7)),
            *tube((24, -18, -30, 7), (44, -2, -28, 6)),
            *tube((53, 32, -44, 8), (42, 14, -110, 10), (24, -8, -200, 9)),
            plate((-200, 14, 62, 14, 30, 36, 15), (-90, 14, 62, 13, 27, 40, 13), (-30, 16, 74, 15, 36, 52, 14)),
        ]
    ),
]
NECK_VESSELS = both_sides(tube((28, 14, -36, 4), (27, 10, -100, 5), (24, 4, -200, 5)))
DISCS = [ellipsoid((0, 19, z), (12, 10, 2.4)) for z in range(-82, -170, -17)]


@dataclass(frozen=True)
class Head:
    fat_mm: float
    face: list[Shape]
    features: list[Shape]
    skull_base: list[Shape]
    other_bones: list[Shape]
    teeth: list[Shape]
    skull_mm: float
    table_mm: float
    trabecular_share: float
    sinuses: list[tuple[list[Shape], float]]
    """Each with the thickness of its mucosa in mm."""
    mastoids: list[Shape]
    mastoid_air_share: float
    nasal_air: list[Shape]
    airway: list[Shape]
    ventricles: list[Shape]
    csf_mm: float
    tumour: Shape
    thickness_waves: Waves
    density_waves: Waves
    cell_waves: Waves
    gyri: Waves
    lumps: Waves


def draw_head(random: np.random.Generator) -> Head:
    fat_mm, nose_mm, atrophy, throat = (random.uniform(*ends) for ends in [(2, 8), (-4, 5), (0, 1), (0.75, 1.25)])
    side = random.choice([-1, 1])
    ear = [ellipsoid((75, 22, -16), (5, 14, 27)), *tube((60, 16, -22, 12), (68, 16, -22, 10))]
    return Head(
        fat_mm=fat_mm,
        face=[
            ellipsoid((0, -22, -48), (59 + fat_mm, 54 + fat_mm, 62 + fat_mm)),
            *tube((0, 36, -30, 52 + fat_mm), (0, 28, -110, 48 + fat_mm), (0, 30, -220, 52 + fat_mm)),
        ],
        features=[
            *tube((0, -76, 0, 6), (0, -93 - nose_mm, -33, 9)),
            ellipsoid((0, -83, -38), (17, 12, 9)),
            ellipsoid((0, -64, -68), (30, 21, 20)),
            *both_sides([*ear, ellipsoid((32, -58, -9), (19, 16, 17))]),
        ],
        skull_base=_skull_base(),
        other_bones=both_sides(_left_face_bones() + _left_jaws()) + _cervical_spine(),
        teeth=_teeth(random),
        skull_mm=random.uniform(5.2, 8.2),
        table_mm=random.uniform(1.4, 2.1),
        trabecular_share=random.uniform(0.25, 0.5),
        sinuses=_sinuses(random),
        mastoids=both_sides([ellipsoid((51, 29, -28), (10, 13, 16)), ellipsoid((40, 20, -21), (10, 6, 6))]),
        mastoid_air_share=random.uniform(0.35, 0.85),
        nasal_air=[ellipsoid((x, -49, -30), (random.uniform(4.5, 6.5), 37, 17)) for x in (-8, 8)],
        airway=[
            plate(
                (-200, -1, -6, 8, 1, -6, 8),
                (-128, -1, -8, 6, 1, -8, 6),
                (-104, -8, -2, 7 * throat, 8, -2, 7 * throat),
                (-66, -6, -1, 4.5 * throat, 6, -1, 4.5 * throat),
                (-44, -7, -6, 9, 7, -6, 9),
                (-36, -5, -10, 6, 5, -10, 6),
            ),
            *both_sides(tube((7, -24, -34, 5), (5, -10, -42, 6)) + tube((7, -74, -35, 4), (8, -88, -46, 4))),
            *both_sides(tube((42, 15, -24, 3), (62, 14, -24, 3.5), (84, 16, -22, 6))),
        ],
        ventricles=_ventricles(0.75 + 0.75 * atrophy),
        csf_mm=1.2 + 1.8 * atrophy,
        tumour=ellipsoid(
            (side * random.uniform(18, 30), random.uniform(-10, 4), random.uniform(2, 10)),
            tuple(random.uniform(12, 17) * random.uniform(0.85, 1.15, 3)),
        ),
        thickness_waves=Waves(random, 80, 6),
        density_waves=Waves(random, 45, 6),
        cell_waves=Waves(random, 13, 8),
        gyri=Waves(random, 27, 16),
        lumps=Waves(random, 22, 6),
    )


def _skull_base() -> list[Shape]:
    """The bone that rises into the cranial cavity."""
    sphenoid, forehead = ellipsoid((0, -14, -19), (18, 23, 16)), ellipsoid((0, -66, 19), (30, 11, 21))
    clivus = plate((-44, -10, 20, 4, 10, 20, 4), (-22, -8, 7, 7, 8, 7, 7), (0, -6, 8, 2.5, 6, 8, 2.5))
    petrous = tube((18, 8, -24, 6), (36, 18, -22, 11), (52, 28, -24, 14), (54, 29, -42, 7))
    return [sphenoid, forehead, clivus, ellipsoid((0, -46, -6), (16, 25, 13)), *both_sides(petrous)]


def _left_face_bones() -> list[Shape]:
    cheek = tube((18, -66, -28, 3), (34, -62, -30, 4), (48, -52, -26, 7), (60, -28, -22, 3), (61, 2, -17, 3.5))
    brow = tube((48, -52, -26, 6), (51, -52, -2, 4), (44, -60, 11, 5), (26, -68, 14, 5), (0, -72, 9, 6))
    nose = tube((3, -73, 4, 3), (3, -82, -14, 2)) + tube((11, -69, 4, 3), (15, -70, -26, 2.5), (16, -64, -50, 4))
    pterygoid = tube((17, -14, -28, 4), (20, -18, -52, 2.5))
    return [*cheek, *brow, *nose, *pterygoid, ellipsoid((25, -44, -38), (17, 21, 17))]


def _dental_arch(along: float) -> tuple[float, float]:
    """(x, y), from 0 at the incisors to 1 at the last molar."""
    return 27 * float(np.sin(along * np.pi / 2)), -71 + 45 * along**1.7


def _left_jaws() -> list[Shape]:
    arch = [(along, *_dental_arch(along)) for along in np.linspace(0, 1, 6).tolist()]
    upper = tube(*[(x, y + 1, -55, 6) for _, x, y in arch])
    lower = tube(*[(x + 7 * a * a, y + 3, -85 + 3 * a, 6) for a, x, y in arch])
    border = tube(*[(x + 15 * a * a, y + 2 + 12 * a, -98 + 12 * a, 6.5 - a) for a, x, y in arch])
    ramus = plate((-88, 38, -26, 4, 44, -2, 3), (-66, 41, -26, 3.5, 46, 0, 3.5), (-42, 46, -24, 2, 49, 1, 3.5))
    condyle = tube((49, 0, -44, 4), (50, 1, -31, 6))
    return [*upper, *lower, *border, ramus, *condyle, ellipsoid((0, -45, -51), (23, 25, 3))]


def _teeth(random: np.random.Generator) -> list[Shape]:
    teeth = []
    for along in np.linspace(0.08, 0.97, 7).tolist():
        (x, y), radius = _dental_arch(along), 2.9 + 2 * along
        for side, crown_z, root_z in [(s, *z) for s in (-1, 1) for z in [(-65, -53), (-74, -88)]]:
            if random.random() > 0.12:
                teeth += tube((side * x, y, crown_z, radius), (side * x, y + 2, root_z, 1.6))
    return teeth


def _cervical_spine() -> list[Shape]:
    bones = [plate((-200, -3, 20, 8, 3, 20, 8), (-74, -3, 19, 8, 3, 19, 8), (-50, -1, 21, 5, 1, 21, 5))]
    for z in range(-56, -170, -17):
        arch = tube((6, 20, z, 4), (19, 29, z, 6), (12, 45, z - 2, 3.5), (0, 51, z - 3, 3.5), (0, 62, z - 8, 3))
        bones += both_sides(arch)
    return bones


def _sinuses(random: np.random.Generator) -> list[tuple[list[Shape], float]]:
    """No two sides are alike, and one in five has a swollen lining."""
    sinuses = []
    for side in (-1, 1):
        for (x, y, z), radii_mm, least in [
            ((27, -45, -36), (14, 19, 17), 0.8),
            ((11, -68, 20), (12, 6.5, 14), 0.6),
            ((7, -15, -19), (8, 15, 11), 0.75),
        ]:
            cavity = ellipsoid((side * x, y, z), tuple(np.array(radii_mm) * random.uniform(least, 1.1)))
            sinuses.append((cavity, random.random() < 0.2))
    swollen_mm = random.uniform(2.5, 5)
    return [([s for s, swollen in sinuses if swollen == kind], mm) for kind, mm in [(False, 0.5), (True, swollen_mm)]]


def _ventricles(size: float) -> list[Shape]:
    knots = [(12, -22, 30, 3.5), (7, -8, 38, 5), (10, 22, 43, 5), (22, 44, 30, 6), (31, 26, 6, 2.5), (32, 6, -2, 1.5)]
    lateral = tube(*[(x, y, z, radius * size) for x, y, z, radius in knots])
    horn = tube((22, 44, 30, 5 * size), (20, 66, 24, 1.5))
    third, fourth = ellipsoid((0, 12, 20), (2.5 * size, 14, 9)), ellipsoid((0, 41, -16), (7, 4, 8))
    return [*both_sides(lateral + horn), third, fourth]
