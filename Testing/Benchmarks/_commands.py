"""What a `doseready` command costs, from the start of Python to its end."""

import json
import shutil
import subprocess
import sys

# A child's peak memory starts at its parent's size, so a small process stands between.
METER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
if subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode:
    sys.exit(1)
wall_s, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak_gb = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
print(json.dumps({"wall_s": wall_s, "cpu_s": used.ru_utime + used.ru_stime, "peak_gb": peak_gb}))
"""


def command_line(*words, folder=None):
    """Its "wall_s", "cpu_s" and "peak_gb". The memory is that of the largest process, if it starts others."""
    command = [sys.executable, "-S", "-c", METER, sys.executable, "-m", "doseready", *map(str, words)]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if finished.returncode:
        raise SystemExit(f"doseready {' '.join(map(str, words))} failed:\n{finished.stderr[-2000:]}")
    return json.loads(finished.stdout)


def run_in(folder, command):
    """A command as it would be typed there, whose outputs go to an emptied `out`."""
    empty_output(folder)
    return command_line(*command.split(), folder=folder)


def empty_output(folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
