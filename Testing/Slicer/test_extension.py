"""The build files, the archive, and loading the modules."""

import ast
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import slicer

from Testing.real_data import DATA_FOLDER
from Testing.Slicer.stand_ins import packaging, scripted_module, widgets

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("Common", "DoseEvaluation", "ScatterCorrection", "SyntheticCT")

# The part of Slicer's build system that our CMake files talk to. It writes down what it is given.
SLICER_CONFIG = """
set(Slicer_USE_FILE "${CMAKE_CURRENT_LIST_DIR}/Empty.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${Slicer_USE_FILE}")
set(Slicer_EXTENSION_CPACK "${Slicer_USE_FILE}")
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    file(APPEND "${CMAKE_BINARY_DIR}/shipped.txt" "${CMAKE_CURRENT_SOURCE_DIR}/${file}\\n")
  endforeach()
endmacro()
"""


def package(*options):
    return subprocess.run([sys.executable, ROOT / "run.py", "package", *options], capture_output=True, text=True)


def source_files():
    files = (path for module in MODULES for path in (ROOT / module).rglob("*") if path.is_file())
    return {f for f in files if "__pycache__" not in f.parts and f.name != "CMakeLists.txt" and f.name[0] != "."}


def stand_in_slicer(folder):
    command = f'"{sys.executable}" -m Testing.Slicer.stand_ins'
    if os.name == "nt":
        (folder / "Slicer.bat").write_text(f'@cd /d "{ROOT}" && {command} %*')
        return folder / "Slicer.bat"
    (folder / "Slicer").write_text(f'#!/bin/sh\ncd "{ROOT}" && exec {command} "$@"')
    (folder / "Slicer").chmod(0o755)
    return folder / "Slicer"


def test_cmake_hands_every_source_file_to_slicers_build_system(tmp_path, program):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "Empty.cmake").touch()
    # Nothing is compiled, so the machine needs no compiler.
    (tmp_path / "Project.cmake").write_text(
        f'project(Outer NONE)\nmacro(project)\nendmacro()\nadd_subdirectory("{ROOT.as_posix()}" inner)'
    )
    (tmp_path / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.20)\ninclude(Project.cmake)")
    command = [program("cmake"), "-Wno-dev", "-S", tmp_path, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert set(map(Path, (tmp_path / "build" / "shipped.txt").read_text().splitlines())) == source_files()


@pytest.mark.parametrize(
    ("options", "inside"),
    [
        (["--platform", "linux"], "{}/Slicer-5.12"),
        (["--platform", "win", "--slicer-version", "5.14"], "{}/Slicer-5.14"),
        (["--platform", "macosx"], "Slicer.app/Contents/Extensions-34627/DoseReady/{}/Slicer-5.12"),
    ],
)
def test_the_archive_has_the_layout_that_the_extension_manager_installs(tmp_path, options, inside):
    archive = package("--out", tmp_path, *options).stdout.strip()
    entries = []
    assert slicer.vtkArchive.ListArchive(archive, entries)
    top = entries[0].split("/")[0]
    assert top not in ("", ".") and not entries[0].endswith("/")
    assert all(entry.startswith(f"{top}/") for entry in entries)
    (description,) = (entry for entry in entries if entry.endswith(".s4ext"))
    assert description == f"{top}/{inside.format('share')}/DoseReady.s4ext"
    lines = dict(line.split(" ", 1) for line in zipfile.ZipFile(archive).read(description).decode().splitlines())
    assert (lines["category"], lines["depends"]) == ("Radiotherapy", "SlicerRT")
    modules = f"{top}/{inside.format('lib')}/qt-scripted-modules/"
    shipped = [entry.removeprefix(modules) for entry in entries if entry.startswith(modules)]
    assert sorted(shipped) == sorted("/".join(file.relative_to(ROOT).parts[1:]) for file in source_files())


@pytest.mark.parametrize(
    ("options", "way_out"),
    [
        (["--slicer-version", "5.10.0"], "5.12 or later"),
        (["--slicer-version", "5.14.0", "--platform", "macosx"], "--revision"),
    ],
)
def test_an_archive_that_would_install_no_module_is_refused(tmp_path, options, way_out):
    run = package("--out", tmp_path, *options)
    assert (run.returncode, list(tmp_path.iterdir())) == (2, [])
    assert way_out in run.stderr


def test_the_catalogue_entry_agrees_with_the_build():
    entry = json.loads((ROOT / "Extension" / "DoseReady.json").read_text())
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text()))
    assert entry["$schema"] and entry["scm_url"]
    assert (entry["category"], entry["build_dependencies"]) == (cmake["CATEGORY"], cmake["DEPENDS"].split())


