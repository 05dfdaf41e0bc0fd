"""Jobs that are killed, cancelled, hindered or run twice at once."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import SimpleITK as sitk

from DoseReadyLib import outputs
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.phase_output import write_phases

NAMES = ("a", "b", "c")
EARLIER = dict.fromkeys((*NAMES, "stale", "mine"), "earlier")
JOB = """
import pathlib, sys, time
from doseready.commands import convert
from doseready.main import main
from DoseReadyLib.outputs import new_output
from DoseReadyLib.scratch import scratch_folder

def halt():
    print("halted", flush=True)
    time.sleep(60)

def rename(old, new, done=[], rename=pathlib.Path.rename):
    done.append(old)
    return halt() if len(done) > int(sys.argv[2]) else rename(old, new)

def run(arguments):
    pathlib.Path.rename = rename
    with scratch_folder() as scratch, new_output(arguments.output, True, ["stale"]) as draft:
        (scratch / "patient").touch()
        draft.mkdir()
        for name in "abc":
            (draft / name).write_text("new")

convert.run = run
sys.exit(main(["convert", "in", sys.argv[1]]))
"""


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in EARLIER.items():
        (tmp_path / "out" / name).write_text(text)
    return tmp_path / "out"


def texts(folder):
    return {entry.name: entry.is_file() and entry.read_text() for entry in folder.iterdir()}


def write(folder, text, overwrite=True):
    with new_output(folder, overwrite, ["stale"]) as draft:
        draft.mkdir()
        for name in NAMES:
            (draft / name).write_text(text)


def failing_rename(monkeypatch, number, error):
    done, rename = [], Path.rename

    def hindered(old, new):
        done.append(old)
        if len(done) == number:
            raise error
        return rename(old, new)

    monkeypatch.setattr(Path, "rename", hindered)


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize(("name", "renames"), [("SIGKILL", 0), ("SIGKILL", 5), ("SIGTERM", 5), ("SIGINT", 2)])
def test_a_stopped_job_leaves_the_earlier_output_and_no_scratch(tmp_path, out, name, renames):
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", JOB, out, str(renames)],
        env=os.environ | {"TMPDIR": str(temporary)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        assert job.stdout.readline() == "halted\n" and texts(temporary)
        os.killpg(job.pid, getattr(signal, name))
        said = job.stderr.read().split("\n")[-2:]
    for _ in range(600):
        if not texts(temporary) and len(os.listdir(out)) == len(EARLIER):  # noqa: PTH208
            break
        time.sleep(0.05)
    assert (texts(out), texts(temporary)) == (EARLIER, {})
    assert name == "SIGKILL" or said[0].strip() == "doseready convert: cancelled."


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace a process")
def test_the_launcher_becomes_its_command_so_that_a_signal_leaves_no_orphan():
    script = "import run, sys; run.hand_over([sys.executable, '-c', 'import os; print(os.getpid())'])"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2], stdout=subprocess.PIPE) as job:
        assert int(job.stdout.read()) == job.pid


@pytest.mark.parametrize("number", range(1, 8))
def test_a_file_that_another_program_holds_open_leaves_the_whole_earlier_output(out, monkeypatch, number):
    failing_rename(monkeypatch, number, PermissionError(13, "Access is denied"))
    with pytest.raises(InputError, match="Close it in other programs"):
        write(out, "new")
    assert texts(out) == EARLIER


def test_phases_of_two_jobs_are_never_mixed(tmp_path, monkeypatch):
    earlier, new = ([sitk.Image([2, 2, 2], sitk.sitkInt16) + hu] * 3 for hu in (1, 2))
    write_phases(earlier, tmp_path / "ct.mha")
    failing_rename(monkeypatch, 5, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        write_phases(new, tmp_path / "ct.mha", True)
    assert [sitk.ReadImage(file)[0, 0, 0] for file in tmp_path.iterdir()] == [1, 1, 1]


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_jobs_that_end_together_one_has_the_whole_output(tmp_path, monkeypatch, overwrite):
    rename, refusals = Path.rename, []
    monkeypatch.setattr(Path, "rename", lambda old, new: time.sleep(0.01) or rename(old, new))

    def job(text):
        try:
            write(tmp_path, text, overwrite)
        except InputError as error:
            refusals.append(str(error))

    jobs = [threading.Thread(target=job, args=(text,)) for text in ("first", "second")]
    for step in ("start", "join"):
        for thread in jobs:
            getattr(thread, step)()
    assert texts(tmp_path) in (dict.fromkeys(NAMES, "first"), dict.fromkeys(NAMES, "second"))
    assert ["already exists" in refusal for refusal in refusals] == [True] * (not overwrite)


def test_what_a_power_cut_left_does_not_block_the_next_job(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "LONGEST_TURN_S", 0.0)
    (tmp_path / ".doseready-turn").mkdir()
    write(tmp_path, "new", overwrite=False)
    assert texts(tmp_path) == dict.fromkeys(NAMES, "new")


def test_a_folder_that_is_a_disk_of_its_own_has_its_draft_on_that_disk(out):
    with new_output(out, True) as draft:
        draft.mkdir()
        assert draft.is_relative_to(out)


def test_an_output_that_cannot_be_written_is_refused_before_the_work(out):
    with pytest.raises(InputError, match="cannot be written"):
        check_output(out / "a" / "model")


def test_a_clinics_file_in_an_input_folder_is_not_replaced_but_our_own_is(out):
    (out / "RP.dcm").write_bytes(b"a plan")
    with pytest.raises(InputError, match="would replace the input"):
        check_output(out / "RP.dcm", True, [out])
    write_image(sitk.Image([2, 2, 2], sitk.sitkFloat32) + 1, out / "dose.dcm")
    check_output(out / "dose.dcm", True, [out])


def test_an_input_under_a_second_name_is_not_replaced(out):
    """A link stands in for a disk that ignores capitals."""
    (out / "A.second").hardlink_to(out / "a")
    with pytest.raises(InputError, match="would replace the input"):
        check_output(out / "A.second", True, [out / "a"])
