"""Every CUDA path beside the same computer's CPU: their times, and that they agree."""

import os

import numpy as np

from DoseReadyLib.devices import choose_device
from DoseReadyLib.errors import InputError
from Testing.Benchmarks._peers import remembered, timed
from Testing.figures import markdown_table

JOBS = {
    "photon_arc": ("Photon arc, 180 control points", 1e-3),
    "pencil_beam": ("Proton pencil beam, 5292 spots", 1e-3),
    "monte_carlo": ("Proton Monte Carlo to 1%, same field", 1e-2),
    "robust_plan": ("Robust proton plan, pencil beam", 1e-2),
    "gamma_map": ("Gamma at 1%/1 mm, 200³ voxels", 1e-3),
    "projection": ("Projection, 640 frames of 512², 256³ voxels", 1e-3),
    "back_projection": ("Back projection, same", 1e-3),
    "filtered_back_projection": ("FDK, same", 1e-3),
    "four_d_reconstruction": ("ROOSTER, ten phases of 2 mm voxels", 1e-2),
    "full_scatternet": ("ScatterNet's full form, 640 frames", 3e-2),
}
"""Each with the largest relative difference that single precision, or a network's bfloat16, can explain."""
NETWORKS = ("unet", "tissue-unet", "cyclegan")


def measure(work):
    try:
        choose_device("cuda")
    except InputError:
        return None
    import torch

    from Testing.Benchmarks._gpu_networks import STEPS, network_figures

    calculations = [[JOBS[name][0], *remembered(work / f"{name}.json", lambda n=name: _compared(n))] for name in JOBS]
    networks = []
    for name in NETWORKS:
        *pairs, apart_hu = remembered(work / f"{name}.json", lambda n=name: network_figures(n))
        networks.append([f"`{name}`", *(f"{cpu:.1f} / {gpu:.1f}" for cpu, gpu in pairs), f"{apart_hu:.2f}"])
    return f"""
One {torch.cuda.get_device_name()} beside all {os.cpu_count()} cores of the same computer, on generated inputs. Times
are wall seconds from arrays in the host's memory to the result there, after a first call. The difference is the
root mean square of GPU less CPU, over that of the CPU's result.

{markdown_table(["Job", "CPU (s)", "GPU (s)", "CPU over GPU", "Difference"], calculations)}

Networks learn for {STEPS} steps from two generated pelvises, and predict a third. Each cell is CPU / GPU. The last
column is the mean difference in the body when both devices predict with the same weights.

{markdown_table(["Method", "Training (s)", "MAE (HU)", "Prediction (s)", "Difference (HU)"], networks)}
"""


def _compared(name):
    from Testing.Benchmarks import _gpu_jobs

    job = getattr(_gpu_jobs, name)()
    (on_cpu, cpu), (on_gpu, gpu) = (timed(lambda d=device: job(d), 2) for device in ("cpu", "cuda"))
    difference = np.linalg.norm(on_gpu - on_cpu) / np.linalg.norm(on_cpu)
    if not difference < JOBS[name][1]:
        raise SystemExit(f"In {name}, the GPU's result differs from the CPU's by {difference:.2g}.")
    return [f"{cpu.wall_s:.2f}", f"{gpu.wall_s:.2f}", f"{cpu.wall_s / gpu.wall_s:.1f}", f"{difference:.0e}"]
