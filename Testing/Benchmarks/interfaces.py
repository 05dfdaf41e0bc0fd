"""The main jobs through the command line, the console and the panel."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk
import slicer

from DoseReadyLib.files import write_image
from DoseReadyLib.phantoms.pelvis import MR_EXTENT_MM, generate_pelvis
from Testing.Benchmarks._peers import timed
from Testing.figures import ROOT, markdown_table
from Testing.Slicer.scenes import add_node
from Testing.Slicer.stand_ins import application

SIZES = {"small": (105, 72, 45), "large": (256, 256, 120)}
SCANS = {"small": (180, 128), "large": (660, 512)}
"""Frames and columns."""
TRAINING_SPACING_MM = 2.0
FOREST = ("--method", "forest", "--trees", 24, "--passes", 2, "--samples", 50_000)
BUDGET_S = 280
COLUMNS = [(interface, call) for interface in ("command line", "console", "panel") for call in ("first", "later")]
# By importance, in case time runs out. A later call in Slicer has to follow one of the same job.
ROUNDS = (
    [("command line", "first")],
    [("console", "first"), ("console", "later"), ("panel", "later")],
    [("panel", "first")],
    [("command line", "later")],
)
# A child's peak memory starts at its parent's size, so a small process stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak)
"""


@dataclass(frozen=True)
class Job:
    title: str
    module: str
    method: str
    images: dict[str, str]
    """The name of a patient's image, by the argument that takes it."""
    output: str
    model: Path | None = None

    def paths(self, folder):
        """What Slicer too reads from files."""
        scan = {"scan": folder / "scan"} if self.method == "reconstruct" else {}
        return scan | ({"model": self.model} if self.model else {})

    def words(self, folder):
        """Only `evaluate` names its inputs."""
        options = [[f"--{role}"] * (self.method == "evaluate") for role in self.images]
        inputs = [[*option, folder / f"{name}.mha"] for option, name in zip(options, self.images.values(), strict=True)]
        model = ["--model", self.model] if self.model else []
        named = (word for words in inputs for word in words)
        scan = [folder / "scan"] * (self.method == "reconstruct")
        return [self.method, *scan, *named, *model, "--out", folder / self.output, "--overwrite"]


def measure(work, sizes=SIZES):
    deadline = time.monotonic() + BUDGET_S
    jobs = _jobs(_model(work))
    folders = {name: _patient(work / name, size, SCANS[name]) for name, size in sizes.items()}
    for job in jobs:  # Compiles the loops.
        command_line(*job.words(next(iter(folders.values()))))
    help_s, help_bytes = min(command_line("--help") for _ in range(3))
    with tempfile.TemporaryDirectory() as settings:
        application.start(settings)
        slicer.app.load_modules(
            [ROOT / name for name in ("Common", "DoseEvaluation", "ScatterCorrection", "SyntheticCT")]
        )
        cases = {
            (f"{name}, {' × '.join(map(str, sizes[name]))}", job.title): (job, folders[name])
            for name in sizes
            for job in jobs
        }
        rows = list(_rows(cases, deadline))
        _stop_worker()
    header = ["patient, voxels", "job", *(f"{interface}, {call}" for interface, call in COLUMNS), "peak memory (GB)"]
    return "\n\n".join(
        [
            f"Wall time in seconds of single calls on {os.cpu_count()} cores, on simulated pelvises at the default "
            "settings, with the loops compiled beforehand. The forest has 24 trees in 2 passes, and works on 2 mm "
            "voxels. The cone-beam scans have 180 frames of 128² and 660 of 512² pixels. Each command starts "
            "Python and reads and writes files. In Slicer the first call starts the "
            "job's process and later ones reuse it; the time ends when the nodes are in the scene, which is the "
            "tests' scene and not the desktop application. Peak memory is the command line's. "
            "A call that would take the run past five minutes is left out, and shows a dash.",
            markdown_table(header, rows),
            f"`doseready --help` takes {help_s:.2f} s and {help_bytes / 1e6:.0f} MB.",
        ]
    )


