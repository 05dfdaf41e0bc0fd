"""Sets DoseReady up in .venv and runs it. Needs only the standard library.

python3 run.py demo         the whole job on a generated patient
python3 run.py test         the tests; further arguments go to pytest
python3 run.py test --slicer PATH    the modules' self-tests, in that Slicer application
python3 run.py package      the archive for Slicer's Extension Manager; see --help
python3 run.py lint         ruff, mypy and import-linter
python3 run.py accuracy     every accuracy target at full size; rewrites the figures in docs/figures.md
python3 run.py benchmark    the timings; rewrites the figures in docs/figures.md
python3 run.py ...          any doseready command
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")


def install(extras: str = "") -> None:
    """Install the project, unless this checkout's requirements are already there."""
    constraints = ROOT / "constraints.txt"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + constraints.read_bytes()).hexdigest()
    stamp = ENVIRONMENT / "installed.txt"
    if stamp.exists() and stamp.read_text(encoding="ascii") in (wanted + extras, wanted + "[test]"):
        return
    print("Installing DoseReady in .venv (once; a minute or two)", file=sys.stderr)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", constraints.name, "--editable", f".{extras}"]
    subprocess.run(pip, cwd=ROOT, stdout=sys.stderr, check=True)
    stamp.write_text(wanted + extras, encoding="ascii")


def development_commands(task: str, arguments: list[str]) -> list[list[str]]:
    return {
        "test": [[PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments]],
        "lint": [
            [PYTHON, "-m", "ruff", "check", "."],
            [PYTHON, "-m", "ruff", "format", "--check", "."],
            [PYTHON, "-m", "mypy"],
            [str(PROGRAMS / "lint-imports")],
        ],
        "accuracy": [[PYTHON, "-m", "Testing.Accuracy", *arguments]],
        "benchmark": [[PYTHON, "-m", "Testing.Benchmarks", *arguments]],
    }.get(task, [])


def hand_over(command: list[str]) -> int:
    """Ctrl-C and signals are the command's own to answer: `subprocess` would kill it, or leave it running."""
    if sys.platform != "win32":
        os.execv(command[0], command)
    process = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return process.wait()


def main(words: list[str]) -> int:
    if not words:
        print(__doc__)
        return 0
    if words[0] == "package":
        return subprocess.call([sys.executable, ROOT / "Extension" / "archive.py", *words[1:]])
    if words[0] == "test" and any(word.startswith("--slicer") for word in words):
        install()
        return subprocess.call([PYTHON, ROOT / "Extension" / "self_tests.py", *words[1:]])
    if commands := development_commands(words[0], words[1:]):
        install("[test]")
        return next(filter(None, (subprocess.call(command, cwd=ROOT) for command in commands)), 0)
    install()
    return hand_over([PYTHON, "-m", "doseready", *words])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before pip can check the version
        sys.exit("DoseReady needs Python 3.11 or newer.")
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; pip's message is above.")
    except KeyboardInterrupt:
        sys.exit(130)
