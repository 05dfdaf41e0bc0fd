"""The virtual CT from a full-size scan, and from a scanner's own reconstruction."""

from functools import partial

from DoseReadyLib import files
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.signal import find_breathing
from ScatterCorrectionLib.virtual.virtual_ct import virtual_ct
from Testing.Accuracy._scatter_cases import lung_4d
from Testing.Benchmarks._peers import timed
from Testing.figures import markdown_table, real_data


def measure(work):
    case = lung_4d()
    scan, prior = case.scan(), case.prior()
    cbct, ct = (files.read_image(real_data("pancreas-cbct") / name, "CT") for name in ("cbct_cb02.mha", "ct.mha"))
    frames = "{} frames of {} × {}".format(*scan.line_integrals.shape)
    weights = bin_weights(find_breathing(scan))
    jobs = {
        "3D, from the real cone-beam CT of a pancreas": (partial(virtual_ct, [cbct], [ct]), 2),
        f"3D, from {frames} and one CT": (partial(virtual_ct, scan, prior[:1]), 2),
        f"Ten phases, from {frames} and a 4DCT": (partial(virtual_ct, scan, prior, weights=weights), 1),
    }
    timings = {name: timed(job, repeats)[1] for name, (job, repeats) in jobs.items()}
    rows = [[name, f"{timing.wall_s:.1f}", f"{timing.cpu_s:.1f}"] for name, timing in timings.items()]
    return (
        "The scan is simulated, and its times include its rough correction and reconstruction. Reading files and "
        "compiling are left out. Schmitz et al. report about 30 minutes for the 4D virtual CT, on their own "
        "computer.\n\n" + markdown_table(["Virtual CT", "Wall (s)", "CPU (s)"], rows)
    )