def test_loading_the_modules_imports_nothing_that_slicer_has_not_loaded_already(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, slicer\n"
        "print(sorted(slicer.app.modules))\n"
        "print([name for name in sys.modules if name.endswith(('Lib', 'SimpleITK', 'pydicom', 'scipy'))])"
    )
    folders = [ROOT / module for module in MODULES]
    command = [stand_in_slicer(tmp_path), "--python-script", tmp_path / "script.py", "--additional-module-paths"]
    printed = subprocess.run([*command, *folders], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["['DoseEvaluation', 'DoseReadyCommon', 'ScatterCorrection', 'SyntheticCT']", "[]"]


def test_the_self_tests_pass_in_an_application_that_has_only_slicers_packages(tmp_path):
    command = [sys.executable, ROOT / "Extension" / "self_tests.py", "--slicer", stand_in_slicer(tmp_path)]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "All self-tests passed."), run.stdout + run.stderr
    assert run.stdout.count("passed its self-test") == 3


def test_a_program_that_runs_no_self_test_is_no_pass():
    command = [sys.executable, ROOT / "Extension" / "self_tests.py", "--slicer", sys.executable]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1 and "before the self-tests did" in run.stdout


@pytest.fixture(scope="module")
def api():
    path = DATA_FOLDER.parent / "slicer-api.json"
    return json.loads(path.read_text()) if path.is_file() else pytest.skip(f"needs {path}")


@pytest.mark.parametrize("name", ["ctkCollapsibleButton", "ctkPathLineEdit", "qMRMLNodeComboBox", "qMRMLTableView"])
def test_a_stand_in_widget_has_only_members_of_the_real_one(api, name):
    real, stand_in = api["widgets"][name], getattr(widgets, name)
    methods = {signature.partition("(")[0] for signature in real["slots"] + real["invokables"]}
    values = {*real["properties"], *(value for values in real["enums"].values() for value in values)}
    values |= {"text"} if real["base"] == "QAbstractButton" else set()
    for member, value in vars(stand_in).items():
        if not member.startswith("_") and member not in ("connect", "staticMetaObject"):
            assert member in (methods - values if callable(value) else values), member
    assert set(getattr(stand_in, "_signals", ())) <= set(real["signals"])


def test_stand_in_functions_take_only_the_real_ones_parameters(api):
    real = api["python"]["slicer.ScriptedLoadableModule"]["classes"]
    pairs = [
        (getattr(packaging, n), api["python"]["slicer.packaging"]["functions"][n]) for n in ("pip_check", "pip_ensure")
    ]
    for name, methods in real.items():
        pairs += [(f, methods[m]) for m, f in vars(getattr(scripted_module, name)).items() if callable(f)]
    assert len(pairs) > 8
    for function, parameters in pairs:
        code = function.__code__
        assert set(code.co_varnames[: code.co_argcount]) <= {name.rstrip("=") for name in parameters}, function


def test_every_call_into_slicers_python_exists_there_with_those_keywords(api):
    calls = [
        (ast.unparse(node.func).rpartition("."), [keyword.arg for keyword in node.keywords])
        for file in source_files()
        if file.suffix == ".py"
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
    ]
    calls = [
        (api["python"][module], name, keywords) for (module, _, name), keywords in calls if module in api["python"]
    ]
    assert len(calls) > 15
    for module, name, keywords in calls:
        parameters = module["functions"][name] if name in module["functions"] else module["classes"][name]["__init__"]
        assert "**kwargs" in parameters or set(keywords) <= {parameter.rstrip("=") for parameter in parameters}, name
