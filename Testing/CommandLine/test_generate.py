import json

import pytest

from DoseReadyLib.files import read_image, read_structures
from DoseReadyLib.images import same_grid
from DoseReadyLib.provenance import SIMULATED, provenance_of
from SyntheticCTLib.cohort import read_cohort


@pytest.mark.parametrize("aligned", [False, True])
def test_a_generated_cohort_is_one_that_training_reads_and_is_labelled_simulated(doseready, tmp_path, aligned):
    options = ["--site", "head", "--contrasts", "ute1,in-phase", "--patients", 2, "--spacing-mm", 6, "--json"]
    run = doseready("generate", *options, *["--aligned"] * aligned, "--out", tmp_path)
    assert run.code == 0
    cases = read_cohort(tmp_path)
    assert [case.name for case in cases] == json.loads(run.out)["patients"]
    assert [case.name for case in cases] == ["simulated-head-001", "simulated-head-002"]
    assert {path.name for path in cases[0].mrs} == {"mr_ute1.mha", "mr_in-phase.mha"}
    mr, ct = read_image(cases[0].mrs[0]), read_image(cases[0].ct)
    assert same_grid(mr, ct) == aligned
    assert SIMULATED in provenance_of(mr).notes and SIMULATED in provenance_of(ct).notes
    assert read_structures(cases[0].ct.with_name("structures.dcm")).named("PTV").kind == "PTV"


def test_an_unknown_contrast_is_refused_with_the_known_ones_and_nothing_is_written(doseready, tmp_path):
    run = doseready("generate", "--contrasts", "t1,flair", "--out", tmp_path / "cohort")
    assert run.code != 0 and "opposed-phase" in run.err
    assert not list(tmp_path.iterdir())
