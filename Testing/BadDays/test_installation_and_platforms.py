"""An installation that is read-only or was upgraded, and what Windows does otherwise."""

import io
import os
import subprocess
import sys

import pytest
import SimpleITK as sitk

from doseready.commands import Outcome, convert
from doseready.main import main
from DoseReadyLib import caches
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image

KERNEL = """
import numba
from OursLib.shared import scaled
@numba.njit(cache=True)
def kernel(x):
    return scaled(x)
"""
SHARED = """
from numba.extending import register_jitable
from OursLib.constants import FACTOR
@register_jitable
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def library(tmp_path):
    (library := tmp_path / "OursLib").mkdir()
    for name, text in {"__init__": "", "kernels": KERNEL, "shared": SHARED, "constants": "FACTOR = 2"}.items():
        (library / f"{name}.py").write_text(text)
    return library


def kernel_of_one(library, **environment):
    script = (
        "from DoseReadyLib import caches; caches.LIBRARIES = ('OursLib',); caches.prepare_caches()\n"
        "from OursLib.kernels import kernel; print(kernel(1))"
    )
    return printed_by(script, library.parent, **environment)


def printed_by(script, folder, **environment):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))} | environment
    run = subprocess.run([sys.executable, "-Bc", script], cwd=folder, env=environment, capture_output=True)
    assert run.stderr == b""
    return int(run.stdout)


def test_a_compiled_loop_follows_a_change_in_what_it_imports_and_is_kept_otherwise(library):
    assert kernel_of_one(library) == 2
    caches.drop_stale_kernels([library])
    assert list(library.rglob("*.nbi"))
    (library / "constants.py").write_text("FACTOR = 3")
    assert kernel_of_one(library) == 3


@pytest.mark.parametrize("names_its_cache", [False, True])
def test_so_it_does_for_a_script_that_only_imports_the_library(library, tmp_path, names_its_cache):
    """The library takes the name of one of ours, in whose place the script finds it."""
    library = library.rename(tmp_path / "SyntheticCTLib")
    for file in library.iterdir():
        file.write_text("import DoseReadyLib\n" + file.read_text().replace("OursLib", library.name))
    script = "import numba; from SyntheticCTLib.kernels import kernel; print(kernel(1))"
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if names_its_cache else {}
    assert printed_by(script, tmp_path, **environment) == 2
    (library / "constants.py").write_text("FACTOR = 3")
    assert printed_by(script, tmp_path, **environment) == 3


def test_a_read_only_installation_works_without_a_home_and_leaves_nothing(library, tmp_path):
    """A file in a folder's place stops even an administrator from writing there."""
    (library / "__pycache__").touch()
    (temporary := tmp_path / "temporary").mkdir()
    no_home = str(library / "__pycache__")
    assert kernel_of_one(library, HOME=no_home, USERPROFILE=no_home, TMPDIR=str(temporary)) == 2
    assert not list(temporary.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a file's name any bytes")
def test_a_name_in_an_old_encoding_is_refused_and_any_other_works(tmp_path):
    write_image(sitk.Image([2, 2, 2], sitk.sitkInt16), path := tmp_path / "肺 Müller" / "肺.mha")
    assert read_image(path).GetSize() == (2, 2, 2)
    with pytest.raises(InputError, match="old encoding"):
        read_image(path.rename(tmp_path / os.fsdecode(b"M\xfcller.mha")))


def test_a_result_is_printed_to_a_windows_pipe_that_lacks_its_characters(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(convert, "run", lambda arguments: Outcome({}, "2 × 肺 ≥ 5"))
    assert main(["convert", "in.mha", "out.mha"]) == 0
    assert pipe.buffer.getvalue().decode("cp1252").strip() == r"2 × \u80ba \u2265 5"
