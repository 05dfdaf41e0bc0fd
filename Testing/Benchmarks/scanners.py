"""Reading full-size frames, beside RTK."""

import functools
import json
import shutil
from dataclasses import asdict

import numpy as np

from ScatterCorrectionLib.scanners.reading import read_scan
from Testing.Benchmarks._peers import run_peer, timed
from Testing.Benchmarks._rtk import RTK_VERSION, rtk_python
from Testing.figures import ROOT, markdown_table
from Testing.ScatterCorrection.scanners import exports

FRAMES, DISTINCT_FRAMES = 300, 3


def measure(work):
    shutil.rmtree(work)
    folders = _exports(work)
    jobs = json.dumps([("clock", str(folder)) for folder in folders.values()])
    theirs, rows = run_peer(rtk_python(), ROOT / "Testing/Benchmarks/_rtk_scans_script.py", jobs), []
    for (name, folder), peer in zip(folders.items(), theirs, strict=True):
        ours = asdict(timed(functools.partial(read_scan, folder), repeats=5)[1])
        for tool, run in {"DoseReady": ours, f"RTK {RTK_VERSION}": peer}.items():
            times = f"{run['wall_s']:.2f}", f"{run['cpu_s']:.2f}", f"{run['wall_s'] / ours['wall_s']:.1f}"
            rows.append([name, tool, *times])
        shutil.rmtree(folder)
    return (
        f"From {FRAMES} generated frames with noise to line integrals, binned 2 × 2. Ours includes the air scan and "
        "the search for bad pixels, saturation and dark frames; RTK divides by one number. Each is the quickest of "
        "five, without imports.\n\n" + markdown_table(["Frames", "Tool", "Wall (s)", "CPU (s)", "Wall over ours"], rows)
    )


def _exports(work):
    angles_deg, noise = np.linspace(0, 360, FRAMES, endpoint=False), np.random.default_rng(0)
    elekta = exports.flexing(angles_deg, (1024, 1024), 0.4, shift_mm=-115)
    varian = exports.flexing(angles_deg, (768, 1024), 0.388, 1500, shift_mm=-160)
    air = 60_000 * exports.bow_tie(varian)

    def frames(geometry, air):
        counts = noise.poisson(air * np.exp(-exports.shadows(geometry.of_frames(slice(DISTINCT_FRAMES)))))
        return (counts[index % DISTINCT_FRAMES] for index in range(FRAMES))

    calibration = {"FilterBowtie.xim": exports.xim_bytes(air, exports.xim_properties(varian, 0))}
    return {
        "Elekta, 1024²": exports.write_elekta(work / "elekta", elekta, frames(elekta, 60_000), flood_counts=18_750),
        "TrueBeam, 1024 × 768": exports.write_truebeam(work / "varian", varian, frames(varian, air), calibration),
    }
