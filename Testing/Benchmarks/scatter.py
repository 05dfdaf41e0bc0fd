"""Each correction of the projections, on a scan of clinical size."""

import numpy as np

from DoseReadyLib.networks.weights import weights_of
from ScatterCorrectionLib.scatter.forms import FORMS
from ScatterCorrectionLib.scatter.kernel import correct_by_kernels
from ScatterCorrectionLib.scatter.model import ScatterModel
from ScatterCorrectionLib.scatter.network import correct_with_model
from ScatterCorrectionLib.scatter.prior import correct_with_prior
from ScatterCorrectionLib.scatter.protocols import ScanProtocol
from ScatterCorrectionLib.scatter.settings import ModelSettings, PriorSettings
from ScatterCorrectionLib.scatter.unet import ScatterNet
from Testing.Accuracy._scatter_cases import lung_4d
from Testing.Benchmarks._peers import timed
from Testing.figures import markdown_table

ON_CPU = ModelSettings(model_device="cpu")
MEDIAN = PriorSettings(scatter_filter="median")


def measure(work):
    case = lung_4d()
    scan, nearest = case.scan(), case.true_weights()
    phases, weights = case.truth(nearest), 0.75 * nearest + 0.25 * np.roll(nearest, 1, axis=1)
    small, full = (_untrained(form, scan) for form in ("small", "full"))
    correct_by_kernels(scan.of_frames(slice(None, None, 12)))
    jobs = {
        "Kernels": (lambda: correct_by_kernels(scan), 2, "–"),
        "Prior, ten phases": (lambda: correct_with_prior(scan, phases, weights), 1, "30"),
        "Prior, ten phases, median filter": (lambda: correct_with_prior(scan, phases, weights, MEDIAN), 1, "30"),
        "ScatterNet": (lambda: correct_with_model(scan, small, ON_CPU), 3, "2"),
        "ScatterNet, full form": (lambda: correct_with_model(scan, full, ON_CPU), 1, "–"),
    }
    rows = []
    for name, (job, repeats, target_s) in jobs.items():
        timing = timed(job, repeats)[1]
        rows.append([name, f"{timing.wall_s:.1f}", f"{timing.cpu_s:.1f}", target_s])
    frames, height, width = scan.line_integrals.shape
    return (
        f"A simulated Elekta scan of a breathing thorax, {frames} frames of {width} × {height}, from raw to corrected "
        "line integrals in memory. Imports and compilation are left out. The prior has 2 mm voxels, and each frame "
        "is projected through two of its phases. The networks are untrained, which does not change their time. "
        "Schmitz et al. (2023) report 10 minutes for the prior and 3.9 s for ScatterNet, on other hardware.\n\n"
        + markdown_table(["Correction", "Wall (s)", "CPU (s)", "Target (s)"], rows)
    )


def _untrained(form, scan):
    weights = weights_of(ScatterNet(FORMS[form].inputs, FORMS[form].outputs))
    return ScatterModel(form, weights, (ScanProtocol.of(scan),), 0, 0, True, 0.0, 0, {})