def _jobs(model):
    judged = {"reference": "ct", "test": "bulk", "structures": "PTV"}
    return [
        Job("synthesize, bulk", "SyntheticCT", "synthesize", {"mr": "mr"}, "bulk.mha"),
        Job("synthesize, forest", "SyntheticCT", "synthesize", {"mr": "mr"}, "forest.mha", model),
        Job("align", "SyntheticCT", "align", {"mr": "mr", "ct": "posed"}, "aligned.mha"),
        Job("evaluate", "DoseEvaluation", "evaluate", judged, "report"),
        Job("reconstruct, kernels and FDK", "ScatterCorrection", "reconstruct", {}, "cone-beam.mha"),
    ]


def _model(work):
    for seed in (1, 2):
        patient = generate_pelvis(seed, TRAINING_SPACING_MM)
        for name, image in {"mr": patient.mr, "ct": patient.ct}.items():
            write_image(image, work / "cohort" / str(seed) / f"{name}.mha", True)
    command_line("train", work / "cohort", *FOREST, "--no-deformable", "--out", work / "model", "--overwrite")
    return work / "model"


def _patient(folder, size, scan):
    patient = generate_pelvis(3, [extent_mm / voxels for extent_mm, voxels in zip(MR_EXTENT_MM, size, strict=True)])
    target = patient.structures.named("PTV").mask
    for name, image in {"mr": patient.mr, "ct": patient.ct, "posed": patient.planning_ct, "PTV": target}.items():
        write_image(image, folder / f"{name}.mha", True)
    if not (folder / "scan").exists():
        quick = ("--voxel-mm", 3, "--photons", 20_000, "--scatter-step-deg", 30)
        detector = ("--frames", scan[0], "--columns", scan[1])
        command_line("simulate", folder / "ct.mha", "--out", folder / "scan", *detector, *quick)
    return folder


def _rows(cases, deadline):
    seconds, peak_bytes = {key: {} for key in cases}, {}
    for key, (interface, call) in ((key, column) for columns in ROUNDS for key in cases for column in columns):
        taken, (job, folder) = seconds[key], cases[key]
        is_cold = interface != "command line" and call == "later" and ("console", "first") not in taken
        if taken and (is_cold or time.monotonic() + 1.2 * max(taken.values()) > deadline):
            continue
        if interface == "command line":
            taken[interface, call], peak_bytes[key] = command_line(*job.words(folder))
        else:
            taken[interface, call] = _in_slicer(job, folder, interface, call)
    for key, taken in seconds.items():
        times = [f"{taken[column]:.1f}" if column in taken else "–" for column in COLUMNS]
        yield [*key, *times, f"{peak_bytes[key] / 1e9:.2f}"]


def command_line(*words):
    """The seconds, and the peak memory in bytes."""
    command = [sys.executable, "-S", "-c", METER, sys.executable, "-m", "doseready", *map(str, words)]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        raise SystemExit(f"doseready {words[0]} failed:\n{finished.stderr}")
    return tuple(map(float, finished.stdout.split()))


def _in_slicer(job, folder, interface, call):
    from DoseReadyLib.scene.panel.driving import apply

    slicer.mrmlScene.Clear()
    panel = slicer.util.getModuleWidget(job.module).panel
    nodes = {role: _node(folder, name) for role, name in job.images.items()}
    if call == "first":
        _stop_worker()
    if interface == "console":
        return timed(lambda: getattr(panel.logic, job.method)(**nodes, **job.paths(folder)), 1)[1].wall_s
    for name, path in job.paths(folder).items():
        panel.forms[job.method].fields[name].widget.setCurrentPath(str(path))
    return timed(lambda: apply(panel, job.method, **nodes), 1)[1].wall_s


def _node(folder, name):
    kind = "LabelMap" if name == "PTV" else "Scalar"
    return add_node(sitk.ReadImage(folder / f"{name}.mha"), name, f"vtkMRML{kind}VolumeNode")


def _stop_worker():
    from DoseReadyLib.scene.interpreter import stop_worker

    stop_worker()
