"""The proton Monte Carlo engine beside MCsquare, to the same uncertainty."""

import json
import os
import resource
import sys

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.phases import find_phases
from Testing.Benchmarks import _mcsquare
from Testing.Benchmarks._peers import run_peer, timed
from Testing.DoseEvaluation.protons import monte_carlo_cases as cases
from Testing.figures import markdown_table, real_data

UNCERTAINTY_PERCENT = 1.0


def measure(work):
    rows = [_race(work, "slabs", cases.slabs()), _race(work, "thorax", cases.thorax(real_data("lung-4dct")))]
    large = run_peer(sys.executable, __file__)
    return "\n\n".join(
        [
            "The small fields of the [accuracy table](#proton-monte-carlo) on a 2.5 mm grid, each code on "
            f"all cores until its own estimate of the high dose's uncertainty is {UNCERTAINTY_PERCENT:g}%. MCsquare "
            "(opentps-core 3.0.1) is the wheel's general build, since its AVX builds refuse AMD processors. Seconds: "
            "wall (CPU).",
            markdown_table(["case", "DoseReady", "protons", "MCsquare", "protons", "times as fast"], rows),
            f"A field of 80 × 80 mm on the whole thorax, at the defaults, takes {large['protons'] / 1e6:.0f} "
            f"million protons, {large['wall_s']:.0f} s and {large['peak_gb']:.1f} GB of memory.",
        ]
    )


def _race(work, name, case):
    calculated, ours = timed(lambda: case.calculated(uncertainty_percent=UNCERTAINTY_PERCENT))
    beam, medium = case.plan.beams[0], case.medium
    _mcsquare.prepare(work / name, beam, medium, UNCERTAINTY_PERCENT, 60_000, os.cpu_count())
    theirs = timed(lambda: _mcsquare.run(work / name), 1)[1]
    counts = calculated.record.protons, _mcsquare.result(work / name, beam, medium).protons
    shown = [(f"{t.wall_s:.1f} ({t.cpu_s:.1f})", f"{n:,}") for t, n in zip((ours, theirs), counts, strict=True)]
    return [name, *shown[0], *shown[1], f"{theirs.wall_s / ours.wall_s:.0f} ({theirs.cpu_s / ours.cpu_s:.0f})"]


def _large_field():
    """In a process of its own, for its peak memory."""
    ct, settings = find_phases(real_data("lung-4dct"))[5].read(), DoseSettings()
    plan = cases.spread_peak(120, 40, BeamGeometry(cases.TUMOUR_MM, 300.0), layers=12)
    medium, grid = medium_of(ct, None, settings), dose_grid(ct, settings)
    calculated, timing = timed(lambda: calculate(plan, medium, settings, grid), 1)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {"protons": calculated.record.protons, "wall_s": timing.wall_s, "peak_gb": peak_gb}


if __name__ == "__main__":
    print(json.dumps(_large_field()))
