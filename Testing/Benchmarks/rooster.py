"""4D reconstruction: beside RTK's ROOSTER on a scan small enough for it, and alone at full size."""

import json
import resource
import sys
from pathlib import Path

import numpy as np

from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.cycles import Breathing
from ScatterCorrectionLib.breathing.signal import find_breathing
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import default_grid
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.rooster import rooster
from ScatterCorrectionLib.reconstruction.rooster_settings import RoosterSettings
from ScatterCorrectionLib.scanners.rtk import write_scan
from Testing.Accuracy import _scatter_cases as cases
from Testing.Benchmarks._peers import run_peer, timed
from Testing.Benchmarks._rtk import RTK_VERSION, rtk_python
from Testing.figures import markdown_table
from Testing.ScatterCorrection.breathing_phantom import breathing_scan, errors_hu
from Testing.ScatterCorrection.virtual.registered_phases import motion_of

FRAMES, PIXELS, VOXEL_MM = 240, 64, 5.0
GRID = Grid((66, 46, 56), (VOXEL_MM,) * 3)
RTK_OPTIONS = {"rounds": 5, "cg_iterations": 4, "gamma_space": 5e-5, "gamma_time": 2e-4, "voxel_mm": VOXEL_MM}
"""RTK's own defaults."""


def measure(work):
    return f"{beside_rtk(work)}\n\n{run_peer(sys.executable, __file__)}"


def beside_rtk(work):
    case = breathing_scan(FRAMES, PIXELS, breaths=20)
    # In the order of their phases, frames that share their weights are projected together by RTK.
    phase = np.rint(case.phase * 20) / 20 % 1
    weights, order = bin_weights(Breathing(case.depth, case.phase)), np.argsort(phase)
    truth, start = case.truth(GRID, weights), fdk(case.scan, GRID)
    write_scan(case.scan.of_frames(order), work / "scan", overwrite=True)
    shares = bin_weights(Breathing(case.depth, phase))[order]
    np.savez(work / "case.npz", start=[start] * 10, weights=shares, phase=phase[order])
    script = Path(__file__).with_name("_rtk_rooster_script.py")
    timings = run_peer(rtk_python(), script, work, json.dumps(RTK_OPTIONS))

    def row(name, phases, wall_s, cpu_s):
        errors = np.mean(errors_hu(phases, truth)), max(case.tumour_errors_mm(phases, GRID, weights))
        return [name, *errors, wall_s, cpu_s]

    spent_s = np.cumsum([[timing["wall_s"], timing["cpu_s"]] for timing in timings], axis=0)
    theirs = [
        row(f"RTK {RTK_VERSION}, {index + 1} rounds", np.load(work / f"round_{index}.npy"), *spent)
        for index, spent in enumerate(spent_s)
    ]
    rows = [min(theirs, key=lambda entry: entry[1])]

    def ours(name, settings):
        phases, took = timed(lambda: rooster(case.scan, GRID, weights, settings), repeats=2)
        return row(name, phases, took.wall_s, took.cpu_s)

    rows.append(ours("DoseReady, without motion", RoosterSettings(motion_iterations=0)))
    for rounds in range(3, RoosterSettings().motion_iterations):
        entry = ours(f"DoseReady at equal error: {rounds} rounds of motion, 2 of phases", RoosterSettings(2, rounds))
        if entry[1] <= rows[0][1] and entry[2] <= rows[0][2]:
            rows.append(entry)
            break
    rows.append(ours("DoseReady, default", RoosterSettings()))
    return (
        f"Ten phases of {VOXEL_MM:g} mm voxels from {FRAMES} simulated frames of {PIXELS}² pixels of a breathing chest "
        "of ellipsoids, without a prior. RTK starts from a 3D FDK image, whose time is not counted, nor is loading "
        f"RTK. It has its default weights, and its row is the best of its first {len(theirs)} rounds.\n\n"
    ) + markdown_table(
        ["Tool", "MAE (HU)", "Largest tumour error (mm)", "Wall (s)", "CPU (s)", "RTK's wall time over this"],
        [[name, *(f"{value:.1f}" for value in (*values, rows[0][3] / values[2]))] for name, *values in rows],
    )


def at_full_size():
    """In a process of its own, so that the memory is this job's."""
    scan = cases.lung_4d().scan()
    breathing, finding = timed(lambda: find_breathing(scan), repeats=1)
    weights, grid = bin_weights(breathing), default_grid(scan.geometry, 2.0)
    motion = motion_of(cases.lung_4d().truth(weights))
    _, took = timed(lambda: rooster(scan, grid, weights, motion=motion), repeats=1)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return (
        f"From {len(scan.geometry)} simulated frames of {scan.geometry.shape[1]}² pixels of a real lung 4DCT, the "
        f"breathing signal takes {finding.wall_s:.1f} s. MA-ROOSTER of ten phases of 2 mm voxels takes "
        f"{took.wall_s:.0f} s ({took.cpu_s:.0f} CPU s), and the process at most {peak_gb:.1f} GB, scan included."
    )


if __name__ == "__main__":
    print(json.dumps(at_full_size()))
