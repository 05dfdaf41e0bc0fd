"""Small patients to plan for, and their dose figures from a recalculation."""

from dataclasses import replace

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.planning import plan_and_dose
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.structures import StructureSet
from Testing.DoseEvaluation.protons.phantoms import ball, grid, limb, painted

LIMB = limb()
TARGET = replace(ball(LIMB), name="PTV")
NERVE = replace(ball(LIMB, (-8, 26, 0), 7), name="Nerve", kind="ORGAN")
STRUCTURES = StructureSet((TARGET, NERVE))


def chest(tumour_mm=6):
    """A cylinder of lung in a wall, with a tumour on its axis."""

    def hu_at(x, y, z):
        radius_mm = np.hypot(x, y)
        is_lung = (radius_mm < 42) & (np.hypot(radius_mm, z) > tumour_mm)
        return np.where(radius_mm > 64, -1000, np.where(is_lung, -750, 40))

    return painted(grid((-75, -75, -54), (75, 75, 54), 3), hu_at)


def make_plan(*arguments):
    return plan_and_dose(*arguments)[0]


def histograms(plan, ct=LIMB, structures=STRUCTURES, settings=DoseSettings()):  # noqa: B008 (frozen)
    return dose_volume_histograms(recalculate(plan, ct, settings), structures)
