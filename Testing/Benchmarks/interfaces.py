"""Every feature through the command line, the console and the panel."""

import json
import os
import sys
import time

import SimpleITK as sitk

from Testing.Benchmarks._commands import command_line, run_in
from Testing.Benchmarks._inputs import Size, write_all
from Testing.Benchmarks._jobs import JOBS, SIZELESS
from Testing.Benchmarks._slicer_calls import in_slicer, running_slicer, stop_worker
from Testing.figures import markdown_table

SIZES = {
    "small": Size((5.0, 5.0, 5.0), patients=2, cohort_mm=6, phases=4, thorax_mm=6, frames=120, columns=64),
    "large": Size((1.641, 1.133, 1.5), patients=3, cohort_mm=3, phases=10, thorax_mm=4, frames=360, columns=256),
}
BUDGET_S = 14 * 60
COLUMNS = [(interface, call) for interface in ("command line", "console", "panel") for call in ("first", "later")]
CLI_FIRST, CLI_LATER, CONSOLE_FIRST, CONSOLE_LATER, PANEL_FIRST, PANEL_LATER = COLUMNS
# The first round is always finished. A later call follows a first one of the same job, at either size.
ROUNDS = (
    [
        ("small", CLI_FIRST),
        ("small", CONSOLE_FIRST),
        ("small", PANEL_LATER),
        ("large", PANEL_LATER),
        ("large", CLI_FIRST),
    ],
    [("small", PANEL_FIRST), ("small", CONSOLE_LATER)],
    [("small", CLI_LATER)],
    [("large", CONSOLE_FIRST), ("large", CONSOLE_LATER)],
    [("large", PANEL_FIRST)],
    [("large", CLI_LATER)],
)


def measure(work, sizes=tuple(SIZES), jobs=JOBS, budget_s=BUDGET_S):
    folders = {size: work.parent / "inputs" / size for size in sizes}
    for size, folder in folders.items():
        write_all(folder, SIZES[size])
    kept, deadline_s = work / "calls.json", time.monotonic() + budget_s
    costs = json.loads(kept.read_text()) if kept.exists() else {}
    with running_slicer():
        for calls, job in ((calls, job) for calls in ROUNDS for job in jobs):
            wanted = [(size, column) for size, column in calls if size in sizes and _applies(job, size, column)]
            is_due = calls is ROUNDS[0] or time.monotonic() < deadline_s
            if is_due and any(_key(job, *call) not in costs for call in wanted):
                print(job.title, file=sys.stderr, flush=True)
                costs |= {_key(job, size, column): _cost(job, folders[size], *column) for size, column in wanted}
                kept.write_text(json.dumps(costs))
    help_cost = min((command_line("--help") for _ in range(5)), key=lambda cost: cost["wall_s"])
    return "\n\n".join(
        [
            f"Wall time in seconds of single calls on {os.cpu_count()} cores, on simulated patients that nothing was "
            "tuned on. Settings are the defaults unless a row says otherwise, but lung plans use the pencil beam on "
            "3 mm voxels, and a scan's prior has 6 mm voxels. Each command starts Python and reads and writes files. "
            "In Slicer a first call starts the jobs' process and a later one reuses it; the time ends when the nodes "
            "are in the scene, which is the tests' scene and not the desktop application. What the panel adds is its "
            "later call less the calculation within it; the target is under 2 s. Peak memory is that of the command "
            f"line's largest process. A run takes about {BUDGET_S // 60} minutes; the next adds the columns left.",
            *(part for size in sizes for part in (_described(size, folders[size]), _table(jobs, size, costs))),
            f"`doseready --help` takes {help_cost['wall_s']:.2f} s and {1000 * help_cost['peak_gb']:.0f} MB; the "
            "target is under 0.2 s.",
        ]
    )


def _applies(job, size, column):
    is_offered = job.method or column[0] == "command line"
    return is_offered and (size == "small" or not job.words.startswith(SIZELESS))


def _key(job, size, column):
    return ", ".join([job.title, size, *column])


def _cost(job, folder, interface, call):
    if interface == "command line":
        return run_in(folder, job.command)
    if call == "first":
        stop_worker()
    return in_slicer(job, folder, interface)


def _described(name, folder):
    size, voxels = SIZES[name], " × ".join(map(str, sitk.ReadImage(folder / "mr.mha").GetSize()))
    return (
        f"**{name.capitalize()}:** a pelvis of {voxels} voxels; a thorax of {size.phases} phases and "
        f"{size.thorax_mm:g} mm voxels, scanned in {size.frames} frames of {size.columns}² pixels; a cohort of "
        f"{size.patients} pelvises with {size.cohort_mm:g} mm voxels, or of two such scans."
    )


def _table(jobs, size, costs):
    """With the columns that have been measured for every job."""
    jobs, rows = [job for job in jobs if _applies(job, size, CLI_FIRST)], []
    whole = [c for c in COLUMNS if all(_key(job, size, c) in costs for job in jobs if _applies(job, size, c))]
    for job in jobs:
        found = {column: costs.get(_key(job, size, column)) for column in whole}
        times = [f"{cost['wall_s']:.1f}" if cost else "" for cost in found.values()]
        added = f"{panel['wall_s'] - panel['calculation_s']:.2f}" if (panel := found[PANEL_LATER]) else ""
        rows.append([job.title, *times, added, f"{found[CLI_FIRST]['peak_gb']:.2f}"])
    return markdown_table(["job", *map(", ".join, whole), "the panel adds", "peak memory (GB)"], rows)
