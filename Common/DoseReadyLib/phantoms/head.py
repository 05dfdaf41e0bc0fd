"""A head with sinuses, and a tumour beside the sphenoid sinus that beams reach through bone and air."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.phantoms import head_anatomy as parts
from DoseReadyLib.phantoms import tissues
from DoseReadyLib.phantoms.canvas import Canvas, Mixture
from DoseReadyLib.phantoms.head_anatomy import Head, draw_head
from DoseReadyLib.phantoms.shapes import blended, overlap
from DoseReadyLib.phantoms.site import Painting, Site
from DoseReadyLib.phantoms.tissues import AIR, CORTEX, FAT, FLUID, GREY_MATTER, MUCOSA, MUSCLE, WHITE_MATTER

SINUS_WALL_MM = 1.0
TARGET_MARGIN_MM = 3.0
SULCUS_DEPTH_MM = 17.0
SMOOTH_WITHIN_MM = 26.0


def _paint(canvas: Canvas, head: Head) -> Painting:
    cerebrum, lobes, fossa = (
        canvas.distance_mm(shapes, SMOOTH_WITHIN_MM + 10)
        for shapes in ([parts.CEREBRUM], parts.LOBES, [parts.POSTERIOR_FOSSA])
    )
    vault = blended(blended(cerebrum, lobes, 8), fossa, 10)
    base, orbits = canvas.distance_mm(head.skull_base, 16), canvas.distance_mm(parts.ORBITS)
    skull = blended(vault - _skull_thickness_mm(canvas, head, vault), base, 4)
    bone = np.minimum(skull, canvas.distance_mm(head.other_bones, 16))
    cavity = overlap(vault, -base, SINUS_WALL_MM - orbits)

    body = blended(bone - 3 - head.fat_mm / 2, canvas.distance_mm(head.face, SMOOTH_WITHIN_MM), 12)
    features = canvas.distance_mm(head.features, 8)
    body = blended(body, features, 5)
    small_muscles = 0.68 + 0.1 * head.lumps.within(canvas.points_mm, (body < 0) & (vault > 0))
    canvas.paint(body, tissues.SKIN, (1.5, FAT), (3 + head.fat_mm, Mixture(FAT, MUSCLE, small_muscles)))
    canvas.paint(features + 1.5, Mixture(MUSCLE, FAT, 0.2))
    canvas.paint(overlap(canvas.distance_mm(parts.MUSCLES), body + 2 + head.fat_mm / 2), MUSCLE)
    canvas.paint(overlap(canvas.distance_mm(parts.PAROTIDS), body + 3), tissues.GLAND)
    canvas.paint(canvas.distance_mm(parts.NECK_VESSELS), tissues.BLOOD)

    _paint_bones(canvas, head, bone)
    _paint_air_spaces(canvas, head, cavity, orbits, body)
    eyes = _paint_orbits(canvas, orbits, body)
    brain = _paint_brain(canvas, head, cavity, fossa)

    stem, cord, nerves = (canvas.distance_mm(s) for s in (parts.BRAINSTEM, parts.CORD, parts.OPTIC_NERVES))
    canvas.paint(cord - 3.5, FLUID)
    stem = overlap(stem, np.minimum(cavity + 1, cord))
    canvas.paint(np.minimum(np.minimum(stem, cord), nerves), WHITE_MATTER)
    canvas.paint(canvas.distance_mm(head.ventricles), FLUID)
    tumour = canvas.distance_mm([head.tumour], 10)
    tumour = overlap(tumour + 1.2 * head.lumps.within(canvas.points_mm, tumour < 12), cavity, -stem)
    canvas.paint(tumour, tissues.TUMOUR)

    outlines = {"PTV": tumour - TARGET_MARGIN_MM, "GTV": tumour, "Brain": brain, "Brainstem": stem, "SpinalCord": cord}
    outlines |= {"Eye_L": eyes[0], "Eye_R": eyes[1], "OpticPathway": nerves, "Body": body}
    return Painting(bone < 0, {name: distance < 0 for name, distance in outlines.items()})


def _skull_thickness_mm(canvas: Canvas, head: Head, vault: FloatArray) -> FloatArray:
    """Thin at the temples and thick at the occiput."""
    x, y, z = canvas.points_mm
    temples = np.clip((np.abs(x) - 35) / 20, 0, 1) / (1 + ((y / 45) ** 2 + ((z - 10) / 35) ** 2) ** 2)
    occiput = np.clip((y - 70) / 30, 0, 1) / (1 + ((z - 8) / 25) ** 2)
    uneven = head.thickness_waves.within(canvas.points_mm, np.abs(vault) < 30)
    return head.skull_mm * (1 - 0.5 * temples + 0.35 * occiput) * (1 + 0.11 * uneven)


def _paint_bones(canvas: Canvas, head: Head, bone: FloatArray) -> None:
    # The skull's trabeculae are denser than those of the neck.
    share = head.trabecular_share * np.clip(1 + (canvas.points_mm[2] + 20) / 90, 0.6, 1)
    share *= 1 + 0.22 * head.density_waves.within(canvas.points_mm, bone < 5)
    canvas.paint(bone, CORTEX, (head.table_mm, Mixture(tissues.RED_MARROW, CORTEX, share)))
    canvas.paint(canvas.distance_mm(parts.DISCS), tissues.DISC)
    canvas.paint(canvas.distance_mm(head.teeth), tissues.TOOTH)


def _paint_air_spaces(canvas: Canvas, head: Head, cavity: FloatArray, orbits: FloatArray, body: FloatArray) -> None:
    allowed = overlap(1.5 - cavity, SINUS_WALL_MM - orbits, body + 5)
    canvas.paint(overlap(canvas.distance_mm([parts.NASAL_LINING]), allowed), MUCOSA)
    for shapes, lining_mm in head.sinuses:
        wall = overlap(canvas.distance_mm(shapes), allowed) - SINUS_WALL_MM
        canvas.paint(wall, CORTEX, (SINUS_WALL_MM, MUCOSA), (SINUS_WALL_MM + lining_mm, AIR))
    for shapes, septa, air_share in [(head.mastoids, CORTEX, head.mastoid_air_share), (parts.ETHMOID, MUCOSA, 0.8)]:
        region = overlap(canvas.distance_mm(shapes), allowed)
        cells = np.abs(head.cell_waves.within(canvas.points_mm, region < 5))
        canvas.paint(region - 0.6, CORTEX, (0.6, Mixture(septa, AIR, air_share * (0.55 + 0.7 * cells))))
    canvas.paint(overlap(canvas.distance_mm(head.nasal_air), -canvas.distance_mm(parts.TURBINATES), allowed), AIR)
    canvas.paint(canvas.distance_mm([parts.SEPTUM]), Mixture(MUCOSA, CORTEX, 0.4))
    canvas.paint(overlap(canvas.distance_mm(head.airway), 1.5 - cavity), AIR)


def _paint_orbits(canvas: Canvas, orbits: FloatArray, body: FloatArray) -> list[FloatArray]:
    """Returns the left and the right eye."""
    wall = Mixture(FAT, CORTEX, (canvas.points_mm[1] + 60) / 4)
    canvas.paint(overlap(orbits - SINUS_WALL_MM, body + 2), wall, (SINUS_WALL_MM, FAT))
    canvas.paint(canvas.distance_mm(parts.EYE_MUSCLES), MUSCLE)
    eyes = [canvas.distance_mm([eye]) for eye in (parts.LEFT_EYE, parts.LEFT_EYE.mirrored())]
    canvas.paint(np.minimum(*eyes), tissues.SKIN, (1.0, FLUID))
    canvas.paint(canvas.distance_mm(parts.LENSES), tissues.LENS)
    return eyes


def _paint_brain(canvas: Canvas, head: Head, cavity: FloatArray, fossa: FloatArray) -> FloatArray:
    """With the skull's inner table. Returns the brain's outline, which spans its clefts."""
    x, y, z = canvas.points_mm
    canvas.paint(cavity - 0.8 * head.table_mm, CORTEX, (0.8 * head.table_mm, FLUID))
    half_width_mm = head.csf_mm / 4
    # Sulci run where the waves cross zero. The cerebellum has more grey matter round them.
    from_sulcus_mm = np.abs(head.gyri.within(canvas.points_mm, cavity < 5))
    from_sulcus_mm *= np.where(fossa < 0, 4, 7)
    sulci = overlap(from_sulcus_mm - half_width_mm, -cavity - SULCUS_DEPTH_MM)
    outside_callosum = 1 - np.hypot((y - 12) / 46, (z - 22) / 34)
    fissure = overlap(np.abs(x) - 2 * half_width_mm, 34 * outside_callosum, -fossa)
    tentorium = overlap(np.abs(fossa) - half_width_mm, -8 - z, 36 - y)
    outline = cavity + head.csf_mm
    canvas.paint(overlap(outline, -sulci, -fissure, -tentorium), GREY_MATTER, (2.8, WHITE_MATTER))
    canvas.paint(canvas.distance_mm(parts.DEEP_NUCLEI), Mixture(WHITE_MATTER, GREY_MATTER, 0.7))
    return outline


HEAD = Site(
    "head",
    draw_head,
    _paint,
    mr_extent_mm=(210.0, 286.0, 270.0),
    planning_extent_mm=(240.0, 360.0, 300.0),
    view_centre_mm=(0.0, 9.0, -2.0),
    sizes=(0.96, 1.06),
    proportions=0.05,
    mr_noise=0.01,
    warp_mm=1.8,
    tissues_vary=True,
)
