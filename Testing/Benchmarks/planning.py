"""A robust three-field lung plan, in a process of its own."""

import os
import subprocess
import sys
import time

from DoseEvaluationLib.plans import read_plan
from Testing.Accuracy._lung_case import DESCRIPTION
from Testing.figures import ROOT, markdown_table


def measure(work):
    started_s = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "Testing.Accuracy._lung_case", work / "robust.dcm"], cwd=ROOT)
    _, status, usage = os.wait4(child.pid, 0)
    wall_s = time.perf_counter() - started_s
    if status:
        raise SystemExit("The lung plan failed.")
    spots = sum(beam.spot_count for beam in read_plan(work / "robust.dcm").beams)
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    row = [f"{spots} spots", f"{wall_s:.0f} ({usage.ru_utime + usage.ru_stime:.0f})", f"{peak_gb:.1f}"]
    method = (
        "Three proton fields with range shifter and ITV override, robust to 6 mm and 3%, with a limit on one organ. "
        "The time runs from start-up to the written plan, and includes the Monte Carlo corrections and the final "
        f"Monte Carlo dose at 1% on a 2 mm grid. The aim is under 300 s and 4 GB. {DESCRIPTION}"
    )
    return f"{method}\n\n{markdown_table(['plan', 'seconds (CPU seconds)', 'peak memory (GB)'], [row])}"
