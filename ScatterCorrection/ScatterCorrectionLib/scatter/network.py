"""Correction by a trained ScatterNet, which needs no prior CT."""

import numpy as np
import torch

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.networks import runtime
from DoseReadyLib.networks.weights import with_weights
from DoseReadyLib.threads import one_blas_thread
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.elekta_filter import knows_air
from ScatterCorrectionLib.scatter.forms import FORMS
from ScatterCorrectionLib.scatter.model import ScatterModel
from ScatterCorrectionLib.scatter.protocols import ScanProtocol
from ScatterCorrectionLib.scatter.removal import require_uncorrected, scan_name
from ScatterCorrectionLib.scatter.settings import ModelSettings
from ScatterCorrectionLib.scatter.tissue_level import shading_notes, tissue_notes
from ScatterCorrectionLib.scatter.unet import ScatterNet

PIXELS_PER_BATCH = {"cpu": 2**17, "cuda": 2**22}
"""Few enough for the features to stay in a CPU's cache, and enough to fill a GPU."""


@one_blas_thread()
def correct_with_model(scan: Scan, model: ScatterModel, settings: ModelSettings | None = None) -> Scan:
    settings = settings or ModelSettings()
    require_uncorrected(scan)
    unlike = _unlike_notes(scan, model, settings)
    form, device = FORMS[model.form], runtime.torch_device(settings.model_device)
    network = with_weights(ScatterNet(form.inputs, form.outputs), model.weights).placed_on(device).eval()
    with progress.stage("Removing scatter by ScatterNet", 0.0, 1.0):
        corrected = form.corrected(scan, lambda inputs: outputs_of(network, inputs), bool(unlike))
    shading = [] if knows_air(scan) else shading_notes(corrected)
    return corrected.noted(*model.notes(), *unlike, *tissue_notes(corrected), *shading)


def outputs_of(network: ScatterNet, inputs: FloatArray) -> FloatArray:
    device = next(network.parameters()).device
    batches = torch.from_numpy(inputs).split(max(PIXELS_PER_BATCH[device.type] // inputs[0, 0].size, 1))
    with torch.no_grad(), runtime.fast_precision(device):
        return np.concatenate([network(batch.to(device, torch.float32)).cpu().numpy() for batch in batches])


def _unlike_notes(scan: Scan, model: ScatterModel, settings: ModelSettings) -> list[str]:
    differences = "; ".join(ScanProtocol.of(scan).differences_from(model.protocols))
    if differences and not settings.allow_unlike_scan:
        raise InputError(
            f"The {scan_name(scan)} is unlike those that the model was trained on: {differences}. Train a model on "
            "scans like it, correct it with a prior CT, or pass --allow-unlike-scan and check the HU."
        )
    return [f"The scan is unlike ScatterNet's training scans, so check its HU: {differences}."] if differences else []
