import json
import os
import re
import subprocess
import sys

import pytest

from DoseEvaluationLib import plans
from DoseReadyLib.dicom import structure_set
from DoseReadyLib.errors import InputError
from Testing.Inputs.samples import SAMPLES


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_what_passes_a_limit_is_refused_within_a_gigabyte(tmp_path, pytestconfig):
    # Each thread's stack and buffers count against the cap.
    one_thread = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "NUMBA")}
    environment = os.environ | one_thread | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
    command = [sys.executable, "-m", "Testing.Inputs.oversized", tmp_path]
    child = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    found = json.loads(child.stdout)
    assert found and {name: said for name, (said, cause) in found.items() if not re.search(cause, said)} == {}


@pytest.mark.parametrize(
    ("name", "module", "things", "count"),
    [
        ("ion_plan", plans, "spots", 25),
        ("photon_plan", plans, "control points", 3),
        ("structure_set", structure_set, "contour points", 24),
    ],
)
def test_the_limits_that_only_a_vast_file_reaches_count_what_it_holds(
    tmp_path, monkeypatch, name, module, things, count
):
    read = SAMPLES[name](tmp_path)
    monkeypatch.setattr(module, f"MOST_{things.upper().replace(' ', '_')}", count - 1)
    with pytest.raises(InputError, match=f"{count} {things}, and the limit is {count - 1}"):
        read()
