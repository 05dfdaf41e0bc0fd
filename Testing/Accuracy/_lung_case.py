"""A real thorax with structures that are added here: they are model-labelled, and no clinical contours."""

import sys

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.standalone import plan_for
from DoseReadyLib import files
from DoseReadyLib.body import ct_body
from DoseReadyLib.images import hu_of, image_like, mask_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure, StructureSet
from Testing.DoseEvaluation.protons.phantoms import grid, painted
from Testing.figures import real_data

NODULE_MM = (-92, 80, -3)
DESCRIPTION = (
    "The thorax is phase 50 of the OpenTPS test 4D CT. Its structures are added and model-labelled: a 30 cc ellipsoid "
    "round a nodule in the right lung as the ITV, a cylinder 9 mm from it as a bronchus, and the lungs by threshold."
)
GOALS = "Bronchus: Dmax <= 46 Gy"
ROBUST = PlanSettings(
    target="ITV",
    fractions=8,
    gantry_angles_deg=(200, 250, 320),
    organs=("Lungs",),
    objectives=GOALS,
    robust=True,
    itv_override=True,
    range_shifter="on",
)
"""The set-up of Schmitz et al."""


def lung_case():
    ct = files.read_image(real_data("lung-4dct") / "50", "CT")
    near, (a, b, c) = grid(np.subtract(NODULE_MM, 48), np.add(NODULE_MM, 48), 1.5), NODULE_MM

    def drawn(name, kind, inside):
        return Structure(name, mask=sitk.Cast(painted(near, inside), sitk.sitkUInt8), kind=kind)

    itv = drawn("ITV", "ITV", lambda x, y, z: ((x - a) / 18) ** 2 + ((y - b) / 18) ** 2 + ((z - c) / 22) ** 2 <= 1)
    bronchus = drawn("Bronchus", "ORGAN", lambda x, y, z: (np.hypot(x + 61, y - 68) < 6) & (abs(z - c) < 30))
    lungs = mask_of(ct_body(ct)) & (hu_of(ct) < -500) & ~structure_mask(itv, ct)
    return ct, StructureSet((itv, bronchus, Structure("Lungs", mask=image_like(lungs, ct), kind="ORGAN")))


if __name__ == "__main__":
    write_plan(plan_for(*lung_case(), ROBUST).plan, sys.argv[1], overwrite=True)
