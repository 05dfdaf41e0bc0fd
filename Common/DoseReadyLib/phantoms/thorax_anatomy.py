"""A thorax after exhaling, with the arms raised, as solids in millimetres (LPS) from the middle of the chest."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.phantoms.branching import tree
from DoseReadyLib.phantoms.shapes import TRUNK_SQUARENESS, Shape, both_sides, ellipsoid, plate, trunk, tube
from DoseReadyLib.phantoms.waves import Waves

APEX_Z_MM = 126.0
_CAGE_SECTIONS = [
    *[(-220, 0, 124, 86), (-110, 0, 131, 91), (-40, 0, 128, 91), (0, 2, 125, 88), (35, 4, 119, 82)],
    *[(65, 9, 108, 71), (90, 15, 94, 57), (110, 20, 76, 43), (128, 24, 52, 26)],
]
CAGE = trunk(*_CAGE_SECTIONS)
"""The inside of the chest wall."""
_VERTEBRA_Z_MM = [182, 165, 147, 128, 108, 87, 65, 42, 18, -7, -33, -60, -88, -117, -148, -180, -213]


def spine_y_mm(z_mm: FloatArray | float) -> FloatArray:
    """The centre of the vertebral bodies."""
    return np.asarray(np.interp(z_mm, [-220, -110, -40, 30, 80, 130, 190], [42, 52, 56, 53, 43, 26, 14]))


def _vertebra_radius_mm(z_mm: float) -> float:
    return 15.5 - z_mm / 38


CORD = tube(*[(0, float(spine_y_mm(z)) + _vertebra_radius_mm(z) + 8, z, 4) for z in _VERTEBRA_Z_MM])
OESOPHAGUS = tube((2, 2, 190, 5), (4, 22, 90, 5.5), (3, 30, 20, 6), (4, 28, -50, 6), (24, 8, -95, 7))
TRACHEA = tube((0, -14, 190, 8), (0, 5, 90, 8.5), (0, 13, 44, 8.5))
GREAT_VESSELS = [
    *tube((4, -26, 0, 15), (-6, -28, 42, 15), (8, -14, 70, 13), (23, 20, 68, 12), (27, 42, 30, 12)),
    *tube((27, 42, 30, 12), (22, 36, -60, 11), (8, 16, -220, 10)),
    *tube((22, -48, 0, 13), (22, -14, 36, 13), (46, 14, 30, 9)),
    *tube((22, -14, 34, 11), (-10, -4, 24, 10), (-44, 6, 20, 9)),
    *tube((-30, -16, -10, 10), (-28, -16, 70, 9)),
    *both_sides(tube((18, -14, 74, 6), (22, -6, 120, 5), (24, -6, 190, 5))),
]
SCAPULAE = both_sides(
    [
        plate((-12, 84, 86, 3, 92, 82, 4), (40, 68, 90, 2.5, 114, 62, 4.5), (104, 60, 80, 2.5, 118, 44, 4.5)),
        *tube((64, 84, 92, 3), (112, 62, 116, 5), (134, 42, 132, 5)),
        ellipsoid((119, 38, 104), (8, 12, 16)),
    ]
)
ARM_BONES = both_sides(
    [
        ellipsoid((137, 20, 110), (20, 20, 20)),
        *tube((138, 18, 120, 14), (140, 4, 220, 10)),
        *tube((18, -44, 98, 8), (66, -30, 114, 5.5), (104, 10, 134, 5.5)),
    ]
)
ARMS = both_sides(tube((134, 20, 108, 32), (138, 4, 230, 34)))
MUSCLES = both_sides(
    [
        plate((-30, 24, -98, 3, 84, -86, 3), (40, 20, -88, 7, 98, -66, 11), (112, 40, -40, 7, 124, -10, 13)),
        plate((-220, 22, 84, 17, 46, 84, 15), (20, 18, 93, 13, 42, 94, 9), (190, 14, 56, 15, 30, 46, 15)),
        plate((-150, 84, 92, 3, 132, 48, 4), (-20, 108, 82, 5, 138, 40, 8), (90, 128, 56, 11, 142, 30, 12)),
        plate((60, 20, 98, 5, 56, 94, 5), (130, 24, 66, 14, 100, 46, 13), (165, 20, 50, 12, 44, 38, 10)),
        plate((-220, 10, -98, 5, 56, -94, 5), (-55, 12, -102, 4, 56, -98, 4)),
        *tube((14, -40, 104, 6), (40, 6, 190, 10)),
    ]
)
LIVER = ellipsoid((-58, -16, -128), (104, 104, 92))
SPLEEN = ellipsoid((92, 46, -125), (30, 40, 50))


@dataclass(frozen=True)
class Thorax:
    body: Shape
    breasts: list[Shape]
    fat_mm: float
    muscle_mm: float
    """By how much the muscles are thicker than their solids."""
    ribs: list[Shape]
    costal_cartilages: list[Shape]
    spine_and_sternum: list[Shape]
    discs: list[Shape]
    cortex_mm: float
    trabecular_share: float
    domes: list[Shape]
    stomach: Shape
    stomach_gas: Shape
    heart: list[Shape]
    chambers: list[Shape]
    lung_vessels: list[Shape]
    bronchi: list[Shape]
    lung_tissue_share: float
    lung_gradient_per_mm: float
    tumour: Shape
    density_waves: Waves
    lumps: Waves


def draw_thorax(random: np.random.Generator) -> Thorax:
    fat_mm, dome_mm, heart_size = random.uniform(5, 21), random.uniform(-16, 10), random.uniform(0.9, 1.12)
    sections = [(-220, 0, 140, 106), (-40, 2, 147, 110), (40, 6, 154, 106), (100, 16, 158, 84), (135, 24, 140, 62)]
    breast_mm = random.uniform(22, 34) if random.random() < 0.5 else 0.0
    domes = [
        ellipsoid((-50, -8, -152 + dome_mm), (96, 108, 98)),
        ellipsoid((54, -6, -156 + dome_mm + random.uniform(-5, 5)), (92, 104, 94)),
    ]
    heart = tube((5, -20, -24 + dome_mm, 48 * heart_size), (52 * heart_size, -44, -52 + dome_mm, 38 * heart_size))
    ribs, cartilages = _left_ribs(random.uniform(45, 68))
    in_lung_mm, clearance_mm = _points_in_lungs(random, domes + heart + GREAT_VESSELS)
    tumour_mm = random.uniform(9, 19)
    roomy_mm = in_lung_mm[(clearance_mm > tumour_mm + 8) & (in_lung_mm[:, 2] < 80)]
    vessels, bronchi = [], []
    for side in (-1, 1):
        lung_mm = in_lung_mm[in_lung_mm[:, 0] * side > 0]
        vessels += tree(np.array([side * 42, 10, 26]), 7.0, lung_mm[::2], 8)
        vessels += tree(np.array([side * 34, 12, -6]), 6.5, lung_mm[1::2], 8)
        bronchi += tube((0, 13, 44, 7), (side * 40, 22, 16, 5.5)) + tree(np.array([side * 40, 22, 16]), 5, lung_mm, 4)
    return Thorax(
        body=trunk(*[(z, y, w + fat_mm, d + fat_mm) for z, y, w, d in sections], (160, 22, 76, 58), (185, 18, 58, 56)),
        breasts=both_sides([ellipsoid((76, -84 - fat_mm, -12), (58, 10 + breast_mm, 56))] if breast_mm else []),
        fat_mm=fat_mm,
        muscle_mm=random.uniform(-0.5, 3),
        ribs=both_sides(ribs),
        costal_cartilages=both_sides(cartilages),
        spine_and_sternum=[*_spine(), _sternum()],
        discs=[_disc((upper + lower) / 2) for upper, lower in pairwise(_VERTEBRA_Z_MM)],
        cortex_mm=random.uniform(0.8, 1.4),
        trabecular_share=random.uniform(0.07, 0.18),
        domes=domes,
        stomach=ellipsoid((56, -18, -122 + dome_mm), (36, 42, 40)),
        stomach_gas=ellipsoid((56, -38, -114 + dome_mm), tuple(np.array([24, 15, 22]) * random.uniform(0.4, 1.1))),
        heart=heart,
        chambers=_chambers(heart_size, dome_mm),
        lung_vessels=vessels,
        bronchi=bronchi,
        lung_tissue_share=random.uniform(0.14, 0.27),
        lung_gradient_per_mm=random.uniform(0.002, 0.004),
        tumour=ellipsoid(tuple(random.choice(roomy_mm)), tuple(tumour_mm * random.uniform(0.85, 1.15, 3))),
        density_waves=Waves(random, 60, 6),
        lumps=Waves(random, 18, 8),
    )


def _chambers(size: float, lift_mm: float) -> list[Shape]:
    left_ventricle = tube((30, -12, -30 + lift_mm, 22 * size), (60 * size, -40, -48 + lift_mm, 16 * size))
    right_ventricle = tube((0, -44, -34 + lift_mm, 20 * size), (36 * size, -66, -48 + lift_mm, 11 * size))
    atria = [ellipsoid((-24, -18, -26 + lift_mm), (20, 24, 28)), ellipsoid((4, 8, -8 + lift_mm), (28, 16, 20))]
    return left_ventricle + right_ventricle + atria


def _on_cage_mm(degrees_from_back: float, z_mm: float, outside_mm: float) -> tuple[float, float, float]:
    heights_mm, *columns = np.transpose(_CAGE_SECTIONS)
    centre_y, half_width, half_depth = (np.interp(z_mm, heights_mm, column) for column in columns)
    across, back = np.sin(np.radians(degrees_from_back)), np.cos(np.radians(degrees_from_back))
    level = (abs(across) ** TRUNK_SQUARENESS + abs(back) ** TRUNK_SQUARENESS) ** (1 / TRUNK_SQUARENESS)
    return (half_width + outside_mm) * across / level, centre_y + (half_depth + outside_mm) * back / level, z_mm


def _left_ribs(drop_mm: float) -> tuple[list[Shape], list[Shape]]:
    """Round rods, which the painting flattens against the chest wall, and their cartilages."""
    ribs, cartilages = [], []
    for number, z_mm in enumerate(_VERTEBRA_Z_MM[3:15]):
        last_degrees = 152 - 1.5 * number - 14 * max(number - 7, 0)
        fall_mm = drop_mm * min(0.55 + 0.12 * number, 1.15)
        path = [_on_cage_mm(a, z_mm - fall_mm * (a / 150) ** 1.3, 4.5) for a in np.linspace(14, last_degrees, 12)]
        ribs += tube(*[(*point, 6.5) for point in path])
        if number < 10:
            end_z_mm = max(path[-1][2], 0.5 * path[-1][2] - 5) if number < 7 else path[-1][2] + 30
            end_degrees = 174 if number < 7 else last_degrees + 22
            knots = zip(np.linspace(last_degrees, end_degrees, 3), np.linspace(path[-1][2], end_z_mm, 3), strict=True)
            cartilages += tube(*[(*_on_cage_mm(a, z, 4.5), 5.5) for a, z in knots])
    return ribs, cartilages


def _sternum() -> Shape:
    sections = [(z, _on_cage_mm(180, z, 6)[1], w) for z, w in [(-62, 2), (-35, 10), (0, 9), (35, 8), (65, 9), (94, 18)]]
    return plate(*[(z, -half_width, y, 5.5, half_width, y, 5.5) for z, y, half_width in sections])


def _column(heights_mm: list[float], wider_mm: float) -> Shape:
    sections = [(z, float(spine_y_mm(z)), _vertebra_radius_mm(z) + wider_mm) for z in heights_mm]
    return plate(*[(z, -2, y, radius, 2, y, radius) for z, y, radius in sections])


def _disc(z_mm: float) -> Shape:
    return _column([z_mm - 2.3, z_mm + 2.3], 0.5)


def _spine() -> list[Shape]:
    bones = []
    for upper, z, lower in zip(_VERTEBRA_Z_MM, _VERTEBRA_Z_MM[1:], _VERTEBRA_Z_MM[2:], strict=False):
        back = float(spine_y_mm(z)) + _vertebra_radius_mm(z)
        arch = tube((10, back - 5, z + 3, 4.5), (12, back + 11, z + 2, 5), (0, back + 20, z - 3, 4.5))
        transverse = tube((12, back + 11, z + 2, 5), (30, back + 21, z + 3, 4.5))
        bones += both_sides(arch + transverse) + tube((0, back + 20, z - 3, 4), (0, back + 36, z - 18, 3.5))
        bones.append(_column([(z + lower) / 2 + 2.3, (z + upper) / 2 - 2.3], 0))
    return bones


def _points_in_lungs(random: np.random.Generator, not_lung: list[Shape]) -> tuple[FloatArray, FloatArray]:
    """Random (n, 3) points, and how far each is from the pleura."""
    points_mm = random.uniform((-130, -90, -130), (130, 90, APEX_Z_MM - 8), (9000, 3))
    walls_mm = [-CAGE.distance_mm(*points_mm.T), np.abs(points_mm[:, 0]) - 24]
    clearance_mm = np.min(walls_mm + [shape.distance_mm(*points_mm.T) for shape in not_lung], axis=0)
    return points_mm[clearance_mm > 3], clearance_mm[clearance_mm > 3]
