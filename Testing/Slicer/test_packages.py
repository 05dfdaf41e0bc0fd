"""What each job needs, and how it gets into Slicer's Python."""

import os
import re
import subprocess
import sys
import tomllib
import types
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import grimp
import pytest
import slicer
from packaging.requirements import Requirement

from DoseEvaluationLib import tasks as evaluation_tasks
from DoseReadyLib.caches import LIBRARIES
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene import interpreter, packages, sample_data
from DoseReadyLib.worker import task
from DoseReadyLib.worker.task import BUNDLED, INSTALLED_ON_DEMAND, Task
from ScatterCorrectionLib import tasks as scatter_tasks
from SyntheticCTLib import tasks as synthesis_tasks

TASKS = [
    value
    for module in (evaluation_tasks, synthesis_tasks, scatter_tasks, sample_data)
    for value in vars(module).values()
    if isinstance(value, Task)
]
NEEDY = Task("unused", ("numba", "jinja2", "matplotlib"))


@pytest.fixture(scope="module")
def needs():
    """The distributions that a module can come to import, and the modules of ours on the way."""
    graph = grimp.build_graph(*LIBRARIES, include_external_packages=True, cache_dir=None)
    distributions = metadata.packages_distributions()

    def of(module):
        reached, pending = set(), {module}
        while pending:
            name = pending.pop()
            reached.add(name)
            found = graph.find_modules_directly_imported_by(name) | {name.rpartition(".")[0] or name}
            if name == "SyntheticCTLib.methods.protocol":  # It imports a method by its name.
                found |= graph.find_children("SyntheticCTLib.methods")
            pending |= found - reached
        outside = {name for name in reached if name.partition(".")[0] not in (*LIBRARIES, *sys.stdlib_module_names)}
        return {distributions.get(name, [name])[0].lower() for name in outside}, reached

    return of


@pytest.fixture
def pip(monkeypatch):
    """A Slicer that has none of our packages but jinja2. Lists what it is asked to install, and the constraints."""
    calls = []

    def pip_ensure(requirements, constraints, requester):
        calls.append((requirements, constraints.read_text().splitlines()))

    monkeypatch.setattr(slicer.packaging, "pip_check", lambda text: text.startswith("jinja2"))
    monkeypatch.setattr(slicer.packaging, "pip_ensure", pip_ensure)
    return calls


@pytest.mark.parametrize("one", TASKS, ids=lambda one: one.module)
def test_a_task_names_the_packages_that_it_imports(one, needs):
    imported, reached = needs(one.module)
    imported -= {"llvmlite"}  # numba brings it along.
    if one is synthesis_tasks.SYNTHESIZE:
        imported -= {"scikit-learn"}  # A forest loads it only to be fitted.
    if one.module.startswith("SyntheticCTLib"):
        one = synthesis_tasks.for_methods(one, "unet")
    if "ScatterCorrectionLib.inputs" in reached:  # It loads a model only if one is given.
        one = scatter_tasks.with_network(one)
    assert imported <= {name.lower() for name in one.oldest_versions()}, "Add them to it in tasks/__init__.py."
    assert not [name for name in reached if ".scene" in name]


def test_the_versions_asked_for_are_the_projects_requirements():
    project = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())["project"]
    required = {
        requirement.name: str(requirement.specifier) for requirement in map(Requirement, project["dependencies"])
    }
    assert {name: f">={oldest}" for name, oldest in (BUNDLED | INSTALLED_ON_DEMAND).items()}.items() <= required.items()


def test_the_installation_guide_lists_every_package():
    guide = (Path(__file__).resolve().parents[2] / "docs" / "common.md").read_text(encoding="utf-8")
    listed = re.search(r"```text\n(.*?)```", guide, re.DOTALL)[1].split()
    assert listed == [f"{name}>={oldest}" for name, oldest in INSTALLED_ON_DEMAND.items()]


def test_only_missing_packages_are_asked_for_and_all_others_are_held_at_their_versions(pip):
    assert packages.install_missing(NEEDY)
    ((requirements, constraints),) = pip
    assert requirements == [f"{name}>={INSTALLED_ON_DEMAND[name]}" for name in ("numba", "matplotlib")]
    pins = {line.lower() for line in constraints}
    assert {f"{name.lower()}=={metadata.version(name)}" for name in (*BUNDLED, "vtk", "packaging")} <= pins
    assert not [pin for pin in pins if pin.startswith(("numba=", "matplotlib="))]


def test_pip_itself_refuses_to_replace_a_bundled_package_under_those_constraints(pip, tmp_path):
    packages.install_missing(NEEDY)
    (tmp_path / "constraints.txt").write_text("\n".join(pip[0][1]))
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-index", "-c", tmp_path / "constraints.txt"]
    run = subprocess.run([*command, "numpy<2"], capture_output=True, text=True)
    assert run.returncode and f"(constraint) numpy=={metadata.version('numpy')}" in run.stdout


def test_a_task_whose_packages_are_there_asks_nothing(pip):
    assert not packages.install_missing(Task("unused", ("jinja2",)))
    assert not pip


def test_nothing_is_installed_for_jobs_that_run_in_another_python(pip):
    interpreter.use_interpreter(sys.executable)
    interpreter.worker_for(NEEDY)
    assert not pip


@pytest.mark.parametrize(
    ("failure", "way_out"),
    [(RuntimeError("declined"), "accept their installation"), (subprocess.CalledProcessError(1, "pip"), "internet")],
)
def test_a_declined_or_failed_installation_says_what_to_do(pip, monkeypatch, failure, way_out):
    def pip_ensure(*_, **__):
        raise failure

    monkeypatch.setattr(slicer.packaging, "pip_ensure", pip_ensure)
    with pytest.raises(InputError, match=f"numba, matplotlib.*{way_out}"):
        packages.install_missing(NEEDY)


@pytest.fixture
def network_task(monkeypatch):
    monkeypatch.setitem(task.INSTALLED_ON_DEMAND, "torch", "2.4")
    return Task("unused", ("torch", "numba"))


@pytest.mark.parametrize("is_accepted", [True, False])
def test_torch_comes_through_the_pytorch_extension_under_the_same_constraints(
    pip, monkeypatch, network_task, is_accepted
):
    asked = {}

    def installTorch(askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        constraints = Path(url2pathname(urlparse(os.environ["PIP_CONSTRAINT"]).path)).read_text()
        asked.update(asks=askConfirmation, versions=torchVersionRequirement, holds_numpy="numpy==" in constraints)
        return object() if is_accepted else None

    extension = types.SimpleNamespace(PyTorchUtilsLogic=lambda: types.SimpleNamespace(installTorch=installTorch))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.setattr(slicer.modules, "pytorchutils", object(), raising=False)
    monkeypatch.delenv("PIP_CONSTRAINT", raising=False)
    if is_accepted:
        packages.install_missing(network_task)
    else:
        with pytest.raises(InputError):
            packages.install_missing(network_task)
    assert asked == {"asks": True, "versions": ">=2.4", "holds_numpy": True}
    assert [requirements for requirements, _ in pip] == [[f"numba>={INSTALLED_ON_DEMAND['numba']}"]] * is_accepted
    assert "PIP_CONSTRAINT" not in os.environ


def test_without_that_extension_torch_comes_through_pip(pip, network_task):
    packages.install_missing(network_task)
    assert "torch>=2.4" in pip[0][0]
