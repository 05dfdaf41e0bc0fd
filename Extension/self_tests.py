"""Runs the modules' self-tests, from this checkout, in a Slicer application.

The jobs run in the Python that runs this file, so nothing is installed into that Slicer.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTED_MODULES = ("SyntheticCT", "ScatterCorrection", "DoseEvaluation")
PASSED = "All self-tests passed."

# The outcome comes back in a file, because on Windows Slicer prints nothing to the terminal.
SCRIPT = """
import pathlib, traceback
import slicer
try:
    for name in {modules!r}:
        slicer.selfTests[name]()
    outcome = {passed!r}
except BaseException:
    outcome = traceback.format_exc()
pathlib.Path({outcome!r}).write_text(outcome, encoding="utf-8")
slicer.util.exit(0)
"""


def run_self_tests(application: Path) -> str:
    if application.suffix == ".app":
        application = application / "Contents" / "MacOS" / "Slicer"
    with tempfile.TemporaryDirectory() as folder:
        script, outcome = Path(folder, "self_tests.py"), Path(folder, "outcome.txt")
        script.write_text(SCRIPT.format(modules=TESTED_MODULES, passed=PASSED, outcome=str(outcome)), encoding="utf-8")
        # Not --testing: that would leave out the installed extensions, SlicerRT among them.
        options = ["--no-splash", "--ignore-slicerrc", "--python-script", str(script), "--additional-module-paths"]
        modules = [str(ROOT / name) for name in ("Common", *TESTED_MODULES)]
        environment = os.environ | {"DOSEREADY_PYTHON": sys.executable}
        code = subprocess.call([str(application), *options, *modules], env=environment)
        if not outcome.exists():
            return f"Slicer ended with code {code} before the self-tests did."
        return outcome.read_text(encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="run.py test", description=__doc__)
    parser.add_argument("--slicer", type=Path, required=True, metavar="PATH", help="Slicer, Slicer.exe or Slicer.app")
    application = parser.parse_args().slicer
    try:
        outcome = run_self_tests(application.absolute())
    except OSError as error:
        parser.error(f'"{application}" cannot be started: {error.strerror}. Give the Slicer program itself.')
    print(outcome)
    return 0 if outcome == PASSED else 1


if __name__ == "__main__":
    sys.exit(main())
