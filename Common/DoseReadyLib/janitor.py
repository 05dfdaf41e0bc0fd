"""A small process that outlives a killed job for a moment, to undo its half-done renames and remove its scratch.

Each line of its input is a folder with the renames to undo, or with null once the job has cleared up itself.
The input ends when the job does, however that happens. It runs as a script, on the standard library alone.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Sequence

Rename = tuple[str, str]
PAUSES_S = (0.0, 0.5, 2.0)
"""Windows takes a moment to release a dead process's files."""


def undo(renames: Sequence[Rename]) -> None:
    """Takes back those that were done."""
    for old, new in reversed(renames):
        if os.path.lexists(new) and not os.path.lexists(old):
            os.rename(new, old)  # noqa: PTH104 - pathlib would double this script's start-up


def _serve() -> None:
    left: dict[str, list[Rename]] = {}
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            folder, renames = json.loads(line)
            left[folder] = renames
            if renames is None:
                del left[folder]
    for renames in left.values():
        undo(renames)
    for pause_s in PAUSES_S:
        if folders := [folder for folder in left if os.path.lexists(folder)]:
            time.sleep(pause_s)
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve()
