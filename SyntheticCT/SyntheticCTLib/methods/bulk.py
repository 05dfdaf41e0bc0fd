"""One CT number for each tissue class that the MR alone shows."""

import numpy as np

from DoseReadyLib.images import voxel_volume_cc
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.tissues import LUNG_HU, TISSUE_HU, Tissue, classify, fat_is_bright, lungs, tissue_hu


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    tissues, lung = classify(mr), lungs(mr)
    bone_cc, gas_cc = (
        np.sum(tissues[~lung] == kind) * voxel_volume_cc(mr.grid) for kind in (Tissue.CORTEX, Tissue.GAS)
    )
    values = ", ".join(f"{tissue.name.lower()} {hu:.0f}" for tissue, hu in TISSUE_HU.items() if tissue != Tissue.AIR)
    notes = [
        f"The bulk method cannot know this patient's densities: each tissue has one typical value ({values}, "
        f"lung {LUNG_HU:.0f} HU).",
        f"Bone and gas are both dark in MR and were told apart by shape alone ({bone_cc:.0f} cc of cortex, "
        f"{gas_cc:.0f} cc of gas). The skull, and thin or spongy bone, are often written as soft tissue or fat; "
        "metal is not recognised. Look at the result, and train a model for anything but a first estimate.",
    ]
    if not fat_is_bright(mr):
        notes.append("Fat is not bright in this MR, so it could not be found and is written as soft tissue.")
    return Prediction(np.where(lung, np.float32(LUNG_HU), tissue_hu(tissues)), tuple(notes))
