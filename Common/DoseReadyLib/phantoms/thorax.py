"""A thorax with a tumour in one lung."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.phantoms import thorax_anatomy as parts
from DoseReadyLib.phantoms import tissues
from DoseReadyLib.phantoms.canvas import Canvas, Mixture
from DoseReadyLib.phantoms.shapes import blended, overlap
from DoseReadyLib.phantoms.site import Painting, Site
from DoseReadyLib.phantoms.thorax_anatomy import Thorax, draw_thorax
from DoseReadyLib.phantoms.tissues import AIR, BLOOD, CORTEX, FAT, MUSCLE

TARGET_MARGIN_MM = 5.0
CHEST_WALL_MM = 10.0


def _paint(canvas: Canvas, thorax: Thorax) -> Painting:
    x, y, z = canvas.points_mm
    cage = -blended(-canvas.distance_mm([parts.CAGE], 15), parts.APEX_Z_MM - z, 20)
    scapulae, arms = canvas.distance_mm(parts.SCAPULAE, 14), canvas.distance_mm(parts.ARMS, 26)
    spine = canvas.distance_mm(thorax.spine_and_sternum, 10)
    body = _paint_chest_wall(canvas, thorax, cage, np.minimum(scapulae - 10, spine - 3), arms)

    right_dome, left_dome = (canvas.distance_mm([dome], 16) for dome in thorax.domes)
    below_diaphragm = blended(right_dome, left_dome, 14)
    _paint_abdomen(canvas, thorax, overlap(below_diaphragm, cage), spine)
    heart = overlap(canvas.distance_mm(thorax.heart, 16), cage + 3, -below_diaphragm)
    vessels, oesophagus = canvas.distance_mm(parts.GREAT_VESSELS, 16), canvas.distance_mm(parts.OESOPHAGUS)
    between_lungs = np.abs(x - 4) - np.clip(22 + y / 4, 5, 20)
    mediastinum = blended(np.minimum(heart - 3, vessels - 2), between_lungs, 12)
    lungs = -blended(-cage, np.minimum(np.minimum(mediastinum, spine - 2), below_diaphragm), 6)
    _paint_lungs(canvas, thorax, lungs)
    canvas.paint(heart, MUSCLE)
    canvas.paint(np.minimum(overlap(canvas.distance_mm(thorax.chambers), heart + 3), vessels), BLOOD)
    canvas.paint(oesophagus, tissues.BOWEL)
    canvas.paint(canvas.distance_mm(parts.TRACHEA + thorax.bronchi) - 1.2, tissues.MUCOSA, (1.2, AIR))
    tumour = canvas.distance_mm([thorax.tumour], 12)
    tumour += 1.3 * thorax.lumps.within(canvas.points_mm, tumour < 14)
    canvas.paint(tumour, tissues.TUMOUR)

    bone = _paint_skeleton(canvas, thorax, cage, np.minimum(spine, scapulae))
    cord = canvas.distance_mm(parts.CORD)
    canvas.paint(cord - 3, tissues.FLUID, (3, tissues.WHITE_MATTER))

    healthy_lung = overlap(lungs, -tumour)
    outlines = {"PTV": tumour - TARGET_MARGIN_MM, "GTV": tumour}
    outlines |= {"Lung_L": overlap(healthy_lung, -x), "Lung_R": overlap(healthy_lung, x), "Heart": heart}
    outlines |= {"SpinalCord": cord, "Esophagus": oesophagus, "Body": body}
    return Painting(bone < 0, {name: distance < 0 for name, distance in outlines.items()})


def _paint_chest_wall(
    canvas: Canvas, thorax: Thorax, cage: FloatArray, round_bones: FloatArray, arms: FloatArray
) -> FloatArray:
    """Returns the skin."""
    breasts = canvas.distance_mm(thorax.breasts, 16)
    trunk = blended(canvas.distance_mm([thorax.body], 16), arms - thorax.fat_mm / 2, 14)
    body = blended(trunk, breasts, 14)
    canvas.paint(body, tissues.SKIN, (1.5, FAT))
    deep = overlap(trunk + 4 + thorax.fat_mm, -cage)
    canvas.paint(deep, Mixture(FAT, MUSCLE, 0.76 + 0.07 * thorax.lumps.within(canvas.points_mm, deep < 5)))
    glandular = 0.45 + 0.4 * thorax.lumps.within(canvas.points_mm, breasts < 0)
    canvas.paint(overlap(breasts + 12, -trunk - thorax.fat_mm / 2), Mixture(FAT, tissues.GLAND, glandular))
    muscles = np.minimum(np.minimum(canvas.distance_mm(parts.MUSCLES, 6), round_bones) - thorax.muscle_mm, arms + 4)
    wall = np.minimum(muscles, cage - CHEST_WALL_MM)
    canvas.paint(overlap(wall, -cage, trunk + 2 + thorax.fat_mm / 2), MUSCLE)
    return body


def _paint_abdomen(canvas: Canvas, thorax: Thorax, abdomen: FloatArray, spine: FloatArray) -> None:
    canvas.paint(abdomen, MUSCLE, (3, FAT))
    stomach = canvas.distance_mm([thorax.stomach], 6)
    canvas.paint(overlap(canvas.distance_mm([parts.LIVER]), abdomen + 2.5, 3 - stomach, 5 - spine), tissues.LIVER)
    canvas.paint(overlap(canvas.distance_mm([parts.SPLEEN]), abdomen + 3, 3 - stomach), tissues.SPLEEN)
    stomach = overlap(stomach, abdomen + 3)
    canvas.paint(stomach, tissues.BOWEL, (5, Mixture(tissues.BOWEL, tissues.FLUID, 0.6)))
    canvas.paint(overlap(canvas.distance_mm([thorax.stomach_gas]), stomach + 4), AIR)


def _paint_lungs(canvas: Canvas, thorax: Thorax, lungs: FloatArray) -> None:
    """Denser towards the back, on which the patient lies. A breath thins the tissue and keeps its mass."""
    patchy = thorax.density_waves.within(canvas.points_mm, lungs < 5)
    share = thorax.lung_tissue_share * (1 + thorax.lung_gradient_per_mm * (canvas.points_mm[1] - 15) + 0.07 * patchy)
    canvas.paint(lungs, Mixture(AIR, tissues.LUNG_TISSUE, share * canvas.compression))
    canvas.paint(overlap(canvas.distance_mm(thorax.lung_vessels, 0), lungs - 2), BLOOD)


def _paint_skeleton(canvas: Canvas, thorax: Thorax, cage: FloatArray, spine_and_scapulae: FloatArray) -> FloatArray:
    """Returns the bone."""
    in_wall = np.abs(cage - 4.5) - 3.8
    canvas.paint(overlap(canvas.distance_mm(thorax.costal_cartilages), in_wall), tissues.CARTILAGE)
    canvas.paint(canvas.distance_mm(thorax.discs), tissues.DISC)
    axial = np.minimum(overlap(canvas.distance_mm(thorax.ribs), in_wall), spine_and_scapulae)
    arms = canvas.distance_mm(parts.ARM_BONES)
    bone = np.minimum(axial, arms)
    share = thorax.trabecular_share * (1 + 0.2 * thorax.density_waves.within(canvas.points_mm, bone < 5))
    # The cortex of this site is thin and porous, and so less dense than the skull's.
    cortex = Mixture(tissues.RED_MARROW, CORTEX, 0.8)
    canvas.paint(axial, cortex, (thorax.cortex_mm, Mixture(tissues.RED_MARROW, CORTEX, share)))
    canvas.paint(arms, cortex, (1.6 * thorax.cortex_mm, Mixture(tissues.YELLOW_MARROW, CORTEX, share)))
    return bone


THORAX = Site(
    "thorax",
    draw_thorax,
    _paint,
    mr_extent_mm=(430.0, 330.0, 300.0),
    planning_extent_mm=(460.0, 390.0, 320.0),
    view_centre_mm=(0.0, -2.0, -5.0),
    sizes=(0.89, 1.02),
    proportions=0.06,
    mr_noise=0.016,
    warp_mm=3.0,
    tissues_vary=True,
)
