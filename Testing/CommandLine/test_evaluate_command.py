import json
from pathlib import Path

import numpy as np
import pytest

from DoseReadyLib.files import write_image
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, cube, on_grid, plateau, water_hu


@pytest.fixture
def folder(tmp_path, monkeypatch):
    far = on_grid(water_hu())
    far.SetOrigin((1000, 0, 0))
    images = {
        "ct": on_grid(water_hu() + 1000 * (np.hypot(X_MM - 36, Y_MM) < 14)),
        "water": on_grid(water_hu()),
        "far": far,
        "gtv": cube("gtv").mask,
        "a": plateau(50),
        "b": plateau(50.5),
    }
    for name, image in images.items():
        write_image(image, tmp_path / f"{name}.mha")
    (tmp_path / "cut.mha").write_bytes((tmp_path / "ct.mha").read_bytes()[:5000])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_plan_that_was_made_gives_the_same_verdict_when_it_is_given_back(doseready, folder):
    words = "evaluate --reference ct.mha --test water.mha --structures gtv.mha --dose-spacing-mm 4 --json"
    made = doseready(*f"{words} --out first".split()).json
    given = doseready(*f"{words} --out second --plan first/plan.dcm --bone-probe on".split()).json
    assert made["verdict"] == given["verdict"] == "fail"
    assert [c["value"] for c in given["checks"]] == pytest.approx([c["value"] for c in made["checks"]], abs=0.05)
    assert "on a generic machine, with stopping power from a generic" in Path(made["report"]).read_text(
        encoding="utf-8"
    )
    assert json.loads((folder / "first" / "results.json").read_text())["checks"] == made["checks"]
    assert not (folder / "second" / "plan.dcm").exists()


def test_ready_doses_print_the_verdict_and_each_check(doseready, folder):
    words = "evaluate --reference ct.mha --test water.mha --structures gtv.mha --doses a.mha b.mha --out out"
    run = doseready(*words.split())
    assert run.code == 0
    assert run.out.startswith("Verdict: pass.")
    assert "+1.00%" in run.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--test missing.mha", "missing.mha"),
        ("--test cut.mha", "truncated"),
        ("--test a.mha", "a.mha"),
        ("--test far.mha", "do not overlap"),
        ("--test ct.mha --plan ct.mha", "ct.mha"),
        ("--test ct.mha --structures gtv.mha --target PTV", 'no structure "PTV"'),
        ("--test ct.mha --doses ct.mha b.mha", "ct.mha"),
        ("--test ct.mha --modality photon --bone-probe on", "photons do not have"),
        ("--test ct.mha --out . --overwrite", "would replace the input"),
        ("--test ct.mha --out a.mha --overwrite", "needs a folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(doseready, folder, words, cause):
    before = sorted(folder.iterdir())
    assert cause in doseready("evaluate", "--reference", "ct.mha", "--out", "out", *words.split()).refusal
    assert sorted(folder.iterdir()) == before
