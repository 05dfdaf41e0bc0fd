"""The pencil beam beside pyRadPlan's, and planning and recalculating a real leg."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan, Layer
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib import files
from DoseReadyLib.beam_geometry import BeamGeometry
from Testing.Benchmarks._peers import Timing, peer_python, run_peer, timed
from Testing.DoseEvaluation.protons import phantoms
from Testing.figures import markdown_table, real_data


def measure(work):
    python = peer_python("pyradplan", ["pyradplan==0.10.2"])
    rows = [_race(python, work, side_mm) for side_mm in (50, 100)]
    return "\n\n".join(
        [
            "Forward dose of the same spots and energies in a 200 mm cube of water, on a 2.5 mm grid, with each "
            "engine's generic machine. The quickest of three calls, in seconds: wall (CPU).",
            markdown_table(["target", "spots", "DoseReady", "pyRadPlan 0.10.2", "times as fast"], rows),
            "A real leg sarcoma 14 cm long (STS_014; Vallières et al., 2015, CC BY 3.0) at the default settings, "
            "finding the body outline included.",
            markdown_table(["job", "seconds: wall (CPU)"], _leg(work)),
        ]
    )


def _shown(timing):
    return f"{timing.wall_s:.2f} ({timing.cpu_s:.2f})"


def _race(python, work, side_mm):
    box = phantoms.grid((-100, -110, -100), (100, 100, 100), 2.5)
    ct = phantoms.painted(box, lambda x, y, z: np.where(y > -100, 0, -1000))
    body = phantoms.painted(box, lambda x, y, z: y > -100)
    target = phantoms.painted(box, lambda x, y, z: np.maximum(np.maximum(abs(x), abs(y)), abs(z)) < side_mm / 2)
    sitk.WriteImage(ct, work / "ct.mha")
    for name, mask in (("body", body), ("target", target)):
        sitk.WriteImage(sitk.Cast(mask, sitk.sitkUInt8), work / f"{name}.mha")
    answer = run_peer(python, Path(__file__).with_name("_pyradplan.py"), work, 0)
    spots = np.load(work / "spots.npy")
    by_energy = {float(energy): spots[spots[:, 2] == energy, :2] for energy in np.unique(spots[:, 2])}
    layers = tuple(Layer(energy, spots_mm, np.full(len(spots_mm), 1e6)) for energy, spots_mm in by_energy.items())
    beam = IonBeam("Beam 1", BeamGeometry(tuple(answer["isocentre_mm"]), 0.0), (answer["source_mm"],) * 2, layers)
    _, ours = timed(lambda: recalculate(IonPlan((beam,)), ct, DoseSettings(dose_spacing_mm=2.5), body))
    theirs = Timing(*answer["timing"])
    ratios = f"{theirs.wall_s / ours.wall_s:.1f} ({theirs.cpu_s / ours.cpu_s:.1f})"
    return [f"{side_mm} mm cube", len(spots), _shown(ours), _shown(theirs), ratios]


def _leg(work):
    case = real_data("sarcoma-leg") / "STS_014"
    ct, tumour = files.read_image(case / "ct.mha", "CT"), files.read_structures(case / "gtv.mha").structures[0]
    plan, planning = timed(lambda: quick_plan(ct, tumour, PlanSettings()), 2)
    _, recalculation = timed(lambda: recalculate(plan, ct, DoseSettings()))
    words = ["recalculate", write_plan(plan, work / "plan.dcm", True), case / "ct.mha", "--out", work / "dose.mha"]
    command = [sys.executable, "-m", "doseready", *words, "--overwrite"]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, later = (
            timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), repeats)[1]
            for repeats in (1, 2)
        )
    return [
        [f"`quick_plan` ({plan.beams[0].spot_count} spots)", _shown(planning)],
        ["`recalculate`", _shown(recalculation)],
        ["`doseready recalculate`, with start-up and files", _shown(later)],
        ["the same on first use, which compiles", _shown(first)],
    ]
