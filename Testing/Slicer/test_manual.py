"""The README and the tutorials run as they are written, and the other pages agree with the program."""

import ast
import functools
import importlib
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest

from doseready.commands import COMMANDS
from doseready.main import _parser, main
from DoseReadyLib.files import read_image
from DoseReadyLib.images import values_of
from Testing import figures
from Testing.figures import ROOT
from Testing.manual import (
    PAGES,
    README,
    anchors_in,
    blocks_in,
    commands_in,
    links_in,
    prose_of,
    shapes_of,
    text_of,
)

DOCS = ROOT / "docs"
MODULES = {"synthesis": "SyntheticCT", "scatter": "ScatterCorrection", "evaluation": "DoseEvaluation"}
"""By the name that the console examples give to each one's logic."""
MODULE_PAGES = [DOCS / name for name in ("synthetic-ct.md", "scatter-correction.md", "dose-evaluation.md")]
REFERENCE_PAGES = [*MODULE_PAGES, DOCS / "common.md"]
QUICK_COMMANDS = {
    *("convert", "synthesize", "drr", "attenuation-map", "recalculate", "range", "compare-images", "dvh", "gamma")
}
COARSE = {"--dose-spacing-mm": "5", "--spacing": "8", "--virtual-spacing-mm": "8", "--registration-spacing-mm": "8"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def options_of(command):
    parser = _parser(command)._subparsers._group_actions[0].choices[command]
    return set(parser._option_string_actions)


def coarse(words):
    """The README and the reference pages are written for a clinic's voxels, which would take minutes."""
    return [*words, *(word for pair in COARSE.items() if pair[0] in options_of(words[0]) for word in pair)]


def library(module, name):
    return importlib.import_module(f"{module}Lib.scene.{name}")


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.fixture
def follow(doseready, tmp_path, monkeypatch):
    """Does what a page says, in an empty folder. Returns the names that its Python has set."""
    monkeypatch.chdir(tmp_path)
    for module in MODULES.values():
        monkeypatch.syspath_prepend(ROOT / module)

    def run(page):
        names, printed = {}, ""
        for block in blocks_in(page):
            if block.file_name:
                Path(block.file_name).write_text(block.text, encoding="utf-8")
            elif block.mark == "output":
                assert shapes_of(block.text) <= shapes_of(printed), printed
            elif block.language == "python":
                exec(block.text, names)
            else:
                assert len(block.commands) == len(block.text.splitlines())
                runs = [doseready(*words) for words in block.commands]
                assert not any(run.code for run in runs), [run.err for run in runs if run.code]
                printed = "".join(run.out for run in runs)
        return names

    return run


@pytest.fixture(scope="module")
def examples_files(tmp_path_factory):
    """A small pelvis, under the names that the README and the reference pages use."""
    folder = tmp_path_factory.mktemp("examples")
    steps = """
        generate --patients 1 --spacing-mm 6 --aligned --out made
        convert PATIENT/mr_t1.mha mr --modality MR
        convert PATIENT/ct.mha ct --patient-from mr
        convert PATIENT/structures.dcm RS.dcm --patient-from ct
        convert PATIENT/PTV.mha gtv.nii.gz
        synthesize mr --out sct
        plan ct --structures RS.dcm --gantry-angles 90 --dose-spacing-mm 5 --out RN.dcm
        plan ct --structures RS.dcm --modality photon --beams 1 --dose-spacing-mm 5 --out RP.dcm
        recalculate RN.dcm ct --dose-spacing-mm 5 --out RD.dcm
        recalculate RN.dcm sct --dose-spacing-mm 5 --out RD2.dcm
        simulate ct --frames 90 --columns 48 --voxel-mm 6 --photons 20000 --scatter-step-deg 30 --out scan
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for step in steps.replace("PATIENT", "made/simulated-pelvis-001").strip().splitlines():
            assert main(step.split()) == 0, step
    shutil.rmtree(folder / "made")
    return folder


def test_the_readmes_commands_end_in_a_report_and_a_ct(doseready, examples_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples_files, tmp_path / "patient"))
    for words in commands_in(README):
        run = doseready(*coarse(words))
        assert run.code == 0, run.err
    assert read_json("report/results.json")["verdict"] in ("pass", "fail")
    hu = values_of(read_image("daily-ct", "CT"))
    assert abs(hu[(hu > -200) & (hu < 200)].mean()) < 60


def test_the_mr_only_tutorial_commissions_a_model_and_checks_a_patient_without_a_ct(follow):
    names = follow(DOCS / "tutorials" / "mr-only.md")
    assert read_json("study/results.json")["verdict"] == "pass"
    assert {"ap.dcm", "left.dcm"} <= {path.name for path in Path("drrs").iterdir()}
    assert names["result"].summary["images"]["mae_hu"] < 45
    assert "simulated" in Path("protons.html").read_text(encoding="utf-8")


def test_the_cone_beam_tutorial_brings_soft_tissue_back_to_its_hu(follow, doseready):
    names = follow(DOCS / "tutorials" / "cone-beam.md")
    raw, corrected = (
        doseready("compare-images", "truth_phase00.mha", name, "--json").json["tissues"]["soft_tissue"]["me_hu"]
        for name in ("raw.mha", "day_phase00.mha")
    )
    assert raw < -200 and abs(corrected) < 30
    assert len(read_json("result/results.json")["phases"]) == 4
    assert names["phases"].GetNumberOfDataNodes() == 4 and Path("4d-ct", "phase03").is_dir()


def test_the_two_doses_tutorial_finds_that_protons_go_too_far_without_bone(follow):
    names = follow(DOCS / "tutorials" / "two-doses.md")
    assert all(6 < beam["median_shift_mm"] < 10 for beam in read_json("range/range.json")["beams"])
    assert names["gamma"]["pass_percent"] < 95


def test_the_reference_pages_quick_commands_run_where_their_files_are_at_hand(
    doseready, examples_files, tmp_path, monkeypatch
):
    ran = set()
    quick = [words for page in REFERENCE_PAGES for words in commands_in(page) if words[0] in QUICK_COMMANDS]
    for number, words in enumerate(words for words in quick if not {"--model", "--machine"} & set(words)):
        monkeypatch.chdir(shutil.copytree(examples_files, tmp_path / str(number)))
        run = doseready(*coarse(words))
        assert run.code == 0 or "does not exist" in run.refusal, words
        ran |= {words[0]} if run.code == 0 else set()
    assert ran == QUICK_COMMANDS


def test_the_examples_without_slicer_run(examples_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples_files, tmp_path / "patient"))
    for block in (block for page in REFERENCE_PAGES for block in blocks_in(page)):
        if block.language == "python" and "Lib." in block.text:
            exec(block.text, {})
    assert Path("result", "report.html").is_file() and read_json("generic.json")["radiation"] == "photon"


@each_page
def test_every_command_is_one_that_the_parser_takes(page):
    for words in commands_in(page):
        assert _parser(words[0]).parse_args(words).command == words[0]
        assert {word for word in words if word.startswith("--")} <= options_of(words[0])  # and is not abbreviated


@pytest.mark.parametrize("page", [page for page in PAGES if page != figures.PAGE], ids=lambda page: page.name)
def test_every_option_in_the_text_exists(page):
    of_run_py = {"--revision"}
    named = {option for code in re.findall(r"`([^`]*)`", prose_of(page)) for option in re.findall(r"--[\w-]+", code)}
    assert named <= of_run_py.union(*map(options_of, COMMANDS))


def test_every_command_has_an_example_on_a_reference_page():
    shown = {words[0] for page in REFERENCE_PAGES for words in commands_in(page)}
    assert shown | {"demo"} == set(COMMANDS) and "python3 run.py demo" in text_of(README)


@pytest.mark.parametrize(("name", "page"), list(zip(MODULES, MODULE_PAGES, strict=True)), ids=list(MODULES))
def test_every_job_of_a_panel_is_named_and_has_a_console_example(name, page):
    text = text_of(page) + text_of(DOCS / "common.md")
    for form in library(MODULES[name], "forms").forms():
        assert form.title in text and f"{name}.{form.method}(" in text


@pytest.mark.parametrize("name", MODULES)
def test_every_console_call_fits_its_method_and_its_settings(name):
    logic = getattr(library(MODULES[name], "logic"), f"{MODULES[name]}Logic")
    forms = {form.method: form for form in library(MODULES[name], "forms").forms()}
    sources = [block.text for page in REFERENCE_PAGES for block in blocks_in(page) if block.language == "python"]
    calls = [node for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    for call in (call for call in calls if ast.unparse(call.func).rpartition(".")[0] == name):
        keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg != "wait"}
        bound = inspect.signature(getattr(logic, call.func.attr)).bind(None, *call.args, **keywords)
        settings = {key: ast.literal_eval(value) for key, value in bound.arguments.get("settings", {}).items()}
        for key, value in settings.items():
            described = {one.name: one for kind in forms[call.func.attr]._settings for one in kind.describe()}
            described[key].checked(value)


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert len(set(anchors_in(page))) == len(anchors_in(page))
    for link in links_in(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.is_file() and (not anchor or anchor in anchors_in(target)), link


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    assert {page for page in PAGES if DOCS in page.parents} <= {ROOT / link for link in links_in(README)}
    assert set((DOCS / "images").iterdir()) <= {(p.parent / link).resolve() for p in PAGES for link in links_in(p)}


@pytest.mark.parametrize("kind", figures.PACKAGES)
def test_every_measurement_has_one_block_under_its_command(kind):
    block = rf"`python3 run\.py {kind} (\w+)`\n\n<!-- {kind} \1 -->.*?<!-- /{kind} \1 -->"
    assert sorted(re.findall(block, text_of(figures.PAGE), re.DOTALL)) == sorted(figures.measurements(kind))
