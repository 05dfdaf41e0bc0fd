"""A male pelvis with a prostate target: the patient of the demo."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.contrasts import T1
from DoseReadyLib.phantom_settings import PhantomSettings
from DoseReadyLib.phantoms import tissues
from DoseReadyLib.phantoms.canvas import Canvas
from DoseReadyLib.phantoms.patient import GeneratedPatient, scan_patient
from DoseReadyLib.phantoms.pelvis_anatomy import Anatomy, draw_anatomy
from DoseReadyLib.phantoms.site import Painting, Site
from DoseReadyLib.phantoms.tissues import AIR

MR_EXTENT_MM = (420.0, 290.0, 180.0)
JOINT_SPACE_MM = 2.5

# Published figures rest on this site's CT and T1-weighted image, so their values are fixed here.
SKIN = replace(tissues.SKIN, hu=30, fixed_t1=(0.45, 0.0))
FAT = replace(tissues.FAT, fixed_t1=(1.0, -0.03))
MUSCLE = replace(tissues.MUSCLE, texture_hu=6, fixed_t1=(0.36, -0.022))
BOWEL = replace(tissues.BOWEL, fixed_t1=(0.32, 0.04))
BLADDER_WALL = replace(tissues.MUSCLE, hu=38, texture_hu=0, fixed_t1=(0.33, 0.0))
URINE = replace(tissues.FLUID, fixed_t1=(0.17, 0.0))
PROSTATE = replace(tissues.PROSTATE, fixed_t1=(0.40, 0.02))
CARTILAGE = replace(tissues.CARTILAGE, hu=80, texture_hu=0, fixed_t1=(0.38, 0.0))
CORTEX = replace(tissues.CORTEX, hu=950, texture_hu=70, fixed_t1=(0.05, 0.0))
SPONGY_BONE = replace(tissues.RED_MARROW, hu=190, texture_hu=40, proton_density=0.75, fixed_t1=(0.66, -0.04))
FEMORAL_SPONGY_BONE = replace(tissues.YELLOW_MARROW, hu=270, texture_hu=50, proton_density=0.78, fixed_t1=(0.78, -0.04))
YELLOW_MARROW = replace(tissues.YELLOW_MARROW, hu=-20, texture_hu=15, fat=tissues.LIPID, fixed_t1=(0.92, -0.02))


def generate_pelvis(seed: int, spacing_mm: ArrayLike = PhantomSettings.spacing_mm) -> GeneratedPatient:
    """With a T1-weighted MR alone."""
    return scan_patient(PELVIS, seed, (T1,), spacing_mm)


def _paint(canvas: Canvas, anatomy: Anatomy) -> Painting:
    """From the skin inwards."""
    body = canvas.distance_mm([anatomy.body])
    canvas.paint(body, SKIN)
    canvas.paint(body + 1.5, FAT)
    canvas.paint(np.maximum(canvas.distance_mm(anatomy.muscles) - 2.5, body + anatomy.fat_thickness_mm), MUSCLE)
    canvas.paint(canvas.distance_mm(anatomy.bowel + anatomy.rectum), BOWEL)
    canvas.paint(canvas.distance_mm(anatomy.gas), AIR)
    bladder = canvas.distance_mm([anatomy.bladder])
    canvas.paint(bladder, BLADDER_WALL)
    canvas.paint(bladder + 3, URINE)
    canvas.paint(canvas.distance_mm([anatomy.prostate]), PROSTATE)

    head = anatomy.left_femoral_head
    socket = canvas.distance_mm([head, head.mirrored()]) - JOINT_SPACE_MM
    canvas.paint(socket, CARTILAGE)
    pelvis = np.maximum(canvas.distance_mm(anatomy.hip_bones_and_spine), -socket)
    canvas.paint(pelvis, CORTEX)
    canvas.paint(pelvis + anatomy.cortex_thickness_mm, SPONGY_BONE)
    femurs = canvas.distance_mm(anatomy.femurs)
    canals = canvas.distance_mm(anatomy.femoral_canals)
    canvas.paint(femurs, CORTEX)
    # The cortex is thinnest over the head and thickens down the shaft.
    cortex_mm = anatomy.cortex_thickness_mm * np.clip(0.7 - (canvas.points_mm[2] + 15) / 25, 0.7, 3)
    canvas.paint(femurs + cortex_mm, FEMORAL_SPONGY_BONE)
    canvas.paint(canals, YELLOW_MARROW)
    outlined = {
        "PTV": [anatomy.target],
        "Bladder": [anatomy.bladder],
        "Rectum": anatomy.rectum,
        "FemoralHead_L": [head],
        "FemoralHead_R": [head.mirrored()],
    }
    masks = {name: canvas.distance_mm(shapes) < 0 for name, shapes in outlined.items()}
    return Painting(np.minimum(pelvis, femurs) < 0, masks | {"Body": body < 0})


PELVIS = Site(
    "pelvis",
    draw_anatomy,
    _paint,
    mr_extent_mm=MR_EXTENT_MM,
    planning_extent_mm=(450.0, 340.0, 210.0),
    view_centre_mm=(0.0, 2.0, 15.0),
    sizes=(0.93, 1.05),
    proportions=0.03,
    mr_noise=0.018,
)
