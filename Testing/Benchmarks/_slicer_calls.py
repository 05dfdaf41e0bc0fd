"""A job through the console's logic and through the panel, in the tests' scene."""

import dataclasses
import json
import os
import tempfile
from contextlib import contextmanager
from unittest import mock

import slicer

from DoseReadyLib.files import read_image, read_structures
from DoseReadyLib.phases import read_phases
from DoseReadyLib.worker.process import WorkerProcess
from Testing.Benchmarks import _timed_task
from Testing.Benchmarks._commands import empty_output
from Testing.Benchmarks._peers import timed
from Testing.figures import ROOT
from Testing.Slicer.scenes import add_node, add_sequence
from Testing.Slicer.stand_ins import application

MODULES = ("DoseEvaluation", "ScatterCorrection", "SyntheticCT")


@contextmanager
def running_slicer():
    with tempfile.TemporaryDirectory() as settings, mock.patch.dict(os.environ, PYTHONPATH=str(ROOT)):
        application.start(settings)
        slicer.app.load_modules([ROOT / name for name in ("Common", *MODULES)])
        try:
            yield
        finally:
            stop_worker()


def stop_worker():
    from DoseReadyLib.scene import interpreter

    interpreter.stop_worker()


def in_slicer(job, folder, interface):
    """The "wall_s" until the result is in the scene, and the "calculation_s" within it."""
    from DoseReadyLib.scene.panel.driving import apply

    slicer.mrmlScene.Clear()
    empty_output(folder)
    panels = (slicer.util.getModuleWidget(module).panel for module in MODULES)
    panel = next(panel for panel in panels if job.method in panel.forms)
    form, log = panel.forms[job.method], folder / "out" / "seconds.txt"
    for name, value in job.values():
        _fill(form, name, value, folder)
    calls = {
        "console": lambda: getattr(panel.logic, job.method)(**form.arguments()),
        "panel": lambda: apply(panel, job.method),
    }
    with _timed_tasks(log):
        wall_s = timed(calls[interface], repeats=1)[1].wall_s
    return {"wall_s": wall_s, "calculation_s": sum(map(float, log.read_text().split()))}


def _timed_tasks(log):
    submit = WorkerProcess.submit

    def submit_timed(worker, task, folder):
        (folder / _timed_task.ORDER).write_text(f"{task.module}\n{log}", encoding="utf-8")
        submit(worker, dataclasses.replace(task, module=_timed_task.__name__), folder)

    return mock.patch.object(WorkerProcess, "submit", submit_timed)


def _fill(form, name, value, folder):
    from DoseReadyLib.scene.panel.fields import NodeField, PathField

    settings = {field.description.option: field for field in form.fields.values() if hasattr(field, "description")}
    field = form.fields.get("plan_file" if name == "plan" else name) or settings.get(name)
    if name == "out" and not (field and field.required):
        return
    if isinstance(field, NodeField):
        field.widget.setCurrentNode(_node(folder / value))
    elif isinstance(field, PathField):
        field.widget.setCurrentPath(str(folder / value))
    else:
        is_text = isinstance(getattr(field.widget, field._property), str)
        setattr(field.widget, field._property, value if is_text else json.loads(value))


def _node(path):
    from DoseReadyLib.scene.segments import add_segmentation

    if path.is_dir():
        phases = read_phases(path)
        return add_sequence(phases, path.name, range(len(phases)))[0]
    if path.suffix == ".dcm":
        return add_segmentation(read_structures(path), path.stem)
    return add_node(read_image(path), path.stem)
