"""What Reload and Test runs: the panel's main job on a simulated scan. It clears the scene."""

import tempfile
from pathlib import Path

import numpy as np
import slicer

from DoseReadyLib.images import AIR_HU, hu_of, resample
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.panel.driving import apply

COARSE_MM = 8.0


def run_self_test() -> None:
    slicer.mrmlScene.Clear()
    panel = slicer.util.getModuleWidget("ScatterCorrection").panel
    with tempfile.TemporaryDirectory() as folder:
        case = panel.logic.generateLungCase(Path(folder, "scan"), phases=1, voxel_mm=COARSE_MM)
        panel.forms["reconstruct"].fields["scan"].widget.setCurrentPath(case.summary["scan"])
        ctNode = apply(panel, "reconstruct")
    frame = Frame(ctNode)
    ct, truth = frame.image(ctNode, "CT", "CT"), frame.image(case.nodes["truth"], "true CT", "CT")
    true_hu, seen = hu_of(resample(truth, ct, AIR_HU)), panel.logic.detailsOf(ctNode)["field_of_view"]
    is_soft = (np.abs(true_hu) < 150) & (slicer.util.arrayFromVolume(seen) > 0)
    error_hu = np.median((hu_of(ct) - true_hu)[is_soft])
    assert abs(error_hu) < 80, f"Soft tissue is {error_hu:+.0f} HU from the CT that was scanned."
